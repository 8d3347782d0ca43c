"""The result of one comparison with the CPU, and how errors and times are measured."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from rewardwrap import arrays

_ROUNDS = 3


class Result(NamedTuple):
    """One line of the report.

    Attributes:
        errors: For each output that was compared, its error and the largest error allowed.
        speed: The timings, as text.
    """

    errors: dict[str, tuple[float, float]]
    speed: str

    @property
    def agrees(self) -> bool:
        """An error of NaN does not agree."""
        return all(error <= limit for error, limit in self.errors.values())


def largest_error(found: Any, expected: Any) -> float:
    """The largest absolute difference between two arrays of one shape."""
    return float(np.abs(_difference(found, expected)).max())


def relative_error(found: Any, expected: Any) -> float:
    """The norm of the difference, divided by that of `expected` about its mean over axis 0."""
    expected = arrays.to_numpy(expected)
    spread = np.linalg.norm(expected - expected.mean(0))
    return float(np.linalg.norm(_difference(found, expected)) / spread)


def seconds(run: Callable[[], object], device: torch.device) -> float:
    """The shortest time that `run` takes, including the work that it queues on the device."""
    times = []
    for _ in range(_ROUNDS):
        _wait_for(device)
        start = time.perf_counter()
        run()
        _wait_for(device)
        times.append(time.perf_counter() - start)
    return min(times)


def _wait_for(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _difference(found: Any, expected: Any) -> np.ndarray:
    found, expected = (np.asarray(arrays.to_numpy(a), np.float64) for a in (found, expected))
    if found.shape != expected.shape:
        raise ValueError(f"The device gave the shape {found.shape}, and the CPU {expected.shape}.")
    return found - expected
