"""Turns the samples that one reward was sent, step by step, into batches for its model."""

import math
import weakref

import numpy as np

from rewardwrap import arrays
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.history import History
from rewardwrap.engine.needs import Needs
from rewardwrap.engine.reward import Reward
from rewardwrap.engine.sources import Fields

FRAME_BUDGET = 256 * 2**20
"""Bytes of frames that a per-step reward may hold. More are scored early, but paid on time."""

_MAX_WAITING = 4096  # Steps of one env. This bounds a reward that holds no frames.

OPEN_ENVS: weakref.WeakKeyDictionary[Reward, int] = weakref.WeakKeyDictionary()
"""How many open envs split each reward's budget, however many engines they have."""


class Inputs:
    """Holds one reward's samples for N envs until its model is called."""

    def __init__(self, reward: Reward, needs: Needs, num_envs: int) -> None:
        self._reward, self._needs, self._num_envs = reward, needs, num_envs
        self._scores_first = needs.first_frame and not reward.scores_windows
        self._first_steps = np.zeros(num_envs, int)
        self._starts = np.zeros(num_envs, bool)
        self._history: History | None = None
        self._capacity = 0
        self.is_needed = needs.every > 1 or needs.frames is not None or self._scores_first

    def begin(self, rows: np.ndarray, steps: np.ndarray, first: Fields) -> None:
        """Forgets the earlier samples of `rows`, and notes the moment before their first step."""
        self._first_steps[rows], self._starts[rows] = steps, True
        if self._history is not None:
            self._history.counts[rows] = 0
        if self._scores_first or self._needs.window == "episode":
            self.append(rows, steps, first)

    def append(self, rows: np.ndarray, steps: np.ndarray, fields: Fields) -> None:
        if self._history is None:
            self._history = History(self._num_envs, self._length(fields))
        self._history.append(rows, steps, fields)

    def full(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` whose steps must be scored early, to free their frames."""
        if self._history is None or self._capacity >= self._needs.every or self._needs.frames:
            return rows[:0]
        return rows[self._history.counts[rows] >= self._capacity]

    def waiting(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that have steps which could be scored now."""
        if self._history is None or self._needs.frames:
            return rows[:0]
        return rows[self._history.counts[rows] > (self._starts[rows] & self._scores_first)]

    def take(self, rows: np.ndarray, now: np.ndarray, *flags: np.ndarray) -> Batch:
        """The batch for `rows`, which are at the steps `now` and have those end flags."""
        history = self._history
        assert history is not None
        starts = self._starts[rows] if self._scores_first else None
        if self._needs.frames is None:
            counts = history.counts[rows]
            history.counts[rows] = 0
            indices = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
            steps, fields = history.read(rows.repeat(counts), indices)
        else:
            counts, indices = np.ones_like(rows), self._clips(history, rows, now)
            if starts is not None:  # The first frame is scored as a clip in which nothing moves.
                counts += starts
                indices = np.insert(indices, np.flatnonzero(starts), 0, axis=0)
            steps, fields = history.read(rows.repeat(counts)[:, None], indices)
        self._starts[rows] = False
        return Batch(rows, counts, flags[0], flags[1], steps, starts=starts, **fields)

    def _clips(self, history: History, rows: np.ndarray, now: np.ndarray) -> np.ndarray:
        """Which samples make up each row's clip, (R, T)."""
        needs, counts = self._needs, history.counts[rows]
        assert needs.frames is not None
        if needs.window == "episode":
            return np.linspace(counts - 1, 0, needs.frames)[::-1].T.round().astype(int)
        last_call = (now - 1) // needs.every * needs.every
        before = now - needs.window if isinstance(needs.window, int) else last_call
        inside = history.count_after(rows, np.maximum(before, self._first_steps[rows]))[:, None]
        picks = (np.arange(1, needs.frames + 1) * inside - 1) // needs.frames
        return counts[:, None] - inside + picks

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
    """A copy of `fields` that no later step overwrites, in the library that the reward takes."""
    return arrays.copy(fields if needs.tensors else arrays.to_numpy(fields))
