"""Puts rewards that were paid late back on the steps that earned them."""

from collections import deque

import numpy as np

from rewardwrap.wrappers.base import Info


class StepRewards:
    """What each of one env's latest steps has earned so far.

    Attributes:
        earned: Oldest first. Whoever takes a step's final value removes it from the left.
    """

    def __init__(self) -> None:
        self.earned: deque[float] = deque()

    def record(self, paid: float, info: Info) -> None:
        """Adds a step: the reward that the env paid on it, and its info."""
        self.earned.append(float(paid - info["learned_reward"]))
        self.credit(info["step_rewards"])

    def credit(self, values: np.ndarray) -> None:
        """Adds values that end at the latest step. Any that are too old go to the oldest step."""
        for index in values.nonzero()[0].tolist():
            self.earned[-min(len(values) - index, len(self.earned))] += values.item(index)
