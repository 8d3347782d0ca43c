"""Rewards made from a user's own function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewardwrap.checks import choice, whole
from rewardwrap.engine.reward import Reward, Window


def clip_span(window: int | str | None, every: int) -> int | str | None:
    """Checks a clip reward's `window`, and returns it as `Needs` takes it."""
    if window is None or window == "episode":
        return window
    if isinstance(window, str) or window < every:
        raise ValueError(f'window must be "episode" or at least every={every}, got {window!r}.')
    return whole("window", window)


class _Function(Reward):
    def __init__(self, fn: Callable[..., Any], inputs: Sequence[str], **options: Any) -> None:
        super().__init__(**options)
        if not callable(fn):
            raise TypeError(f"fn must be a function of a batch of frames, got {fn!r}.")
        self.fn = fn
        names = [inputs] if isinstance(inputs, str) else inputs
        self.inputs = [choice("input", name, ("frames", "actions")) for name in names]
        view = self.view if "frames" in self.inputs else None
        self.declare(view=view, actions="actions" in self.inputs)


class PerFrame(_Function):
    """Pays `fn(frames)` for each step: uint8 (B, H, W, 3) to (B,).

    With `inputs=("frames", "actions")`, it is `fn(frames, actions)`, where each action is the one
    that led to its frame. For the other options, see `Reward`.
    """

    kind = "per_frame"

    def __init__(
        self,
        fn: Callable[..., Any],
        every: int = 1,
        *,
        inputs: Sequence[str] = ("frames",),
        **options: Any,
    ) -> None:
        super().__init__(fn, inputs, every=every, **options)

    def score(self, windows: list[Window], learn: bool) -> Any:
        batches = ([x for window in windows for x in getattr(window, name)] for name in self.inputs)
        return self.fn(*map(np.stack, batches))


class PerClip(_Function):
    """Pays `fn(clips)` once in `every` steps and at the end: uint8 (B, T, H, W, 3) to (B,).

    Args:
        frames: T, the frames in a clip. Only these are rendered.
        window: The steps that a clip looks back over, or "episode". By default, `every`.
        inputs: As for `PerFrame`.
    """

    kind = "per_clip"

    def __init__(
        self,
        fn: Callable[..., Any],
        every: int = 128,
        frames: int = 8,
        *,
        window: int | str | None = None,
        inputs: Sequence[str] = ("frames",),
        **options: Any,
    ) -> None:
        super().__init__(fn, inputs, every=every, **options)
        self.declare(frames=whole("frames", frames), window=clip_span(window, every))
        if window == "episode" and self.needs.actions:
            raise ValueError(
                'window="episode" starts at the reset frame, which no action led to. '
                'Give window a number of steps, or leave "actions" out of inputs.'
            )

    def score(self, windows: list[Window], learn: bool) -> Any:
        batches = ([getattr(window, name) for window in windows] for name in self.inputs)
        return self.fn(*map(np.array, batches))
