"""Minari's `DataCollector`, which writes each key of `info` as a path in an HDF5 file."""

import sys
from typing import Any

import gymnasium as gym


def is_recording_infos() -> bool:
    """Whether a collector that records `info` is among the wrappers whose `reset` led here."""
    if "minari" not in sys.modules:
        return False
    frame: Any = sys._getframe(1)
    while frame is not None and isinstance(caller := frame.f_locals.get("self"), gym.Wrapper):
        if vars(caller).get("_record_infos"):
            return True
        frame = frame.f_back
    return False


def as_paths(info: dict[str, Any]) -> dict[str, Any]:
    """HDF5 cannot hold "reward/NAME" beside "reward/NAME/score", so it gets "/paid" added."""
    groups = {key.rpartition("/")[0] for key in info}
    return {f"{key}/paid" if key in groups else key: value for key, value in info.items()}
