"""Robometer's alignment, ranking and confusion metrics. A metric that is undefined is None."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rewardwrap.checks import check_finite
from rewardwrap.evaluation.bootstrap import Ratio, evenly, mean, resample, summarise
from rewardwrap.evaluation.episodes import Dataset, Episode

Values = Sequence[float] | np.ndarray
CORRELATIONS = ("pearson", "spearman")


def is_constant(values: Values) -> bool:
    """Whether the values differ by no more than float32's rounding."""
    return bool(np.ptp(values) <= 1e-6 * np.abs(values).max())


def correlations(steps: Values, values: Values) -> tuple[float, float]:
    """Returns the Pearson and Spearman correlations of `values` with `steps`.

    Constant values give 0, and fewer than three values give NaN.

    Example:
        >>> from rewardwrap import evaluation
        >>> [round(value, 2) for value in evaluation.correlations([1, 2, 3], [0, 1, 9])]
        [0.91, 1.0]
    """
    from scipy.stats import rankdata

    if len(values) < 3:
        return np.nan, np.nan
    if is_constant(values):
        return 0.0, 0.0
    pairs = (steps, values), (rankdata(steps), rankdata(values))
    pearson, spearman = (float(np.corrcoef(*pair)[0, 1]) for pair in pairs)
    return pearson, spearman


def alignment(found: Mapping[Episode, tuple[float, float]], seed: int = 42) -> dict[str, Any]:
    """Averages the `correlations` of successful episodes. Each episode has equal weight."""
    tasks = {}
    for task, episodes in _by_task(found).items():
        counts = resample(len(episodes), seed, task)
        columns = map(evenly, np.array([found[episode] for episode in episodes]).T)
        ratios = (Ratio(counts @ total, counts @ weight) for total, weight in columns)
        tasks[task] = dict(zip(CORRELATIONS, ratios, strict=True))
    return summarise(tasks, seed)


def ranking(dataset: Dataset, scores: Mapping[Episode, float], seed: int = 42) -> dict[str, Any]:
    """Measures how well the episodes' scores order the episodes of each task.

    Returns:
        A dict with these metrics, each with a 95% bootstrap interval.

        - kendall: Tau-a over every choice of one episode for each outcome, averaged over tasks.
        - kendall_rewind: Tau-a of the labels' mean scores, averaged over tasks.
        - accuracy: The fraction of all pairs that are in order. A tie counts half.
        - accuracy/BETTER-WORSE: The same for one pair of labels.
        - gap/BETTER-WORSE: The difference of those labels' mean scores, averaged over tasks.
    """
    tasks = {}
    for task, episodes in _by_task(scores).items():
        values = np.array([check_finite(f"The score of {e.id!r}", scores[e]) for e in episodes])
        counts = resample(len(episodes), seed, task)
        outcomes = np.array([dataset.outcome(episode) for episode in episodes])
        levels = np.array([dataset.level(episode) for episode in episodes])
        tasks[task] = _by_outcome(values, counts, outcomes)
        tasks[task] |= _by_label(values, counts, levels, dataset.labels)
    return summarise(tasks, seed)


def confusion(cells: Iterable[tuple[str, str, float]]) -> dict[str, Any]:
    """Averages (instruction, video's task, final reward) into a matrix with instruction rows."""
    found = defaultdict(list)
    for instruction, task, value in cells:
        found[instruction, task].append(value)
    means = {cell: float(np.mean(values)) for cell, values in found.items()}
    tasks = sorted({task for cell in means for task in cell})
    parts = [
        [v for (a, b), v in means.items() if (a == b) == on_diagonal]
        for on_diagonal in (True, False)
    ]
    diagonal, others = (float(np.mean(part)) if part else None for part in parts)
    return {
        "tasks": tasks,
        "matrix": [[means.get((instruction, task)) for task in tasks] for instruction in tasks],
        "diagonal": diagonal,
        "off_diagonal": others,
        "margin": None if diagonal is None or others is None else diagonal - others,
    }


def _by_task(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    ordered = sorted(episodes, key=lambda episode: (episode.task, episode.id))
    return {task: list(group) for task, group in itertools.groupby(ordered, lambda e: e.task)}


def _by_outcome(values: np.ndarray, counts: np.ndarray, outcomes: np.ndarray) -> dict[str, Ratio]:
    taus, pairs = np.zeros((2, 2, len(counts)))
    for worse, better in itertools.combinations(np.unique(outcomes), 2):
        in_order = _in_order(values, counts, outcomes == worse, outcomes == better)
        taus += evenly(2 * in_order.values - 1)
        pairs += in_order
    return {"kendall": evenly(Ratio(*taus).values), "accuracy": Ratio(*pairs)}


def _by_label(
    values: np.ndarray, counts: np.ndarray, levels: np.ndarray, labels: Sequence[str]
) -> dict[str, Ratio]:
    groups = {label: levels == level for level, label in enumerate(labels)}
    means = {label: mean(values[mask], counts[:, mask]) for label, mask in groups.items()}
    figures, signs = {}, np.zeros((2, len(counts)))
    for worse, better in itertools.combinations(labels, 2):
        gap = means[better] - means[worse]
        gap[np.abs(gap) <= 1e-12 * np.abs(values).max()] = 0  # Means of equal scores must tie.
        signs += evenly(np.sign(gap))
        figures[f"gap/{better}-{worse}"] = evenly(gap)
        in_order = _in_order(values, counts, groups[worse], groups[better])
        figures[f"accuracy/{better}-{worse}"] = in_order
    return {"kendall_rewind": evenly(Ratio(*signs).values), **figures}


def _in_order(
    values: np.ndarray, counts: np.ndarray, worse: np.ndarray, better: np.ndarray
) -> Ratio:
    """Counts the pairs in which the better episode scores higher, without listing all pairs."""
    rising = np.flatnonzero(worse)[np.argsort(values[worse])]
    below = np.pad(counts[:, rising].cumsum(1), ((0, 0), (1, 0)))
    left = np.searchsorted(values[rising], values[better], "left")
    right = np.searchsorted(values[rising], values[better], "right")
    better_counts = counts[:, better]
    return Ratio(
        (better_counts * (below[:, left] + below[:, right])).sum(1) / 2,
        better_counts.sum(1) * below[:, -1],
    )
