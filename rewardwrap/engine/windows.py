"""A batch split by env, for rewards that carry state through an episode."""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rewardwrap.arrays import map_arrays
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.needs import Info

_SAMPLE_INPUTS = ("frame", "action", "observation", "reading", "passed", "info")


@dataclass(slots=True)
class Sample:
    """The inputs of one step for one reward. Inputs that it did not declare are None or empty."""

    step: int
    frame: Any = None
    action: Any = None
    observation: Any = None
    reading: Any = None
    passed: int = 0
    info: Info = field(default_factory=dict)


@dataclass(eq=False)
class Episode:
    """One episode of one env, with one reward's state for it.

    Attributes:
        first: The sample from before the reward's first step, normally the reset. It is never paid.
            Its `info` holds the keys that the reward declared as `reset_info`.
        seed: A seed for rewards that sample. It is derived from the seed of the env's reset.
        memory: A dict for the state that the reward carries from one window to the next.
    """

    first: Sample
    seed: int
    memory: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Window:
    """The steps of one episode that are scored in one model call: the new steps, or one clip.

    Attributes:
        episode: The episode that the steps belong to.
        samples: The inputs of each step, oldest first.
        terminated: Whether the last step terminated the episode.
        truncated: Whether the last step truncated the episode.
        extras: The reward puts a value here for each info key that it declares.
        num_scores: The number of scores that the reward returns, if not one for each step.
    """

    episode: Episode
    samples: list[Sample]
    terminated: bool = False
    truncated: bool = False
    extras: dict[str, float] = field(default_factory=dict)
    num_scores: int | None = None

    @property
    def is_last(self) -> bool:
        return self.terminated or self.truncated

    @property
    def frames(self) -> list[Any]:
        """The frame of each step, as uint8 (H, W, 3)."""
        return [sample.frame for sample in self.samples]

    @property
    def unseen_frames(self) -> list[Any]:
        """`frames`, preceded in an episode's first window by the reset frame, if there is one."""
        first = self.episode.first
        opens = first.frame is not None and self.samples[0].step == first.step + 1
        return [first.frame] * opens + self.frames

    @property
    def actions(self) -> list[Any]:
        """The executed actions that led to the frames."""
        return [sample.action for sample in self.samples]

    def pay_latest(self, scores: Any) -> Any:
        """Returns `scores`, and records that they belong to the episode's latest steps.

        An empty array pays nothing for now. Only a reward that is scored just once, at the
        episode's end, may give more scores than this window has steps.
        """
        self.num_scores = len(scores)
        return scores


def encode_frames(windows: Sequence[Window], encode: Callable[[list[Any]], Any]) -> list[Any]:
    """Encodes the `unseen_frames` of all windows in one call, and returns each window's part."""
    frames = [window.unseen_frames for window in windows]
    encoded = encode([frame for part in frames for frame in part])
    ends = itertools.accumulate(map(len, frames), initial=0)
    return [encoded[start:end] for start, end in itertools.pairwise(ends)]


def samples_of(steps: np.ndarray, *fields: Any) -> list[Sample]:
    """A sample for each step, from arrays in the order of the attributes of `Sample`."""
    samples = list(map(Sample, steps.tolist()))
    for name, tree in zip(_SAMPLE_INPUTS, fields):  # noqa: B905
        if tree is not None:
            for index, sample in enumerate(samples):
                setattr(sample, name, _item(tree, index))
    return samples


def windows_of(batch: Batch) -> list[Window]:
    inputs = [batch.frames, batch.actions, batch.observations, batch.readings, batch.passed]
    fields, counts = [batch.steps, *inputs, batch.info], batch.counts
    if batch.steps.ndim > 1:
        counts = counts * batch.steps.shape[1]
        fields = [None if tree is None else map_arrays(_flattened, tree) for tree in fields]
    samples, windows, start = samples_of(*fields), [], 0
    for index, count in enumerate(counts.tolist()):
        flags = batch.terminated.item(index), batch.truncated.item(index)
        windows.append(Window(batch.episodes[index], samples[start : start + count], *flags))
        start += count
    return windows


def copy_outputs(windows: list[Window], batch: Batch) -> None:
    """Copies the extras and score counts that a reward set on its windows into the batch."""
    for index, window in enumerate(windows):
        for key, value in window.extras.items():
            batch.extras.setdefault(key, np.zeros(len(windows)))[index] = value
        if window.num_scores is not None:
            if batch.num_scores is None:
                batch.num_scores = batch.counts.copy()
            batch.num_scores[index] = window.num_scores


def _flattened(array: Any) -> Any:
    return array.reshape(-1, *array.shape[2:])


def _item(tree: Any, index: int) -> Any:
    return tree[index] if type(tree) is np.ndarray else map_arrays(operator.itemgetter(index), tree)
