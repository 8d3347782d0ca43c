"""The log of episodes: an append-only CSV file, and a copy for TensorBoard."""

import csv
import importlib.util
import io
import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rewardwrap.media.files import naming


class Row(NamedTuple):
    """One episode. The fields are the first columns of the file.

    Attributes:
        step: The reward's count of training steps when the episode ended.
        env: The env's index in a vector env.
        training, terminated, success: 0 or 1. `success` is None if the env reports none.
        terms: Each term's weighted return. These are the columns "reward/NAME".
    """

    episode: int
    time: float
    step: int
    env: int
    training: int
    length: int
    terminated: int
    success: int | None
    true_return: float
    learned_return: float
    terms: Sequence[float]


COLUMNS = Row._fields[:-1]

Table = dict[str, np.ndarray]
"""A column of floats for each heading. An empty cell is NaN."""


class Log:
    """Writes to the first free name of episodes.csv, episodes-2.csv and so on."""

    def __init__(self, folder: Path, terms: Sequence[str]) -> None:
        for number in itertools.count(1):
            self.path = folder / f"episodes{f'-{number}' * (number > 1)}.csv"
            try:
                self._file = self.path.open("x", encoding="utf-8", newline="")
                break
            except FileExistsError:
                continue
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._writer.writerow([*COLUMNS, *terms])
        self._file.flush()
        self._tags = [f"watch/{name}" for name in (*COLUMNS[-5:], *terms)]
        self._events = None
        if importlib.util.find_spec("tensorboard"):
            from rewardwrap.compat.tensorboard import EventFile

            self._events = EventFile(folder / "tensorboard" / self.path.stem)

    def write(self, rows: list[Row]) -> None:
        """Writes the episodes that ended on one step. TensorBoard gets their mean."""
        lines = [(*row[:-1], *row.terms) for row in rows]
        self._writer.writerows(lines)
        self._file.flush()
        if self._events is not None:
            columns = list(zip(*lines, strict=True))[-len(self._tags) :]
            pairs = zip(self._tags, columns, strict=True)
            means = {tag: sum(values) / len(values) for tag, values in pairs if None not in values}
            self._events.write(rows[0].step, means)

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
        self._file.close()


def now() -> float:
    return round(time.time(), 3)


def read_log(path: Path) -> Table:
    """Reads a log. An unfinished last line, as a killed run leaves, is skipped."""
    with naming(path, csv.Error):
        content = path.read_bytes()
        text = content[: content.rfind(b"\n") + 1].decode("utf-8-sig")
        header, *rows = list(filter(any, csv.reader(io.StringIO(text)))) or [list(COLUMNS)]
        if missing := [name for name in COLUMNS if name not in header]:
            raise ValueError(f"it has no column {missing[0]!r}, so watch= did not write it.")
        cells = np.array([[float(cell or "nan") for cell in row] for row in rows])
        return dict(zip(header, cells.reshape(len(rows), len(header)).T, strict=True))
