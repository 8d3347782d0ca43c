"""Robometer's alignment, ranking and confusion. A figure that is undefined is None."""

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
    """Whether they differ by no more than float32's rounding."""
    return bool(np.ptp(values) <= 1e-6 * np.abs(values).max())


def correlations(steps: Values, values: Values) -> tuple[float, float]:
    """Pearson's and Spearman's, with the steps. A constant gives 0, and under three values NaN."""
    from scipy.stats import rankdata

    if len(values) < 3:
        return np.nan, np.nan
    if is_constant(values):
        return 0.0, 0.0
    pairs = (steps, values), (rankdata(steps), rankdata(values))
    pearson, spearman = (float(np.corrcoef(*pair)[0, 1]) for pair in pairs)
    return pearson, spearman


def alignment(found: Mapping[Episode, tuple[float, float]], seed: int = 42) -> dict[str, Any]:
    """The means of successful episodes' `correlations`, in which each episode counts once."""
    tasks = {}
    for task, own in _by_task(found).items():
        counts = resample(len(own), seed, task)
        columns = map(evenly, np.array([found[episode] for episode in own]).T)
        ratios = (Ratio(counts @ total, counts @ weight) for total, weight in columns)
        tasks[task] = dict(zip(CORRELATIONS, ratios, strict=True))
    return summarise(tasks, seed)


def ranking(dataset: Dataset, scores: Mapping[Episode, float], seed: int = 42) -> dict[str, Any]:
    """How well one score for each episode orders those of the same task.

    Returns:
        kendall: Tau-a over every choice of one episode for each outcome, averaged over tasks.
        kendall_rewind: Tau-a of the labels' mean scores, averaged over tasks.
        accuracy: The share of all pairs that are in order. A tie counts half.
        accuracy/BETTER-WORSE: The same for one pair of labels.
        gap/BETTER-WORSE: The difference of their mean scores, averaged over tasks.
    """
    tasks = {}
    for task, own in _by_task(scores).items():
        values = np.array([check_finite(f"The score of {e.id!r}", scores[e]) for e in own])
        counts = resample(len(own), seed, task)
        outcomes = np.array([dataset.outcome(episode) for episode in own])
        levels = np.array([dataset.level(episode) for episode in own])
        tasks[task] = _by_outcome(values, counts, outcomes)
        tasks[task] |= _by_label(values, counts, levels, dataset.labels)
    return summarise(tasks, seed)


def confusion(cells: Iterable[tuple[str, str, float]]) -> dict[str, Any]:
    """Averages (instruction, the video's task, final reward), with instructions as rows."""
    found = defaultdict(list)
    for instruction, task, value in cells:
        found[instruction, task].append(value)
    means = {cell: float(np.mean(values)) for cell, values in found.items()}
    tasks = sorted({task for cell in means for task in cell})
    parts = [[v for (a, b), v in means.items() if (a == b) == own] for own in (True, False)]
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
    return {task: list(own) for task, own in itertools.groupby(ordered, lambda e: e.task)}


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
    means = {label: mean(values[own], counts[:, own]) for label, own in groups.items()}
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
    """Pairs in which the better episode scores higher, of all pairs, without listing them."""
    rising = np.flatnonzero(worse)[np.argsort(values[worse])]
    below = np.pad(counts[:, rising].cumsum(1), ((0, 0), (1, 0)))
    left = np.searchsorted(values[rising], values[better], "left")
    right = np.searchsorted(values[rising], values[better], "right")
    own = counts[:, better]
    return Ratio((own * (below[:, left] + below[:, right])).sum(1) / 2, own.sum(1) * below[:, -1])
