"""Minari's `DataCollector`, which writes each key of `info` as a path in an HDF5 file."""

from collections.abc import Sequence
from typing import Any


def is_recording_infos(wrappers: Sequence[Any]) -> bool:
    """Whether one of `wrappers` is a collector that records `info`."""
    return any(vars(wrapper).get("_record_infos") for wrapper in wrappers)


def as_paths(info: dict[str, Any]) -> dict[str, Any]:
    """Renames "reward/NAME" to "reward/NAME/paid", as an HDF5 path cannot also be a group."""
    groups = {key.rpartition("/")[0] for key in info}
    return {f"{key}/paid" if key in groups else key: value for key, value in info.items()}
