"""An engine listener that logs each episode when it ends."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.payment import Payment
from rewardwrap.engine.sources import Samples, Start, Step
from rewardwrap.media.files import PathLike
from rewardwrap.watch.logs import Log, Row, now
from rewardwrap.watch.recordings import FrameSampler, Recordings

_RECORDED_ENVS = 8  # Only this many envs of a vector env are recorded as video.
_SIDE = 256  # Larger frames are subsampled to at most this many pixels a side.


class Watcher:
    """Logs an engine's episodes to `folder`. The files are created when the first episode ends."""

    def __init__(self, folder: PathLike, engine: Engine) -> None:
        if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
            raise TypeError(f'watch must be a folder, such as "runs/a", got {folder!r}.')
        self.folder = Path(folder).expanduser().absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        if not os.access(self.folder, os.W_OK):
            raise PermissionError(f"watch= cannot write to {self.folder}.")
        self._schedule, self._training = engine.terms[0].schedule, int(engine.training)
        self._terms = [f"reward/{term.name}" for term in engine.terms]
        self._lengths, self._successes = np.zeros((2, engine.num_envs), int)
        self._samplers = [FrameSampler() for _ in range(min(engine.num_envs, _RECORDED_ENVS))]
        self._totals: Any = None  # The sum of the payments' tables over each env's episode.
        self._places: list[int] = []  # The rows of that table that are logged.
        self._camera: str | None = None  # The reward whose frames are recorded.
        self._files: tuple[Log, Recordings] | None = None
        self._count, self._has_success, self._is_broken = 0, False, False

    def begin(self, start: Start) -> None:
        # These envs were reset before their episodes ended.
        if len(cut := start.rows[self._lengths[start.rows] > 0]):
            self._finish(cut, np.zeros(len(self._lengths), bool))
        for row in start.rows[start.rows < _RECORDED_ENVS].tolist():
            self._samplers[row] = FrameSampler()
        self._record(start.samples, None)

    def step(self, step: Step, payment: Payment) -> None:
        if self._totals is None:
            self._totals = arrays.zeros(payment.table, tuple(payment.table.shape))
            self._places = list(
                map(payment.keys.index, ("env_reward", "learned_reward", *self._terms))
            )
        self._totals += payment.table
        self._lengths += step.stepped
        if step.success is not None:
            self._has_success = True
            self._successes += arrays.to_numpy(step.success).astype(bool) & step.stepped
        self._record(step.samples, payment.ended)
        if step.num_ended:
            self._finish(np.flatnonzero(payment.ended), step.terminated)

    def close(self) -> None:
        if self._files is not None and not self._is_broken:
            log, recordings = self._files
            self._is_broken = True
            recordings.write()
            log.close()

    def _record(self, samples: dict[str, Samples], ended: np.ndarray | None) -> None:
        if self._camera is None:
            self._camera = next(
                (name for name, sample in samples.items() if "frames" in sample[1]), None
            )
        if self._camera not in samples or "frames" not in (fields := samples[self._camera][1]):
            return
        rows, frames = samples[self._camera][0], fields["frames"]
        rows = rows[fields["has_frame"]] if "has_frame" in fields else rows
        for index, row in enumerate(rows[:_RECORDED_ENVS].tolist()):
            if row < _RECORDED_ENVS and (
                self._samplers[row].wants_next() or (ended is not None and ended[row])
            ):
                skip = -(-max(frames.shape[1:3]) // _SIDE)
                frame = frames[index] if skip == 1 else frames[index, ::skip, ::skip]
                self._samplers[row].frames.append(arrays.to_numpy(frame).copy())

    def _finish(self, envs: np.ndarray, terminated: np.ndarray) -> None:
        returns = arrays.to_numpy(self._totals[:, envs])[self._places].T.tolist()
        rows: list[Row] = []
        when = now(), self._schedule.steps
        for env, (true, learned, *terms) in zip(envs.tolist(), returns, strict=True):
            success = int(self._successes[env] > 0) if self._has_success else None
            start = self._count + len(rows), *when, env, self._training, int(self._lengths[env])
            rows.append(Row(*start, int(terminated[env]), success, true, learned, terms))
        self._count += len(rows)
        self._totals[:, envs] = self._lengths[envs] = self._successes[envs] = 0
        if self._is_broken:
            return
        try:
            if self._files is None:
                self._files = (log := Log(self.folder, self._terms)), Recordings(log.path)
            self._files[0].write(rows)
            for row in rows:
                self._files[1].offer(
                    row, self._samplers[row.env].frames if row.env < _RECORDED_ENVS else []
                )
        except OSError as error:  # A full disk must not end the training.
            self._is_broken = True
            warnings.warn(f"watch= has stopped writing to {self.folder}: {error}", stacklevel=2)
