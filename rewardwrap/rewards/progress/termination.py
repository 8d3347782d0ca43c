"""Infers from a demo what `terminated` means in its env."""

from typing import Literal

import numpy as np
from scipy import ndimage

from rewardwrap.demos.editing import as_clip
from rewardwrap.media.videos import Video, spread

Termination = Literal["success", "failure", "unknown"]
"""With "success", the env is known to terminate at the goal, though it may also end on failure."""

_NEARBY = 0.06  # The largest shift that counts as small, as a fraction of the frame's side.
_UNEXPLAINED = 0.05
_CHECKED = 16  # The number of frames that are checked.


def termination_shown(video: Video, frames: np.ndarray) -> Termination:
    """Infers what termination means from a demo's labels, or else from its frames.

    If the demo does the task without terminating, or by staying at its start, then termination
    means failure.
    """
    clip = as_clip(video)
    if clip.terminated and clip.success:
        return "success"
    if clip.terminated is not None and clip.rewards is not None:
        return "success" if clip.terminated and not _ends_survival(clip.rewards) else "failure"
    return "failure" if stays_at_start(frames) else "unknown"


def combined(terminations: list[Termination]) -> Termination:
    """One recorded success is proof, since the other demos may have stopped short of it."""
    if "success" in terminations:
        return "success"
    return "failure" if terminations.count("failure") > len(terminations) / 2 else "unknown"


def stays_at_start(frames: np.ndarray) -> bool:
    """Whether small shifts of the first frame's content explain nearly all the demo's changes."""
    radius = max(1, round(_NEARBY * (frames[0].size / 3) ** 0.5))
    size = (1, 2 * radius + 1, 2 * radius + 1, 1)
    sample = frames[spread(len(frames), _CHECKED)].astype(np.float32)
    low, high = ndimage.minimum_filter(sample, size), ndimage.maximum_filter(sample, size)
    appears, vanishes = sample - sample.clip(low[0], high[0]), sample[0] - sample[0].clip(low, high)
    unexplained = (appears**2 + vanishes**2).sum((1, 2, 3)).max()
    return bool(unexplained < _UNEXPLAINED * ((sample - sample[0]) ** 2).sum((1, 2, 3)).max())


def _ends_survival(rewards: np.ndarray) -> bool:
    """Whether the env paid an alive bonus on each step, and no extra reward at the end."""
    usual = np.median(rewards)
    return bool(usual > 0 and rewards[-1] <= usual)
