"""The latest samples of each env, in one ring of arrays."""

from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.engine.sources import Fields

_FIRST_LENGTH = 16


class History:
    """Keeps up to `length` samples for each of `num_envs` rows, or all of them if that is None.

    Sample i of a row is stored at (i % length) * num_envs + row, so the ring grows at its end.

    Attributes:
        counts: How many samples each row has been given since it was cleared.
    """

    def __init__(self, num_envs: int, length: int | None) -> None:
        self._num_envs, self._grows = num_envs, length is None
        self._length = length or _FIRST_LENGTH
        self._steps = np.zeros(self._length * num_envs, int)
        self._fields: Fields = {}
        self.counts = np.zeros(num_envs, int)

    def append(self, rows: np.ndarray, steps: np.ndarray, fields: Fields) -> None:
        counts = self.counts[rows]
        if self._grows and counts.max() == self._length:
            self._length *= 2
            self._steps, self._fields = arrays.map_arrays(_doubled, (self._steps, self._fields))
        self.counts[rows] = counts + 1
        slots = self._slots(rows, counts)
        self._steps[slots] = steps
        for name, values in fields.items():
            is_sparse = name == "frames" and "has_frame" in fields
            self._put(name, slots[fields["has_frame"]] if is_sparse else slots, values)

    def count_after(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """How many of each row's samples come after its entry of `steps`."""
        kept = self._steps.reshape(self._length, -1)[:, rows]
        is_filled = np.arange(self._length)[:, None] < self.counts[rows]
        return ((kept > steps) & is_filled).sum(0)

    def read(self, rows: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, Fields]:
        """Copies the steps and fields of sample `indices` of `rows`. The two broadcast."""
        slots = self._slots(rows, indices)
        drawn = slots[self._fields["has_frame"][slots]] if "has_frame" in self._fields else slots
        fields = self._fields.items()
        return self._steps[slots], {
            name: arrays.take(store, drawn if name == "frames" else slots) for name, store in fields
        }

    def _slots(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return indices % self._length * self._num_envs + rows

    def _put(self, name: str, slots: np.ndarray, values: Any) -> None:
        def allocated(array: Any) -> Any:
            return arrays.zeros(array, (len(self._steps), *array.shape[1:]))

        def written(store: Any, array: Any) -> Any:
            if store.dtype != array.dtype:  # An action may be integers once, and floats later.
                wider = arrays.concatenate([store[:0], array[:0]])
                if store.dtype != wider.dtype:
                    store = allocated(wider) + store
                array = arrays.concatenate([wider, array])
            arrays.put(store, slots, array)
            return store

        if name not in self._fields:
            self._fields[name] = arrays.map_arrays(allocated, values)
        self._fields[name] = arrays.map_arrays(written, self._fields[name], values)


def _doubled(array: Any) -> Any:
    doubled = arrays.zeros(array, (2 * len(array), *array.shape[1:]))
    doubled[: len(array)] = array
    return doubled
