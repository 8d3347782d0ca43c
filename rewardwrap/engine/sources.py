"""The engine's inputs from a batch of envs, and the interface that supplies them.

Row numbers, step counts and end flags are NumPy arrays. Everything else stays in the simulator's
own arrays, on its device, and may be overwritten by the simulator's next step.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from rewardwrap.arrays import Array
from rewardwrap.engine.needs import Needs

Fields = dict[str, Any]
"""Arrays with one entry for each row, under the names of the attributes of a `Batch`."""

Samples = tuple[np.ndarray, Fields]
"""The rows that were captured for one reward, in ascending order, and what was captured."""

Flags = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int, int]

Run = Callable[[Callable[[Any], Any]], Any]
"""Calls a picklable function on one of the envs, perhaps in a worker, and returns its result."""


@dataclass(slots=True)
class Start:
    """The start of an episode in some rows, or of some rewards within running episodes.

    Attributes:
        samples: By reward name, the sample from before that reward's first step.
        reset_info: For each key that rewards need, the rows that gave it and their values.
        seeds: The seed of each row that was reset with one.
    """

    rows: np.ndarray
    samples: dict[str, Samples]
    reset_info: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    seeds: dict[int, int] = field(default_factory=dict)


@dataclass(slots=True)
class Step:
    """One step of N envs. Each array has the shape (N,).

    Attributes:
        stepped: False for the rows that were reset in place of a step.
        samples: By reward name. A clip reward has none between the frames of its clips.
        success: The info's "is_success" or "success", if the env has one and a listener needs it.
    """

    stepped: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ended: np.ndarray
    num_stepped: int
    num_ended: int
    env_rewards: Array
    samples: dict[str, Samples]
    success: Array | None


def summarised(stepped: np.ndarray, terminated: np.ndarray, truncated: np.ndarray) -> Flags:
    """The first six attributes of a `Step`."""
    ended = terminated | truncated
    counts = int(np.count_nonzero(stepped)), int(np.count_nonzero(ended))
    return stepped, terminated, truncated, ended, *counts


class Source(Protocol):
    """Captures, from a batch of envs, what the active rewards need and nothing else."""

    def configure(self, needs: dict[str, Needs], joining: Collection[str]) -> Start:
        """Sets the active rewards, and returns the current sample for those that are `joining`."""

    def request_frames(self, masks: dict[str, np.ndarray]) -> None:
        """Sets, by reward name, whether each row is rendered after the next step. See `ALWAYS`."""
