"""Changes of the camera's pose."""

from typing import Any

import numpy as np
from PIL import Image

from rewardwrap.context.base import Change, Walk
from rewardwrap.simulators.scenes import Stage

_UP = np.array([0.0, 0.0, 1.0])


def rotation(vector: np.ndarray) -> np.ndarray:
    """Returns the rotation matrix for an axis-angle vector, in radians."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(vector).as_matrix()


class Camera(Change):
    """Orbits the camera around the point that it looks at, changes its distance, and rolls it.

    Each angle is up to strength * 90 degrees. The distance is multiplied by a factor from 1 -
    strength / 2 to 1 + 1.5 * strength. A frame that MuJoCo does not render is shifted, scaled and
    rotated instead.
    """

    def reset(self, random: np.random.Generator, model: Any) -> None:
        b, angle = self.strength, self.strength * np.pi / 2
        low, high = (-angle, -angle, 1 - b / 2), (angle, angle, 1 + 1.5 * b)
        self.orbit = Walk(random, low, high, 0.025 * b, top_speed=0.1 * b)
        self.roll = Walk(random, [-angle], [angle], b * np.pi / 300, top_speed=b * np.pi / 50)

    def stage(self, stage: Stage) -> None:
        (azimuth, rise, distance), (roll,) = self.orbit.value, self.roll.value
        eyes = stage.scene.camera
        position, forward = (eyes[0].pos + eyes[1].pos) / 2, eyes[0].forward.astype(float)
        pivot = position + forward * max(0, (stage.subject - position) @ forward)
        elevation = -np.arcsin(np.clip(forward[2], -1, 1))
        # The elevation is reflected at the horizon, so the camera stays above the floor.
        if elevation > -1e-6:
            rise = abs(elevation + rise) - elevation
        left = np.cross(eyes[0].up, forward)
        turn = rotation(azimuth * _UP) @ rotation(rise * left) @ rotation(roll * forward)
        headlights = [light for light in stage.lights if light.headlight]
        for thing in (*eyes, *headlights):
            thing.pos[:] = pivot + distance * turn @ (thing.pos - pivot)
        for axis in (
            *(e.forward for e in eyes),
            *(e.up for e in eyes),
            *(h.dir for h in headlights),
        ):
            axis[:] = turn @ axis

    def retouch(self, frame: np.ndarray) -> np.ndarray:
        (across, down, distance), (roll,) = self.orbit.value, self.roll.value
        size = np.array(frame.shape[1::-1])
        turn = distance * np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
        origin = size / 2 + size * [across, down] / 4 - turn @ (size / 2)
        border = np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]])
        image = Image.fromarray(frame).transform(
            size.tolist(),
            Image.Transform.AFFINE,
            np.column_stack([turn, origin]).ravel().tolist(),
            Image.Resampling.BILINEAR,
            fillcolor=tuple(np.median(border, axis=0).astype(int).tolist()),
        )
        return np.array(image)
