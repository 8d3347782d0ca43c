"""Puts rewards that were paid late back on the steps that earned them."""

from collections import deque
from collections.abc import Sequence

from rewardwrap.wrappers.base import Info


class Ledger:
    """What each of one env's latest steps has earned so far.

    Attributes:
        earned: Oldest first. Whoever takes a step's final value removes it from the left.
    """

    def __init__(self) -> None:
        self.earned: deque[float] = deque()

    def record(self, paid: float, info: Info) -> None:
        """Adds a step: the reward that the env paid on it, and its info."""
        self.earned.append(paid - info["learned_reward"])
        self.credit(info["step_rewards"])

    def credit(self, values: Sequence[float]) -> None:
        """Adds values that end at the latest step. Any from before the ledger go to its first."""
        for back, value in enumerate(reversed(values), 1):
            self.earned[-min(back, len(self.earned))] += value
