"""The flips, rotations and channel swaps that correct a wrongly stored frame."""

from collections.abc import Callable, Sequence

import numpy as np

TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "flip": lambda frame: frame[::-1],
    "mirror": lambda frame: frame[:, ::-1],
    "rotate_180": lambda frame: frame[::-1, ::-1],
    "rotate_left": np.rot90,
    "rotate_right": lambda frame: np.rot90(frame, -1),
    "transpose": lambda frame: frame.swapaxes(0, 1),
    "transverse": lambda frame: frame[::-1, ::-1].swapaxes(0, 1),
    "bgr": lambda frame: frame[..., ::-1],
}

SYMPTOMS = {
    "flip": "upside down",
    "mirror": "mirrored",
    "rotate_180": "turned by 180 degrees",
    "rotate_left": "turned to the right",
    "rotate_right": "turned to the left",
    "transpose": "transposed",
    "transverse": "transposed and turned by 180 degrees",
    "bgr": "BGR instead of RGB",
}
"""For each transform, the fault that it corrects."""


def transform(names: Sequence[str], frame: np.ndarray) -> np.ndarray:
    for name in names:
        frame = TRANSFORMS[name](frame)
    return np.ascontiguousarray(frame)
