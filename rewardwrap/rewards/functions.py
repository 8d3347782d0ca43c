"""Rewards made from a user's own function."""

import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack, get_args

from rewardwrap.arrays import like, map_arrays
from rewardwrap.checks import check_bool, check_choice, check_int
from rewardwrap.engine.reward import Batch, ClipOptions, Reward, RewardOptions

Input = Literal["frames", "actions", "observations"]


def clip_span(window: int | str | None, every: int) -> int | str | None:
    """Checks a clip reward's `window`, and returns it as `Needs` takes it."""
    if window is None or window == "episode":
        return window
    if isinstance(window, str) or window < every:
        raise ValueError(f'window must be "episode" or at least every={every}, got {window!r}.')
    return check_int("window", window)


class _Function(Reward):
    def __init__(
        self,
        fn: Callable[..., Any],
        inputs: Sequence[Input],
        tensors: bool,
        **options: Unpack[RewardOptions],
    ) -> None:
        super().__init__(**options)
        self.fn = pkgutil.resolve_name(fn) if isinstance(fn, str) else fn
        if not callable(self.fn):
            raise TypeError(f"fn must be a function of a batch of frames, got {fn!r}.")
        names = [inputs] if isinstance(inputs, str) else inputs
        self.inputs = [check_choice("input", name, get_args(Input)) for name in names]
        self.declare(
            view=self.view if "frames" in self.inputs else None,
            actions="actions" in self.inputs,
            observation="observations" in self.inputs,
            tensors=check_bool("tensors", tensors),
        )

    def score_batch(self, batch: Batch, learn: bool) -> Any:
        inputs = tuple([getattr(batch, name) for name in self.inputs])
        if self.needs.tensors:
            import torch

            inputs = map_arrays(torch.as_tensor, like(inputs, inputs))
        return self.fn(*inputs)


class PerFrame(_Function):
    """Pays the value of your own function of each step's frame.

    Args:
        fn: Maps uint8 frames (B, H, W, 3) to rewards (B,). It may be given as "module:function".
        every: Steps between calls of `fn`. Every step is still scored.
        inputs: The arguments of `fn`, in order. Choose from "frames", the "actions" that led to
            them, and the env's own "observations".
        tensors: Give `fn` torch tensors on the simulator's device. They may be the simulator's own
            buffers, so `fn` must not change or keep them.
        **options: The options of `Reward`.

    Example:
        >>> import rewardwrap as rw
        >>> effort = rw.rewards.PerFrame(lambda actions: -abs(actions[:, 0]), inputs=["actions"])
        >>> env = rw.make("Pendulum-v1", reward=effort)
        >>> _ = env.reset(seed=0)
        >>> env.step([0.5])[1]
        -0.5
    """

    kind = "per_frame"

    def __init__(
        self,
        fn: Callable[..., Any],
        every: int = 1,
        *,
        inputs: Sequence[Input] = ("frames",),
        tensors: bool = False,
        **options: Unpack[ClipOptions],
    ) -> None:
        super().__init__(fn, inputs, tensors, every=every, **options)


class PerClip(_Function):
    """Pays the value of your own function of a clip, every `every` steps and at the episode's end.

    Args:
        fn: Maps uint8 clips (B, T, H, W, 3) to rewards (B,). It may be given as "module:function".
        every: Steps between calls of `fn`. The steps between them pay 0.
        frames: T, the number of frames in a clip. Only these frames are rendered.
        window: The number of steps that a clip spans, or "episode". By default, `every`.
        inputs: As for `PerFrame`.
        tensors: As for `PerFrame`.
        **options: The options of `Reward`.

    Raises:
        ValueError: If `window` is less than `every`.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> video = np.stack([np.full((8, 8, 3), level, np.uint8) for level in range(5)])
        >>> total = rw.rewards.PerClip(lambda clips: clips[:, :, 0, 0, 0].sum(1), every=2, frames=2)
        >>> rw.score(total, video).tolist()  # 1 + 2, and then 3 + 4.
        [0.0, 3.0, 0.0, 7.0]
    """

    kind = "per_clip"

    def __init__(
        self,
        fn: Callable[..., Any],
        every: int = 128,
        frames: int = 8,
        *,
        window: int | str | None = None,
        inputs: Sequence[Input] = ("frames",),
        tensors: bool = False,
        **options: Unpack[ClipOptions],
    ) -> None:
        super().__init__(fn, inputs, tensors, every=every, **options)
        self.declare(frames=check_int("frames", frames), window=clip_span(window, every))
        if window == "episode" and self.needs.actions:
            raise ValueError(
                'window="episode" starts at the reset frame, which no action led to. '
                'Give window a number of steps, or leave "actions" out of inputs.'
            )
