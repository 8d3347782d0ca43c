"""The reward on poses for demos that keep an object turning: it pays for pace."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewardwrap.rewards.progress.config import STAGES
from rewardwrap.rewards.progress.poses.stages import Parts


class Spin(NamedTuple):
    """An object's turning is that of the line between two of its points.

    Attributes:
        ends: Those points, (2,).
        axis: The unit vector about which the demos turn it, by the right-hand rule, (3,).
        fast: The radians that it turns between two of the demos' frames when it is fast.
    """

    ends: np.ndarray
    axis: np.ndarray
    fast: np.ndarray

    def values(self, poses: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each step between two of `poses`, (B + 1, N, 3)."""
        pace = (_turns(poses, self.ends) @ self.axis).clip(0) / (STAGES.half_pace * self.fast)
        return pace**2 / (1 + pace**2)


def fit_spin(demos: Sequence[np.ndarray], parts: Parts) -> Spin | None:
    """For the first object that most demos turn by over half a revolution, all told."""
    for points in (thing.points for thing in parts.things):
        places = demos[0][0, points]
        lengths = np.linalg.norm(places[:, None] - places, axis=2)
        ends = points[list(np.unravel_index(lengths.argmax(), lengths.shape))]
        turns = [_turns(demo, ends) for demo in demos]
        net = np.median([each.sum(0) for each in turns], axis=0)
        if np.linalg.norm(net) > np.pi:
            axis = net / np.linalg.norm(net)
            return Spin(
                ends, axis, np.array(np.quantile(np.concatenate(turns) @ axis, STAGES.fast))
            )
    return None


def _turns(poses: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The rotation vector of each step, (T - 1, 3). Over half a revolution reads as backwards."""
    lines = poses[:, ends[1]] - poses[:, ends[0]]
    normals = np.cross(lines[:-1], lines[1:])
    sines = np.linalg.norm(normals, axis=1)
    angles = np.arctan2(sines, (lines[:-1] * lines[1:]).sum(1))
    return normals * (angles / (sines + 1e-12))[:, None]
