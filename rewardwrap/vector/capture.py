"""Collects what the rewards asked for from a whole batch of envs, by slicing its arrays."""

import copy
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.demos.matching import Still
from rewardwrap.engine.needs import ALWAYS, Needs
from rewardwrap.engine.resets import ResetOptions
from rewardwrap.engine.reward import Reward
from rewardwrap.engine.sources import Fields, Samples, Start, Step, summarised
from rewardwrap.media.images import View
from rewardwrap.vector.frames import BatchFrames
from rewardwrap.vector.snapshots import Snapshot
from rewardwrap.wrappers.base import Info
from rewardwrap.wrappers.capture import SUCCESS_KEYS, missing_entry

Column = tuple[np.ndarray, np.ndarray]


class BatchCapture:
    """The engine's `Source` for envs that cannot be wrapped one by one.

    Args:
        needs: The needs of all the rewards, active or not.
        remedy: The advice that error messages end with.

    Attributes:
        reads_success: Whether each step reports which envs succeeded.
    """

    def __init__(
        self, needs: dict[str, Needs], num_envs: int, frames: BatchFrames | None, remedy: str
    ) -> None:
        for name, each in needs.items():
            features = {
                "ends episodes": each.probe_ends,
                "has its own camera": each.view is not None and each.view.camera is not None,
                "reads the simulator": each.sensor is not None,
            }
            for feature in filter(features.get, features):
                raise ValueError(
                    f"Reward {name!r} {feature}, so it needs a wrapper around each env, which "
                    f"this vector env does not allow. {remedy}"
                )
        self._frames: Any = frames
        self._keys = [key for each in needs.values() for key in each.reset_info]
        probes = [each.probe for each in needs.values() if each.probe]
        self._keeps_start_infos = any(getattr(probe, "key", None) is None for probe in probes)
        self._start_infos = np.empty(num_envs, object)
        self._options = ResetOptions(needs.values(), num_envs)
        self._steps, self.running = np.zeros(num_envs, int), np.zeros(num_envs, bool)
        self._active: dict[str, Needs] = {}
        self._requested: dict[str, np.ndarray] = {}
        self._latest: Any = None
        self.reads_actions = any(each.actions for each in needs.values())
        self.reads_success = False

    def configure(self, needs: dict[str, Needs], joining: Collection[str]) -> Start:
        self._active, rows = needs, np.flatnonzero(self.running)
        return Start(rows, self._firsts([name for name in needs if name in joining], rows))

    def request_frames(self, masks: dict[str, np.ndarray]) -> None:
        self._requested |= masks

    def reset(
        self, now: Snapshot, rows: np.ndarray, seeds: dict[int, int], options: Info | None
    ) -> Start:
        self._steps[rows], self.running[rows], self._latest = 0, True, now
        if self._keeps_start_infos:
            pairs = zip(rows.tolist(), now.infos_of(rows), strict=True)
            infos = [self._options.with_info(row, info, options) for row, info in pairs]
            self._start_infos[rows] = arrays.objects(copy.deepcopy(infos))
        found = {key: self._reset_entry(key, now, rows, options or {}) for key in self._keys}
        return Start(rows, self._firsts(self._active, rows), found, seeds)

    def step(
        self, last: Snapshot, stepped: np.ndarray, flags: np.ndarray, rewards: Any, actions: Any
    ) -> Step:
        """Captures a step whose end flags are (2, N), from before any reset that it included."""
        self._steps += stepped
        ended, samples = flags[0] | flags[1], {}
        self.running &= ~ended
        self._latest = last
        for name, needs in self._active.items():
            is_sampled = needs.frames is None or needs.is_sampled(self._steps) | ended
            if len(rows := np.flatnonzero(stepped & is_sampled)):
                requested = self._requested.get(name)
                requested = None if requested is None else requested + flags[0] >= ALWAYS
                fields = self._fields(needs, needs.view, rows, requested)
                if needs.actions:
                    fields["actions"] = last.select(actions, rows)
                if needs.probe:
                    fields["passed"] = self._probe(name, needs.probe, rows)
                if needs.info:
                    fields["info"] = {key: self._entry(name, key, rows) for key in needs.info}
                samples[name] = rows, fields
        self._requested = {}
        success = last.read(_success, np.arange(len(ended))) if self.reads_success else None
        return Step(*summarised(stepped, *flags), arrays.floats(rewards, rewards), samples, success)

    def check_demos(self, rewards: Sequence[Reward]) -> None:
        """Sets up the rewards that have demos, with the first env's frame in place of an env."""
        for reward in rewards:
            if not reward.is_set_up and getattr(reward, "demos", None):
                view = reward.view._replace(sees_context=False)
                (frame,) = arrays.to_numpy(self._frames.draw(self._latest, view, np.zeros(1, int)))
                reward.setup(Still(frame.copy()).run)
                reward.is_set_up = True

    def _firsts(self, names: Collection[str], rows: np.ndarray) -> dict[str, Samples]:
        needs = {name: self._active[name] for name in names if len(rows)}
        return {
            name: (rows, self._fields(each, each.first_view, rows, np.ones_like(self.running)))
            for name, each in needs.items()
        }

    def _fields(
        self, needs: Needs, view: View | None, rows: np.ndarray, requested: np.ndarray | None
    ) -> Fields:
        fields, drawn = {}, rows
        if needs.on_request:
            is_wanted = view is not None and requested is not None
            fields["has_frame"] = requested[rows] if is_wanted else np.zeros(len(rows), bool)  # type: ignore[index]
            drawn = rows[fields["has_frame"]]
        if view is not None and len(drawn):
            fields["frames"] = self._frames.draw(self._latest, view, drawn)
        if needs.observation:
            fields["observations"] = self._latest.read(Snapshot.observations_of, rows)
        return fields

    def _entry(self, name: str, key: str, rows: np.ndarray) -> Any:
        def read(snapshot: Snapshot, rows: np.ndarray) -> Any:
            if not snapshot.has_entry(key, rows).all():
                raise missing_entry(name, key, snapshot.infos_of(rows[:1])[0])
            return snapshot.entry(key, rows)

        return self._latest.read(read, rows)

    def _probe(self, name: str, probe: Any, rows: np.ndarray) -> np.ndarray:
        """A probe that has a `key` tests that one entry for all envs at once."""
        if getattr(probe, "key", None) is not None:
            return probe.passes(arrays.to_numpy(self._entry(name, probe.key, rows)), len(rows))
        infos = self._latest.read(Snapshot.infos_of, rows)
        return np.fromiter(map(probe, self._start_infos[rows], infos), bool, len(rows))

    def _reset_entry(self, key: str, now: Snapshot, rows: np.ndarray, options: Info) -> Column:
        if key in options and not self._options.is_split(key, options[key]):
            return rows, arrays.objects([copy.deepcopy(options[key])] * len(rows))
        if key in options:
            given = options[key]
            values = arrays.objects(given) if isinstance(given, list | tuple) else given
            return rows, _values(arrays.take(values, rows))
        if len(given := rows[now.has_entry(key, rows)]):
            return given, _values(now.entry(key, given))
        if isinstance(now.observations, Mapping) and key in now.observations:
            values = now.observations[key]  # Gymnasium batches text as a tuple.
            values = arrays.objects(values) if isinstance(values, tuple) else values
            return rows, _values(now.select(values, rows))
        return rows[:0], arrays.objects([])


def _values(batch: Any) -> np.ndarray:
    """Returns each row as an object. Strings and numbers go to the host; images stay on device."""
    if isinstance(batch, Mapping):
        columns = zip(*map(_values, batch.values()), strict=True)
        return arrays.objects([dict(zip(batch, row, strict=True)) for row in columns])
    return arrays.objects(batch.tolist() if batch.ndim == 1 else list(arrays.copy(batch)))


def _success(snapshot: Snapshot, rows: np.ndarray) -> np.ndarray:
    success = np.zeros(len(rows), bool)
    for key in SUCCESS_KEYS:
        if (has := snapshot.has_entry(key, rows)).any():
            success[has] |= arrays.to_numpy(snapshot.entry(key, rows[has])).astype(bool).ravel()
    return success
