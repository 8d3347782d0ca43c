"""The observations, infos and frames of a whole batch of envs at one moment."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.wrappers.base import Info

FINAL_OBSERVATION = ("final_obs", "final_observation")  # ManiSkill keeps gymnasium's older name.


@dataclass
class Snapshot:
    """The result of one reset or step of N envs.

    Attributes:
        infos: In gymnasium's layout, with an array for each key, or else a dict for each env.
        final, ended: If some envs were reset within the step, their final snapshot and their mask.
    """

    num_envs: int
    observations: Any
    infos: Mapping[str, Any] | Sequence[Info]
    render: Callable[[], Any] | None = None
    final: "Snapshot | None" = None
    ended: Any = None

    def read(self, read: Callable[["Snapshot", np.ndarray], Any], rows: np.ndarray) -> Any:
        """Applies `read` to `rows`. A row that was reset within the step is read from `final`."""
        if self.final is None or not (ended := self.ended[rows]).any():
            return read(self, rows)
        if ended.all():
            return read(self.final, rows)
        parts = arrays.concatenate([read(self, rows[~ended]), read(self.final, rows[ended])])
        return arrays.take(parts, ended.argsort(kind="stable").argsort())

    def select(self, tree: Any, rows: np.ndarray) -> Any:
        """Some rows of arrays that have one for each env. Selecting all of them copies nothing."""
        return tree if len(rows) == self.num_envs else arrays.take(tree, rows)

    def observations_of(self, rows: np.ndarray) -> Any:
        return self.select(self.observations, rows)

    def has_entry(self, key: str, rows: np.ndarray) -> np.ndarray:
        """Which of `rows` have `key` in their info."""
        if not isinstance(self.infos, Mapping):
            return np.array([key in self.infos[row] for row in rows], bool)
        if f"_{key}" in self.infos:
            return arrays.to_numpy(self.infos[f"_{key}"])[rows]
        return np.full(len(rows), key in self.infos)

    def entry(self, key: str, rows: np.ndarray) -> Any:
        if not isinstance(self.infos, Mapping):
            return arrays.objects([self.infos[row][key] for row in rows])
        return self.select(arrays.map_arrays(self._column, self.infos[key]), rows)

    def infos_of(self, rows: np.ndarray) -> np.ndarray:
        """Returns an info dict on the host for each of `rows`."""
        if not isinstance(self.infos, Mapping):
            return arrays.objects([self.infos[row] for row in rows])
        skipped = (*FINAL_OBSERVATION, "final_info")
        host = arrays.to_numpy({k: v for k, v in self.infos.items() if k not in skipped})
        return arrays.objects([_unbatched(host, row) for row in rows])

    @functools.cached_property
    def rendered(self) -> Any:
        assert self.render is not None
        frames = self.render()
        if frames is None or len(frames) != self.num_envs or len(np.shape(frames[0])) < 3:
            raise ValueError(
                f"render() must give a frame for each of {self.num_envs} envs. "
                "Name an image in the observation with frames_from= instead."
            )
        return frames

    def _column(self, value: Any) -> Any:
        if getattr(value, "ndim", 0):
            return value
        return arrays.objects(
            value if isinstance(value, list) else [arrays.to_numpy(value)] * self.num_envs
        )


def whole_batch(finals: Sequence[Any]) -> Any:
    """Stacks a list of final observations. An env that has not ended, with None, gets a filler."""
    some = next(final for final in finals if final is not None)
    return arrays.map_arrays(_stacked, *(some if final is None else final for final in finals))


def _stacked(*rows: Any) -> Any:
    return arrays.objects(rows) if isinstance(rows[0], str) else arrays.stack(rows)


def _unbatched(infos: Mapping[str, Any], row: int) -> Info:
    info: Info = {}
    for key, value in infos.items():
        is_mask = key.startswith("_") and key[1:] in infos
        if is_mask or (f"_{key}" in infos and not infos[f"_{key}"][row]):
            continue
        if isinstance(value, Mapping):
            info[key] = _unbatched(value, row)
        else:
            is_batch = isinstance(value, list) or getattr(value, "ndim", 0) > 0
            info[key] = value[row] if is_batch else value
    return info
