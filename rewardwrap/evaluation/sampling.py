"""Robometer's policy-ranking sampler (arXiv 2603.02115): which episodes, and which prefixes."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rewardwrap.checks import SizeLike, check_int, frame_size
from rewardwrap.evaluation.episodes import Dataset, Episode
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_frames, spread


class Prefix(NamedTuple):
    """An episode's first frames, uint8 (T, H, W, 3). They are shared, so read-only."""

    episode: Episode
    frames: np.ndarray

    def clip(self, count: int) -> tuple[np.ndarray, list[int]]:
        """At most `count` frames, evenly spread from the first to the last, and their numbers."""
        numbers = spread(len(self.frames), min(check_int("count", count), len(self.frames)))
        return self.frames[numbers], numbers


class PolicyRanking:
    """Samples episodes with different outcomes from each task. Iterating yields their prefixes.

    A sample depends only on the seed, the task and the ids, so adding a task or reordering rows
    changes no other sample. Each video is decoded once, when iteration reaches it.

    Args:
        dataset: The labelled episodes.
        per_label: With quality labels, the most episodes of each label in a task. None takes all.
        per_task: With graded outcomes, the most episodes of a task. They are taken round-robin from
            the outcomes, and a last, partial round is spread over their range.
        max_tasks: The most tasks. None takes all.
        frame_step: Prefixes grow by this many frames, and the last is the whole episode. With None,
            there is only that one.
        size: The size of the frames. By default, their own size.
        seed: The seed of the sampling.
        unranked: Also keep tasks whose episodes all have the same outcome.

    Attributes:
        tasks: The sampled episodes by task, in the order in which they were drawn.
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        per_label: int | None = None,
        per_task: int | None = None,
        max_tasks: int | None = None,
        frame_step: int | None = 1,
        size: SizeLike | None = None,
        seed: int = 42,
        unranked: bool = False,
    ) -> None:
        if (per_label if dataset.by == "partial_success" else per_task) is not None:
            raise ValueError(
                "per_label limits episodes with quality labels, and per_task graded ones. These "
                f"are ranked by {dataset.by}."
            )
        per_label, per_task = _limit("per_label", per_label), _limit("per_task", per_task, 2)
        self.frame_step, self.seed = _limit("frame_step", frame_step), check_int("seed", seed, 0)
        self._view = View(None if size is None else frame_size("size", size))
        grouped: dict[str, dict[float, list[Episode]]] = defaultdict(lambda: defaultdict(list))
        for episode in sorted(dataset.episodes, key=lambda e: draw(self.seed, e.task, e.id)):
            grouped[episode.task][dataset.outcome(episode)].append(episode)
        names = [task for task, groups in grouped.items() if unranked or len(groups) > 1]
        names = sorted(names, key=lambda task: draw(self.seed, task))
        self.tasks = {
            task: _in_turn(
                [group[:per_label] for _, group in sorted(grouped[task].items())], per_task
            )
            for task in sorted(names[: _limit("max_tasks", max_tasks)])
        }

    @property
    def episodes(self) -> list[Episode]:
        return [episode for group in self.tasks.values() for episode in group]

    def __iter__(self) -> Iterator[Prefix]:
        for episode in self.episodes:
            frames = read_frames(episode.frames, self._view)
            frames.flags.writeable = False
            for length in prefix_lengths(len(frames), self.frame_step):
                yield Prefix(episode, frames[:length])


def prefix_lengths(count: int, frame_step: int | None) -> list[int]:
    return [*range(frame_step or count, count, frame_step or count), count]


def draw(seed: int, *names: str) -> int:
    """Hashes a seed and names into a random number that is the same in every process."""
    return int.from_bytes(hashlib.sha256(ascii((seed, *names)).encode()).digest()[:8])


def _in_turn(groups: list[list[Episode]], budget: int | None) -> list[Episode]:
    picked: list[Episode] = []
    for turn in itertools.zip_longest(*groups):
        offered = [episode for episode in turn if episode is not None]
        room = len(offered) if budget is None else min(len(offered), budget - len(picked))
        picked += [offered[index] for index in spread(len(offered), room)]
    return picked


def _limit(name: str, value: int | None, minimum: int = 1) -> int | None:
    return None if value is None else check_int(name, value, minimum)
