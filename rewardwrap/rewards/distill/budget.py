"""Chooses the steps that are rendered, within a budget."""

from dataclasses import dataclass

import numpy as np

_LOAN = 100  # Extra items rendered at the start. The rate is then halved until they are made up.
_RESERVE = 8  # Requests held back for a stretch of steps that needs many labels.
_BY_CHANCE, _BY_DOUBT, _BY_PROMISE = 0.2, 0.4, 0.4
_MEMORY = 500  # The number of items in the running means of doubt and promise.


@dataclass
class Budget:
    """Keeps the rendered items to a `share` of all items. An item is a step or a clip.

    An item's doubt is its squared distance to the nearest label. Its promise is the square of how
    far the student scores it above the lowest label. Both make it more likely to be rendered.

    Attributes:
        cost: The number of items that one request renders.
        items, drawn: The number of items so far, and of those that were rendered.
        doubt, promise: The running means of those two measures.
    """

    share: float
    cost: int
    seed: int
    items: int = 0
    drawn: int = 0
    doubt: float = 0.0
    promise: float = 0.0

    def interest(self, doubts: np.ndarray, promises: np.ndarray) -> np.ndarray:
        """Returns each item's sampling weight, which is 1 for an average item."""
        rate = min(1, len(doubts) / min(_MEMORY, self.items))
        self.doubt += rate * (float(doubts.mean()) - self.doubt)
        self.promise += rate * (float(promises.mean()) - self.promise)
        by_doubt = _BY_DOUBT * (doubts + 1e-9) / (self.doubt + 1e-9)
        return _BY_CHANCE + by_doubt + _BY_PROMISE * (promises + 1e-9) / (self.promise + 1e-9)

    def choose(self, interest: np.ndarray) -> np.ndarray:
        """Returns a mask of the envs to render next. The count seeds it, so loaded runs resume."""
        earned = self.share * self.items
        credit = max(earned, _LOAN + earned / 2) - self.drawn
        # A request is charged only when rendered, so many envs could otherwise overspend at once.
        horizon = self.cost * max(_RESERVE / self.share, 4 * len(interest))
        chances = np.random.default_rng([self.seed, self.items]).random(len(interest))
        return chances < interest * credit / (self.cost * horizon)
