"""Applies all the visual changes of one env, through its episodes."""

import numpy as np

from rewardwrap.context import Change, ContextLike, build
from rewardwrap.simulators.renderers import Renderer
from rewardwrap.simulators.scenes import Stage


class Look:
    """Divides changes into scene edits and image edits, and resets and steps them together.

    Args:
        renderer: The env's MuJoCo renderer, or None if MuJoCo does not render its frames.
    """

    def __init__(self, context: ContextLike, renderer: Renderer | None) -> None:
        self._renderer = renderer
        self.changes = [change for change in build(context) if change.strength > 0]
        self.staged = [change for change in self.changes if renderer and _has(change, "stage")]
        self._others = [change for change in self.changes if change not in self.staged]
        for change in self._others:
            if not _has(change, "retouch"):
                raise ValueError(
                    f"The context {type(change).__name__} edits a MuJoCo scene and cannot retouch "
                    'an image, but these frames are not rendered by MuJoCo. "colors" and "camera" '
                    "work on any frame. On a MuJoCo env, use camera= in place of frames_from=."
                )
        for change in self.staged:
            change.check(renderer and renderer.model)

    def reset(self, random: np.random.Generator) -> None:
        """Each change gets a new generator, so it does not depend on past episodes' lengths."""
        for change, generator in zip(self.changes, random.spawn(len(self.changes)), strict=True):
            change.reset(
                generator,
                self._renderer.model if self._renderer and change in self.staged else None,
            )

    def step(self) -> None:
        for change in self.changes:
            if change.drift:
                change.step()

    def stage(self, stage: Stage) -> None:
        for change in self.staged:
            change.stage(stage)

    def retouch(self, frame: np.ndarray) -> np.ndarray:
        for change in self._others:
            changed = np.asarray(change.retouch(frame.copy()))  # The original is shared.
            if changed.shape != frame.shape or changed.dtype != np.uint8:
                raise ValueError(
                    f"{type(change).__name__}.retouch must return uint8 {frame.shape}, like its "
                    f"input, but gave {changed.dtype} {changed.shape}."
                )
            frame = changed
        return frame


def _has(change: Change, method: str) -> bool:
    return getattr(type(change), method) is not getattr(Change, method)
