"""The conversion from sRGB to Lab colour."""

import numpy as np

from rewardwrap import arrays
from rewardwrap.arrays import Array

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_LINEAR = _LINEAR.astype(np.float32)
_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / np.array([[0.95047], [1.0], [1.08883]])
_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)
_LAB_CENTRE = np.array([[50 + 16], [6.025], [-6.6895]], np.float32)
_LAB_HALF_RANGE = np.array([[50], [92.208], [101.1675]], np.float32)


_CONSTANTS = (_LINEAR, _XYZ.astype(np.float32), _LAB, _LAB_CENTRE, _LAB_HALF_RANGE)


def to_lab(frames: Array) -> Array:
    """Converts uint8 sRGB (..., 3) to float32 Lab (D65), each channel scaled to [-1, 1]."""
    xp = arrays.namespace(frames)
    linear, to_xyz, lab, centre, half_range = arrays.like(frames, _CONSTANTS)
    with arrays.without_autocast():
        xyz = to_xyz @ linear.take(frames if xp is np else frames.long()).reshape(-1, 3).T
        roots = xp.exp(xp.log(xyz.clip(min=0.008856)) / 3)  # NumPy's cbrt is several times slower.
        curved = xp.where(xyz > 0.008856, roots, 7.787 * xyz + 16 / 116)
        planes = ((lab @ curved - centre) / half_range).clip(-1, 1)
    return xp.stack(list(planes), -1).reshape(frames.shape)
