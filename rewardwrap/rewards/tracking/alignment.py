"""Turns a table of scores or costs, steps by demo frames, into a reward for each step."""

import numpy as np


def best_start(scores: np.ndarray, span: int, discount: float) -> np.ndarray:
    """GenRL's alignment (arXiv 2406.18043): wait at the demo's first frame, then follow it.

    Args:
        scores: (T, M).
        span: The start is where this many steps match the demo's opening best.
        discount: Below 1, it favours early starts.
    """
    steps, frames = scores.shape
    span = min(span, steps, frames)
    fits = np.mean([scores[k : steps - span + 1 + k, k] for k in range(span)], axis=0)
    # Discounting a negative fit would favour late starts, so the fits are shifted to start at 0.
    start = np.argmax((fits - fits.min()) * discount ** np.arange(len(fits)))
    times = np.arange(steps)
    return scores[times, np.clip(times - start, 0, frames - 1)]


def smoothed(cost: np.ndarray, span: int) -> np.ndarray:
    """The mean of cost[t + h, j + h] over h < span, with indices held at the ends."""
    if span == 1:
        return cost
    steps, frames = cost.shape
    padded = np.pad(cost, (0, span - 1), mode="edge")
    total = cost.copy()
    for h in range(1, span):
        total += padded[h : h + steps, h : h + frames]
    return np.divide(total, span, out=total)


class Orca:
    """Ordered coverage (arXiv 2502.05397) of one demo, computed step by step in log space.

    Args:
        smoothing: As in `smoothed`, but over past steps, because future steps are not known yet.
    """

    def __init__(self, temperature: float, smoothing: int) -> None:
        self._temperature, self._smoothing = temperature, smoothing
        self._recent: np.ndarray | None = None
        self._covered = np.full(1, -np.inf)

    def advance(self, cost: np.ndarray) -> np.ndarray:
        """Returns the rewards (T,) for the costs (T, M) of new steps."""
        known = cost if self._recent is None else np.concatenate([self._recent, cost])
        self._recent = known[-self._smoothing :]
        cost = smoothed(known[::-1, ::-1], self._smoothing)[::-1, ::-1][-len(cost) :]
        logs = np.empty(len(cost))
        # covered[j] = max(covered[j], covered[j - 1] + log p[j]) is a running maximum, once the
        # running sum of log p is taken out.
        for t, sums in enumerate(np.cumsum(cost / -self._temperature, axis=1)):
            lead = np.maximum.accumulate(np.maximum(self._covered - sums, 0))
            self._covered = lead + sums
            # Past visits to the last frame do not count, so the agent has to stay there.
            logs[t] = sums[-1] + (lead[-2] if len(sums) > 1 else 0)
        return np.exp(logs)
