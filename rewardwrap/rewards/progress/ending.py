"""Tells success from failure, as gymnasium sets `terminated` for both."""

import numpy as np

CERTAIN = 0.9
"""A last frame with this nearness is a success whatever else is known."""

_LOOSEST, _USUAL, _MARGIN = 0.5, 0.8, 0.2
_FAR = 0.7  # The squared distance from start to end at which a demo has gone somewhere.
_FAILED, _RARE = 0.45, 0.05


def nearness(pose: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> float:
    """From 0 at a demo's start to 1 at a demo's end. It is 0.5 as far from one as the other."""
    start, end = (np.square(rim - pose).sum(1).min() + 1e-9 for rim in (starts, ends))
    return float(start / (start + end))


def bar(starts: np.ndarray, ends: np.ndarray) -> float:
    """The nearness that a success needs: lower where the demos end unlike each other."""
    if np.median(np.square(ends - starts).sum(1)) < _FAR:
        return CERTAIN
    if len(ends) == 1:
        return _USUAL
    worst = min(nearness(end, starts, np.delete(ends, i, 0)) for i, end in enumerate(ends[:20]))
    return float(np.clip(worst - _MARGIN, _LOOSEST, _USUAL))


class Judge:
    """Counts the endings that were nearer a start than an end. An env with those can fail."""

    def __init__(self) -> None:
        self.counts = np.zeros(2, np.int64)  # All endings, and those.

    def is_success(
        self, pose: np.ndarray, starts: np.ndarray, ends: np.ndarray, learn: bool
    ) -> bool:
        near = nearness(pose, starts, ends)
        if learn:
            self.counts = self.counts + np.array([1, near < _FAILED])
        can_fail = self.counts[1] > _RARE * self.counts[0]
        return near > (CERTAIN if can_fail else bar(starts, ends))
