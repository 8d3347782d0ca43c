"""`pixels`, `lab` and `frame_stack` for a whole batch of envs, on the simulator's device."""

from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap import arrays
from rewardwrap.checks import frame_size
from rewardwrap.media.images import View
from rewardwrap.options import Options
from rewardwrap.vector.snapshots import Snapshot
from rewardwrap.wrappers.observations import (
    as_layers,
    lab_leaf,
    lab_space,
    map_leaves,
    stacked_space,
)


class BatchObservations:
    """Keeps each env's latest observation, as the per-env wrappers would give it.

    Args:
        space: One env's observation space before the options.
        frames: A `BatchFrames`, if the options have `pixels`.

    Attributes:
        space: One env's observation space after the options.
        latest: The observations of all envs.
    """

    def __init__(self, space: Any, options: Options, frames: Any) -> None:
        self._frames, self._view, self._stack = frames, None, options.frame_stack
        if options.pixels is not None:
            self._view = View(size := frame_size("pixels", options.pixels))
            space = gym.spaces.Box(0, 255, (3, *size), np.uint8)
        self._before_lab = space if options.lab else None
        self._before_stack = lab_space(space) if options.lab else space
        is_stacked = self._stack > 1
        self.space = (
            stacked_space(self._before_stack, self._stack) if is_stacked else self._before_stack
        )
        self.latest: Any = None

    def update(self, snapshot: Snapshot, rows: np.ndarray, is_reset: bool) -> None:
        if self._view is None:
            new = arrays.copy(snapshot.read(Snapshot.observations_of, rows))
        else:
            frames = self._frames.draw(snapshot, self._view, rows)
            new = arrays.stack([frames[..., channel] for channel in range(3)], 1)
        if self._before_lab is not None:
            new = map_leaves(lab_leaf, self._before_lab, new)
        if self._stack > 1:
            new = map_leaves(as_layers, self._before_stack, new)
            if is_reset:
                new = arrays.concatenate([new] * self._stack, 1)
            else:
                new = arrays.map_arrays(_pushed, snapshot.select(self.latest, rows), new)
        if len(rows) == snapshot.num_envs:
            self.latest = new
        else:
            self.latest = arrays.copy(self.latest)
            arrays.map_arrays(lambda all, some: arrays.put(all, rows, some), self.latest, new)

    def output(self) -> Any:
        """Returns `latest`. A stack is copied, because the agent may change it in place."""
        return arrays.copy(self.latest) if self._stack > 1 else self.latest


def _pushed(stack: Any, layers: Any) -> Any:
    return arrays.concatenate([stack[:, layers.shape[1] :], layers], 1)
