"""A ring buffer with the latest samples of each env."""

from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.engine.sources import Fields

_FIRST_LENGTH = 16


class History:
    """Keeps up to `length` samples for each of `num_envs` rows, or all of them if that is None.

    Sample i of a row is stored at (i % length) * num_envs + row, so the ring grows at its end.

    Args:
        wraps: False if each row is cleared before it is given more than `length` samples.
    """

    def __init__(self, num_envs: int, length: int | None, wraps: bool) -> None:
        self._num_envs, self._grows, self._wraps = num_envs, length is None, wraps
        self._clocks = np.zeros((length or _FIRST_LENGTH) * num_envs, int)
        self._heads = np.arange(num_envs)  # Where each row's next sample goes, before wrapping.
        self._stride = np.array(num_envs)  # NumPy would convert a Python number on each step.
        self._fields: Fields = {}

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """How many samples each row has been given since it was cleared."""
        return self._heads[rows] // self._num_envs

    def clear(self, rows: np.ndarray) -> None:
        self._heads[rows] = rows

    def append(self, rows: Any, clock: int, fields: Fields) -> None:
        """Adds a sample that was taken at `clock` to each of `rows`."""
        slots = heads = self._heads[rows]
        if self._grows and heads.max() >= len(self._clocks):
            self._clocks, self._fields = arrays.map_arrays(_doubled, (self._clocks, self._fields))
        if self._wraps:
            slots = heads % len(self._clocks)
        self._clocks[slots] = clock
        for name, values in fields.items():
            at = slots[fields["has_frame"]] if "has_frame" in fields and name == "frames" else slots
            store = self._fields.get(name)
            if (
                name == "frames"
                and type(store) is np.ndarray
                and store.shape[1:] == values.shape[1:]
            ):
                store[at] = values
            else:
                self._fields[name] = self._written(store, at, values)
        self._heads[rows] = heads + self._stride

    def count_after(self, rows: np.ndarray, clocks: np.ndarray) -> np.ndarray:
        """Counts each row's samples that were taken after that row's entry of `clocks`."""
        return (self._clocks.reshape(-1, self._num_envs).take(rows, 1) > clocks).sum(0)

    def read(self, rows: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, Fields]:
        """Copies the clocks and fields of sample `indices` of `rows`. The two broadcast."""
        slots = (indices * self._num_envs + rows) % len(self._clocks)
        drawn = slots[self._fields["has_frame"][slots]] if "has_frame" in self._fields else slots
        fields = self._fields.items()
        return self._clocks[slots], {
            name: arrays.take(store, drawn if name == "frames" else slots) for name, store in fields
        }

    def _written(self, store: Any, slots: np.ndarray, values: Any) -> Any:
        if isinstance(values, dict):
            return {k: self._written(store and store[k], slots, v) for k, v in values.items()}
        if isinstance(values, tuple):
            return tuple(self._written(store and store[i], slots, v) for i, v in enumerate(values))
        if store is not None and store.shape[1:] != values.shape[1:]:
            raise ValueError(
                f"A reward's input changed its shape from {tuple(store.shape[1:])} to "
                f"{tuple(values.shape[1:])}. If the env's frames vary, give the reward a size=."
            )
        if store is None:
            store = arrays.zeros(values, (len(self._clocks), *values.shape[1:]))
        elif store.dtype != values.dtype:  # An action may be integers once, and floats later.
            values = arrays.concatenate([store[:0], values])
            if store.dtype != values.dtype:
                store, narrow = arrays.zeros(values, store.shape), store
                store[:] = narrow
        arrays.put(store, slots, values)
        return store


def _doubled(array: Any) -> Any:
    doubled = arrays.zeros(array, (2 * len(array), *array.shape[1:]))
    doubled[: len(array)] = array
    return doubled
