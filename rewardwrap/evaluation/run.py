"""`evaluate`: scores every sampled episode with every reward, and decodes each episode once."""

import contextlib
import itertools
import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from rewardwrap.checks import check_int
from rewardwrap.evaluation.curves import Candidate
from rewardwrap.evaluation.decoded import DecodedEpisode
from rewardwrap.evaluation.episodes import LABELS, Dataset, Episode, ordered_labels
from rewardwrap.evaluation.failures import make_failures
from rewardwrap.evaluation.loading import Data, load
from rewardwrap.evaluation.report import Report
from rewardwrap.evaluation.results import RewardResults
from rewardwrap.evaluation.sampling import PolicyRanking, draw
from rewardwrap.media.files import PathLike, replacing

VERSION = 1

_DEMOS = 3  # For each task.
_CONFUSED_TASKS = 20  # The cost of the confusion matrix grows with the square of this.


def evaluate(
    data: Data | None,
    *rewards: Any,
    env: Any = None,
    out: PathLike | None = None,
    stride: int = 1,
    labels: Sequence[str] = LABELS,
    by: str | None = None,
    per_label: int | None = None,
    per_task: int | None = None,
    max_tasks: int | None = None,
    frame_step: int | None = 1,
    seed: int = 42,
) -> dict[str, Any]:
    """Measures how well rewards rank labelled episodes, and checks them for simple exploits.

    The rewards do not learn from these episodes.

    Args:
        data: Labelled episodes, in any form that `load` takes.
        *rewards: Each is a reward as for `rw.score`. In a spec's text, "{task}" is replaced by the
            episode's task.
        env: An env like the one that recorded the data. It is used to generate failures: random
            episodes, a success's actions replayed from other starts, and a success that is cut
            short. With an env, `data` may be None.
        out: A folder for metrics.json and report.html.
        stride: Frames per step, as `action_repeat` would give.
        labels: The quality labels, from worst to best.
        by: The field that ranks episodes: "quality_label" or "partial_success". See `Dataset`.
        per_label: With quality labels, the most episodes of each label in a task.
        per_task: With `partial_success`, the most episodes of a task.
        max_tasks: The most tasks to evaluate.
        frame_step: The number of frames between the prefixes at which an episode is measured.
        seed: The seed for sampling episodes and for the bootstrap intervals.

    Returns:
        The content of metrics.json. `table` formats it as text.

    Raises:
        ValueError: If there is no reward, or neither `data` nor `env`.

    Example:
        >>> import numpy as np
        >>> import rewardwrap as rw
        >>> from rewardwrap import evaluation
        >>> rising = np.stack([np.full((8, 8, 3), 20 * t, np.uint8) for t in range(8)])
        >>> data = [
        ...     evaluation.Episode("a", "brighten", rising, "successful"),
        ...     evaluation.Episode("b", "brighten", rising // 4, "failure"),
        ... ]
        >>> brightness = rw.rewards.PerFrame(lambda frames: frames.mean(axis=(1, 2, 3)))
        >>> results = evaluation.evaluate(data, brightness)
        >>> results["rewards"]["per_frame"]["ranking"]["sum"]["accuracy"]["value"]
        1.0
    """
    if not rewards:
        raise ValueError("evaluate needs a reward: evaluate(data, reward, ...).")
    if data is None and env is None:
        raise ValueError("evaluate needs labelled episodes, an env to make some in, or both.")
    stride, dataset = check_int("stride", stride), None if data is None else load(data, labels, by)
    limits = {"per_label": per_label, "per_task": per_task, "max_tasks": max_tasks}
    with contextlib.ExitStack() as stack:
        report = None if out is None else stack.enter_context(Report(out))
        made: list[Episode] = []
        if env is not None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            worst = (dataset.labels if dataset else ordered_labels(labels))[0]
            made, notes = make_failures(env, dataset, worst, folder, seed)
            dataset = dataset or Dataset(made, labels, "quality_label")
            dataset.notes += notes
        assert dataset is not None
        sampler = PolicyRanking(dataset, frame_step=frame_step, seed=seed, unranked=True, **limits)
        available = len(dataset.episodes)
        if data is not None and made:  # The limits apply only to the episodes that were given.
            sampler.tasks[made[0].task] += made
            available += len(made)
        results = _measure(dataset, sampler, rewards, env, stride, report)
        results["notes"] = dataset.notes + _notes(results["episodes"], available)
        if report is not None:
            with replacing(report.folder / "metrics.json") as draft:
                draft.write_text(json.dumps(results, indent=1, allow_nan=False) + "\n")
            report.write(results)
    return results


def _measure(
    dataset: Dataset,
    sampler: PolicyRanking,
    rewards: Sequence[Any],
    env: Any,
    stride: int,
    report: Report | None,
) -> dict[str, Any]:
    confused = sorted(sampler.tasks, key=lambda task: draw(sampler.seed, task))[:_CONFUSED_TASKS]
    demos = {demo for group in sampler.tasks.values() for demo in _best(dataset, group)}
    collected: dict[str, RewardResults] = {}
    for reward in rewards:
        candidate = Candidate(reward, sampler.tasks, taken=collected)
        if env is not None:
            candidate.set_up(env, next(iter(sampler.tasks)), sampler.seed)
        collected[candidate.name] = RewardResults(
            candidate, dataset, demos, confused, sampler.frame_step
        )
    views = {term.view for each in collected.values() for term in each.candidate.terms}

    # Tasks and outcomes are interleaved, so that a report at its size limit still shows each.
    turns = itertools.chain.from_iterable(itertools.zip_longest(*sampler.tasks.values()))
    episodes = [episode for episode in turns if episode is not None]
    rows = []
    for episode in tqdm(episodes, desc="Scoring", unit="episode", leave=False, disable=None):
        shown = report is not None and report.has_room
        try:
            decoded = DecodedEpisode.read(episode.frames, views, stride, preview=shown)
            curves = [each.add(episode, decoded) for each in collected.values()]
        except Exception as error:
            error.add_note(f"This came from the episode {episode.id!r} of {episode.task!r}.")
            raise
        rows.append(_row(dataset, episode, decoded, int(curves[0].steps[-1])))
        if report is not None and shown:
            report.add(decoded, curves)
        del decoded, curves
    return {
        "format_version": VERSION,
        "settings": {"stride": stride, "frame_step": sampler.frame_step, "seed": sampler.seed},
        "by": dataset.by,
        "labels": list(dataset.labels),
        "notes": [],
        "episodes": rows,
        "rewards": {name: each.results(sampler.seed) for name, each in collected.items()},
    }


def _best(dataset: Dataset, episodes: list[Episode]) -> list[Episode]:
    successes = [episode for episode in episodes if dataset.label(episode) == dataset.labels[-1]]
    return sorted(successes, key=lambda episode: -(episode.partial_success or 0))[:_DEMOS]


def _row(dataset: Dataset, episode: Episode, decoded: DecodedEpisode, steps: int) -> dict[str, Any]:
    return {
        "id": episode.id,
        "task": episode.task,
        "label": dataset.label(episode),
        "partial_success": episode.partial_success,
        "true_return": None if decoded.true_rewards is None else float(decoded.true_rewards.sum()),
        "steps": steps,
    }


def _notes(rows: list[dict[str, Any]], available: int) -> list[str]:
    notes = [f"Sampled {len(rows)} of {available} episodes."] if len(rows) < available else []
    lengths = Counter(task for task, _ in {(row["task"], row["steps"]) for row in rows})
    if max(lengths.values()) > 1:
        notes.append('Episodes differ in length, so "sum" can rank by length, not by quality.')
    return notes
