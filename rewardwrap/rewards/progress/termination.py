"""What a demo tells about the meaning of `terminated` in its env."""

from typing import Literal

import numpy as np
from scipy import ndimage

from rewardwrap.demos.editing import as_clip
from rewardwrap.media.videos import Video, spread

Termination = Literal["success", "failure", "unknown"]
"""With "success", the env is known to terminate at the goal, though it may also end on failure."""

_NEARBY = 0.06  # As a part of the picture's side.
_UNEXPLAINED = 0.05
_CHECKED = 16  # Frames.


def termination_shown(video: Video, frames: np.ndarray) -> Termination:
    """A task that is done without terminating, or by staying at its start, ends only on failure."""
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
    """Whether small shifts of things in the first frame account for nearly all that changes."""
    radius = max(1, round(_NEARBY * (frames[0].size / 3) ** 0.5))
    size = (1, 2 * radius + 1, 2 * radius + 1, 1)
    sample = frames[spread(len(frames), _CHECKED)].astype(np.float32)
    low, high = ndimage.minimum_filter(sample, size), ndimage.maximum_filter(sample, size)
    appears, vanishes = sample - sample.clip(low[0], high[0]), sample[0] - sample[0].clip(low, high)
    unexplained = (appears**2 + vanishes**2).sum((1, 2, 3)).max()
    return bool(unexplained < _UNEXPLAINED * ((sample - sample[0]) ** 2).sum((1, 2, 3)).max())


def _ends_survival(rewards: np.ndarray) -> bool:
    """Whether the env paid for each step that it lasted, and nothing more for ending."""
    usual = np.median(rewards)
    return bool(usual > 0 and rewards[-1] <= usual)
