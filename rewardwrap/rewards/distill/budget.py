"""Decides which steps to spend the share of renders on."""

from dataclasses import dataclass

import numpy as np

_LOAN = 100  # Items that are drawn ahead of the share at the start. Half of it then pays them back.
_RESERVE = 8  # Requests that are saved up, for a stretch of steps that is worth many labels.
_BY_CHANCE, _BY_DOUBT, _BY_PROMISE = 0.2, 0.4, 0.4
_MEMORY = 500  # Items over which the usual doubt and promise are averaged.


@dataclass
class Budget:
    """Keeps the drawn items to a `share` of all. An item is a step, or a clip.

    Attributes:
        cost: The items that one request draws.
        items, drawn: How many there have been, and how many of them were drawn.
        doubt, promise: Their running means.
    """

    share: float
    cost: int
    seed: int
    items: int = 0
    drawn: int = 0
    doubt: float = 0.0
    promise: float = 0.0

    def interest(self, doubts: np.ndarray, promises: np.ndarray) -> np.ndarray:
        """How much more each item deserves a label than the usual one."""
        rate = min(1, len(doubts) / min(_MEMORY, self.items))
        self.doubt += rate * (float(doubts.mean()) - self.doubt)
        self.promise += rate * (float(promises.mean()) - self.promise)
        by_doubt = _BY_DOUBT * (doubts + 1e-9) / (self.doubt + 1e-9)
        return _BY_CHANCE + by_doubt + _BY_PROMISE * (promises + 1e-9) / (self.promise + 1e-9)

    def choose(self, interest: np.ndarray) -> np.ndarray:
        """Which envs to draw next. The draw follows from the count, so a loaded run resumes."""
        earned = self.share * self.items
        credit = max(earned, _LOAN + earned / 2) - self.drawn
        # A request is charged as it is drawn, so many envs must not spend all the credit at once.
        horizon = self.cost * max(_RESERVE / self.share, 4 * len(interest))
        chances = np.random.default_rng([self.seed, self.items]).random(len(interest))
        return chances < interest * credit / (self.cost * horizon)
