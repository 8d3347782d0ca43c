"""Tells success from failure, as gymnasium sets `terminated` for both, and values each."""

import numpy as np

from rewardwrap.rewards.progress.config import PIXELS
from rewardwrap.rewards.progress.demos import Demos
from rewardwrap.rewards.progress.model import Model

USUAL_GAMMA = 0.99

_LONGEST_HORIZON = 1000.0  # The horizon of gamma = 0.999.


class TerminationClassifier:
    """Classifies a terminated episode as a success or a failure.

    A success ends near a demo's end. If a recorded demo terminated, it may end near any part of the
    demo's second half, since a goal may have many poses. Once enough terminations were clear
    failures, a success must end very near a demo's end.

    Attributes:
        counts: The terminations so far, and how many of them were clear failures.
    """

    def __init__(self, demos: Demos, pose: slice) -> None:
        self._termination, self._pose = demos.termination, pose
        features, labels = demos.examples.features, demos.examples.labels
        self._late = (features[labels > PIXELS.under_way] - features.mean(0))[:, pose]
        self.counts = np.zeros(2, np.int64)

    def is_success(self, model: Model, features: np.ndarray, learn: bool) -> bool:
        """Whether an episode that terminated with these features ended as the demos do."""
        if self._termination == "failure":
            return False
        starts, ends = model.starts[:, self._pose], model.ends[:, self._pose]
        pose = model.place(features)[self._pose]
        near = nearness(pose, starts, ends)
        if self._termination == "success":
            late = self._late * model.scale[self._pose]
            is_along = max(near, nearness(pose, starts, late)) > PIXELS.along_nearness
            can_fail = self._failure_rate(not is_along, learn) > PIXELS.common_failures
            if not can_fail:
                return is_along
        else:
            can_fail = (
                self._failure_rate(near < PIXELS.failed_nearness, learn) > PIXELS.rare_failures
            )
        threshold = PIXELS.strict_nearness if can_fail else _threshold(starts, ends)
        return near > threshold and model.value(features) > PIXELS.success_value

    def _failure_rate(self, failed: bool, learn: bool) -> float:
        if learn:
            self.counts = self.counts + np.array([1, failed])
        return float(self.counts[1] / max(1, self.counts[0]))


def success_value(gamma: float | None, best_return: float) -> float:
    """Returns the reward of a success's last step: 1 per step for ever, so stalling never pays.

    If the agent's discount is unknown, the result is at least `best_return`, the highest return of
    an episode that lasted until its time limit.
    """
    return 1 / (1 - gamma) if gamma is not None else max(1 / (1 - USUAL_GAMMA), best_return)


def standardising_offset(mean: float, gamma: float | None, succeeded: bool) -> float:
    """Returns a correction to the last step's reward, for a reward that is standardised.

    Standardising subtracts `mean` from each step, so terminating changes the total that is
    subtracted. The correction cancels that wherever it would favour a failure or penalise a
    success.
    """
    spared = (_LONGEST_HORIZON if gamma is None else 1 / (1 - gamma)) - 1
    return -spared * (min(mean, 0) if succeeded else max(mean, 0))


def nearness(pose: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> float:
    """Returns 0 at a demo's start, 1 at a demo's end, and 0.5 at equal distances from both."""
    start, end = (np.square(rim - pose).sum(1).min() + 1e-9 for rim in (starts, ends))
    return float(start / (start + end))


def _threshold(starts: np.ndarray, ends: np.ndarray) -> float:
    """Returns the nearness that a success needs. It is lower if the demos' own endings vary."""
    if np.median(np.square(ends - starts).sum(1)) < PIXELS.far_end:
        return PIXELS.strict_nearness
    if len(ends) == 1:
        return PIXELS.usual_nearness
    worst = min(nearness(end, starts, np.delete(ends, i, 0)) for i, end in enumerate(ends[:20]))
    return float(
        np.clip(worst - PIXELS.nearness_margin, PIXELS.loosest_nearness, PIXELS.usual_nearness)
    )
