"""Metrics for each task and over all tasks, with 95% percentile bootstrap intervals."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rewardwrap.evaluation.sampling import draw

RESAMPLES = 1000


class Ratio(NamedTuple):
    """A task's metric in the data (entry 0) and in each resample. 0 / 0 is undefined.

    Tasks are pooled by adding both parts, so `weight` is also how much the task counts.
    """

    total: np.ndarray
    weight: np.ndarray

    @property
    def values(self) -> np.ndarray:
        undefined = np.full(len(self.total), np.nan)
        return np.divide(self.total, self.weight, out=undefined, where=self.weight > 0)


def evenly(values: np.ndarray) -> Ratio:
    """Returns a ratio in which a task has weight 1, or weight 0 where its value is NaN."""
    return Ratio(np.nan_to_num(values), np.isfinite(values).astype(float))


def mean(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns the (R,) means of values (N,), weighted by counts (R, N). NaNs are left out."""
    total, weight = evenly(values)
    return Ratio(counts @ total, counts @ weight).values


def resample(size: int, seed: int, *names: str) -> np.ndarray:
    """How often each of `size` items is drawn, (1 + RESAMPLES, size). Row 0 is the data itself."""
    rng = np.random.default_rng(draw(seed, *names))
    return np.vstack([np.ones(size), rng.multinomial(size, np.full(size, 1 / size), RESAMPLES)])


def summarise(tasks: Mapping[str, Mapping[str, Ratio]], seed: int) -> dict[str, Any]:
    """Returns {metric: {value, low, high, min, max, tasks}}. Tasks are resampled too."""
    summary = {}
    for name in dict.fromkeys(name for figures in tasks.values() for name in figures):
        defined = {
            task: figures[name] for task, figures in tasks.items() if figures[name].weight[0]
        }
        by_task = {task: _estimate(ratio.values) for task, ratio in defined.items()}
        overall = _estimate(np.array([np.nan]))
        if defined:
            counts = resample(len(defined), seed).T
            totals, weights = np.array(list(defined.values())).swapaxes(0, 1)
            overall = _estimate(Ratio((counts * totals).sum(0), (counts * weights).sum(0)).values)
        values = [estimate["value"] for estimate in by_task.values()]
        extremes = {"min": min(values, default=None), "max": max(values, default=None)}
        summary[name] = {**overall, **extremes, "tasks": by_task}
    return summary


def _estimate(values: np.ndarray) -> dict[str, Any]:
    if np.isnan(values[0]):
        return dict.fromkeys(["value", "low", "high"])
    low, high = np.nanpercentile(values[1:], [2.5, 97.5]).tolist()
    return {"value": float(values[0]), "low": low, "high": high}
