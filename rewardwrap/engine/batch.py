"""The input of one model call."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rewardwrap.arrays import Array, take

_FOR_EACH_ITEM = ("steps", "actions", "observations", "readings", "passed", "info")


@dataclass(slots=True)
class Batch:
    """B items to score, from the R envs that are due. An item is a step, or a clip of T steps.

    The items of one env are next to each other, oldest first. For a clip reward, each array that
    is described as (B, ...) has the shape (B, T, ...). Inputs that were not declared are None.

    Attributes:
        rows: Which envs are due, (R,).
        counts: How many items each has, (R,).
        terminated, truncated: The end flags of each env's last step, (R,).
        steps: The number of each step in its episode, (B,).
        frames: uint8 (B, H, W, 3). With `on_request`, only the frames that `has_frame` marks.
        actions: The executed actions that led to the frames, (B, ...).
        observations: The env's own, (B, ...), or a dict of such arrays.
        readings: The values of the reward's sensor, (B, ...).
        passed: 0 where the probe failed, or else its number of passes in the episode so far, (B,).
        info: For each declared key, its value in each step's info, (B,).
        reset_info: For each declared key, the value that each env's episode began with, (R,).
        starts: For a reward that needs the first frame, the envs whose first item is that frame,
            (R,). It must be scored like any other, but its score is never paid.
        episodes: For a reward that scores windows, each env's `Episode`, (R,).
        extras: The reward puts an array (R,) here for each info key that it declares.
        num_scores: The reward sets this, (R,), if it does not return a score for each item.
        requests: With `on_request`, the reward sets this, (R,): how many of each env's next steps
            to draw, in its next episode if this one has ended. Each env's first item is drawn
            unasked. Nothing is drawn for a reward that is not learning.
        lag: With `on_request`, the env's `lag`, for the reward to apply to its own slow work.
    """

    rows: np.ndarray
    counts: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    steps: np.ndarray
    frames: Array = None
    has_frame: Array = None
    actions: Any = None
    observations: Any = None
    readings: Array = None
    passed: Array = None
    info: Any = None
    reset_info: dict[str, np.ndarray] = field(default_factory=dict)
    starts: Array = None
    episodes: Array = None
    extras: dict[str, Array] = field(default_factory=dict)
    num_scores: np.ndarray | None = None
    requests: Array = None
    lag: int = 0

    def drawn(self) -> Self:
        """Returns the items whose frames were all rendered, as a batch for an inner reward."""
        has_frame = self.has_frame.reshape(len(self.steps), -1)
        items = np.flatnonzero(has_frame.all(1))
        owners = np.arange(len(self.rows)).repeat(self.counts)[items]
        envs, counts = np.unique(owners, return_counts=True)
        places = (has_frame.cumsum() - 1).reshape(self.steps.shape)[items]
        parts = {name: (getattr(self, name), items) for name in _FOR_EACH_ITEM}
        parts["frames"] = (self.frames, places)
        for name in ("rows", "terminated", "truncated", "reset_info", "episodes"):
            parts[name] = (getattr(self, name), envs)
        taken = {name: take(*part) for name, part in parts.items() if part[0] is not None}
        return replace(self, counts=counts, has_frame=None, starts=None, extras={}, **taken)
