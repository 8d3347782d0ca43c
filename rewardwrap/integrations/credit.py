"""Moves delayed rewards back to the steps that earned them."""

from collections import deque

import numpy as np

from rewardwrap.wrappers.base import Info


class StepRewards:
    """The rewards that one env's latest steps have earned so far.

    Attributes:
        earned: One value for each step, oldest first. The caller pops final values from the left.
    """

    def __init__(self) -> None:
        self.earned: deque[float] = deque()

    def record(self, paid: float, info: Info) -> None:
        """Adds a step: the reward that the env paid on it, and its info."""
        self.earned.append(float(paid - info["learned_reward"]))
        self.credit(info["step_rewards"])

    def credit(self, values: np.ndarray) -> None:
        """Adds values to the latest steps. Values for steps that were popped go to the oldest."""
        for index in values.nonzero()[0].tolist():
            self.earned[-min(len(values) - index, len(self.earned))] += values.item(index)
