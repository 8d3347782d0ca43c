"""Tells success from failure, as gymnasium sets `terminated` for both."""

import numpy as np

from rewardwrap.rewards.progress.model import Model

_STRICT, _USUAL, _LOOSEST, _MARGIN = 0.9, 0.8, 0.5, 0.2  # Bars for `nearness`.
_VALUED = 0.5  # What a last frame must also be worth.
_FAR = 0.7  # The squared distance from start to end at which a demo has gone somewhere.
_FAILED, _RARE = 0.45, 0.05


class Judge:
    """Is strict once the env has shown that it can fail, by ending nearer a start than an end.

    Attributes:
        counts: Of all endings so far, and of those.
    """

    def __init__(self, pose: slice) -> None:
        self._pose = pose
        self.counts = np.zeros(2, np.int64)

    def is_success(self, model: Model, features: np.ndarray, learn: bool) -> bool:
        """Whether an episode that terminated with these features ended as the demos do."""
        starts, ends = model.starts[:, self._pose], model.ends[:, self._pose]
        near = nearness(model.place(features)[self._pose], starts, ends)
        if learn:
            self.counts = self.counts + np.array([1, near < _FAILED])
        can_fail = self.counts[1] > _RARE * self.counts[0]
        bar = _STRICT if can_fail else _bar(starts, ends)
        return near > bar and model.value(features) > _VALUED


def nearness(pose: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> float:
    """From 0 at a demo's start to 1 at a demo's end. It is 0.5 as far from one as the other."""
    start, end = (np.square(rim - pose).sum(1).min() + 1e-9 for rim in (starts, ends))
    return float(start / (start + end))


def _bar(starts: np.ndarray, ends: np.ndarray) -> float:
    """The less the demos end like each other, the less an episode need end like them."""
    if np.median(np.square(ends - starts).sum(1)) < _FAR:
        return _STRICT
    if len(ends) == 1:
        return _USUAL
    worst = min(nearness(end, starts, np.delete(ends, i, 0)) for i, end in enumerate(ends[:20]))
    return float(np.clip(worst - _MARGIN, _LOOSEST, _USUAL))
