"""Records episodes from the rewards' own frames, and keeps those with the most wrong returns."""

import math
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rewardwrap.media.files import replacing
from rewardwrap.watch.logs import Row

KEPT = 4
"""How many failures are kept, and how many successes."""

FOLDER = "recordings"

_FRAMES = 128  # A recording has at most this many frames, plus the episode's last frame.
_SECONDS = 10  # The shortest time between writes, as a rising reward often sets a new record.


class FrameSampler:
    """Keeps evenly spaced frames of an episode whose length is not known in advance."""

    def __init__(self) -> None:
        self.frames: list[np.ndarray] = []
        self._offered, self._stride = 0, 1

    def wants_next(self) -> bool:
        """Whether to keep the next frame. Call it once per frame. A full list is halved."""
        self._offered += 1
        if (self._offered - 1) % self._stride:
            return False
        if len(self.frames) == _FRAMES:
            self.frames, self._stride = self.frames[::2], 2 * self._stride
        return True


class _Entry(NamedTuple):
    row: Row
    frames: list[np.ndarray]


class Recordings:
    """The best-paid failures and the worst-paid successes of one log.

    Where the env reports no success, a failure is an episode in the lower half of the range of
    true returns so far.
    """

    def __init__(self, log: Path) -> None:
        self._log, self._low, self._high = log, math.inf, -math.inf
        self._kept: list[_Entry] = []
        self._written: set[int] = set()
        self._due = 0.0

    def offer(self, row: Row, frames: list[np.ndarray]) -> None:
        """Considers an episode. It is called for all of them; one not recorded has no frames."""
        self._low, self._high = min(self._low, row.true_return), max(self._high, row.true_return)
        if len(frames) < 2:
            return
        entries = sorted([*self._kept, _Entry(row, frames)], key=lambda e: e.row.learned_return)
        failures = [entry for entry in entries if not self._is_success(entry.row)]
        successes = [entry for entry in entries if self._is_success(entry.row)]
        self._kept = failures[-KEPT:] + successes[:KEPT]
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        kept = {entry.row.episode: entry.frames for entry in self._kept}
        for episode in kept.keys() - self._written:
            with replacing(path_of(self._log, episode)) as draft, draft.open("wb") as file:
                np.savez(file, frames=np.stack(kept[episode]))
        for episode in self._written - kept.keys():
            path_of(self._log, episode).unlink(missing_ok=True)
        self._written, self._due = set(kept), time.monotonic() + _SECONDS

    def _is_success(self, row: Row) -> bool:
        return is_success(row.success, row.true_return, self._low, self._high)


def is_success(success: float | None, true_return: float, low: float, high: float) -> bool:
    return bool(true_return > (low + high) / 2 if success is None else success)


def path_of(log: Path, episode: int | str) -> Path:
    return log.parent / FOLDER / f"{log.stem}_{episode}.npz"
