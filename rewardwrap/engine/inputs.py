"""Buffers one reward's samples, step by step, and turns them into batches for its model."""

import math
import weakref
from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.episodes import Episodes
from rewardwrap.engine.history import History
from rewardwrap.engine.needs import NEVER, Needs
from rewardwrap.engine.reward import Reward
from rewardwrap.engine.sources import Fields

FRAME_BUDGET = 256 * 2**20
"""The most bytes of frames that a per-step reward holds. More are scored early, paid on time."""

# The most unscored steps of one env. This limits a reward that holds no frames.
_MAX_WAITING = 4096

OPEN_ENVS: weakref.WeakKeyDictionary[Reward, int] = weakref.WeakKeyDictionary()
"""For each reward, the number of open envs that share its frame budget, over all engines."""


class Inputs:
    """Holds one reward's samples for N envs until its model is called.

    Attributes:
        is_needed: False if each step can go straight to the model.
        next_check: Unless an episode ends, no env is due or full before the clock has this value.
    """

    def __init__(self, reward: Reward, needs: Needs, episodes: Episodes) -> None:
        self._reward, self._needs, self._episodes = reward, needs, episodes
        self._num_envs = len(episodes.began)
        self._scores_first = needs.first_frame and not reward.scores_windows
        self._joined = np.zeros(self._num_envs, int)  # The clock at each env's first frame.
        self._starts = np.zeros(self._num_envs, bool)
        self._history: History | None = None
        self._capacity, self._ones = NEVER, np.ones(self._num_envs, int)
        self._parts = np.arange(needs.frames or 0)[::-1]
        self.is_needed = needs.every > 1 or needs.frames is not None or self._scores_first
        self.next_check = 0

    def begin(self, rows: np.ndarray, first: Fields) -> None:
        """Clears the samples of `rows`, and stores the sample before their first step if needed."""
        self._joined[rows], self._starts[rows], self.next_check = self._episodes.clock, True, 0
        if self._history is not None:
            self._history.clear(rows)
        if self._scores_first or self._needs.window == "episode":
            self.append(rows, rows, first)

    def append(self, rows: np.ndarray, at: Any, fields: Fields) -> None:
        """Adds a sample to each of `rows`. `at` indexes the same rows, perhaps as a slice."""
        if self._history is None:
            self._history = History(
                self._num_envs, self._length(fields), self._needs.window is not None
            )
        self._history.append(at, self._episodes.clock, fields)

    def due(self, rows: np.ndarray, ended: np.ndarray, at_end_only: bool) -> tuple[Any, Any]:
        """Returns those of `rows` that are due, and those to score early to free their frames."""
        assert self._history is not None
        every = NEVER if at_end_only else self._needs.every
        phases = self._episodes.steps % every
        is_due, early = ((phases == 0) | ended)[rows], rows[:0]
        self.next_check = self._episodes.clock + every - int(phases.max())
        if self._capacity < every:
            early = rows[~is_due & (self._history.counts(rows) >= self._capacity)]
            self.next_check = 0
        return rows[is_due], early

    def waiting(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that have steps which could be scored now."""
        if self._history is None or self._needs.frames:
            return rows[:0]
        return rows[self._history.counts(rows) > (self._starts[rows] & self._scores_first)]

    def take(self, rows: np.ndarray, *flags: np.ndarray) -> Batch:
        """Returns the batch for `rows`. `flags` are the end flags of their latest steps."""
        history, needs, starts = self._history, self._needs, None
        assert history is not None
        counts = history.counts(rows)
        if self._scores_first:
            starts, self._starts[rows] = self._starts[rows], False
        if needs.frames is None:
            ends, owners = counts.cumsum(), rows.repeat(counts)
            indices = np.arange(ends[-1]) - (ends - counts).repeat(counts)
        else:
            indices, owners = self._clips(history, rows, counts, starts), rows[:, None]
            counts = self._ones[: len(rows)]
            if starts is not None:  # The first frame is scored as a clip in which nothing moves.
                counts, indices = counts + starts, np.insert(indices, starts.nonzero()[0], 0, 0)
                owners = owners.repeat(counts, 0)
        if needs.window is None:
            history.clear(rows)
        clocks, fields = history.read(owners, indices)
        fields = fields if needs.tensors else {k: arrays.to_numpy(v) for k, v in fields.items()}
        steps = clocks - self._episodes.began[owners]
        return Batch(rows, counts, flags[0], flags[1], steps, starts=starts, **fields)

    def _clips(self, history: History, rows: np.ndarray, counts: Any, starts: Any) -> np.ndarray:
        """Which of each row's `counts` samples make up its clip, (R, T)."""
        window, frames = self._needs.window, len(self._parts)
        if window == "episode":
            return np.linspace(counts - 1, 0, frames)[::-1].T.round().astype(int)
        if isinstance(window, int):
            before = np.maximum(self._episodes.clock - window, self._joined[rows])
            inside = history.count_after(rows, before)
        else:
            inside = counts if starts is None else counts - starts
        # Of the n samples inside the window, frame k of T is number ceil(k * n / T).
        return counts[:, None] - 1 - self._parts * inside[:, None] // frames

    def _length(self, fields: Fields) -> int | None:
        """The most samples that one env can have waiting, or None for a whole episode."""
        needs = self._needs
        if needs.window == "episode":
            return None
        if needs.frames is not None:
            span = needs.window if isinstance(needs.window, int) else needs.every
            # An episode's last step is captured even if it lies between two of the usual steps.
            usual = min(span, math.ceil(span * needs.frames / needs.every))
            return usual + isinstance(needs.window, int) + self._scores_first
        self._capacity = min(needs.every + self._scores_first, _MAX_WAITING)
        if needs.view is not None and (frames := fields.get("frames")) is not None:
            share = FRAME_BUDGET / max(self._num_envs, OPEN_ENVS.get(self._reward, 0))
            self._capacity = min(self._capacity, math.ceil(share / math.prod(frames.shape[1:])))
        return self._capacity + self._scores_first


def owned(fields: Fields, needs: Needs) -> Fields:
    """Copies `fields` so that no later step overwrites them, as NumPy unless `needs.tensors`."""
    return {k: arrays.copy(v if needs.tensors else arrays.to_numpy(v)) for k, v in fields.items()}
