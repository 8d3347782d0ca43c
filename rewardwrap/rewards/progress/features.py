"""The features of the pixel route: a blurred frame as the pose, optical flow and motion energy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rewardwrap.checks import Size
from rewardwrap.rewards.progress.config import PIXELS

_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)


class Embedding(NamedTuple):
    """One frame's pose features (D,), and the small grey image on which motion is measured."""

    pose: np.ndarray
    grey: np.ndarray


class FeatureExtractor:
    """Turns frames of one size into features.

    Args:
        embed: Maps uint8 (B, H, W, 3) to poses (B, D), in place of the blurred picture.

    Attributes:
        motion: The part of the features that is motion. The pose comes before it.
    """

    def __init__(self, size: Size, embed: Callable[[np.ndarray], np.ndarray] | None = None) -> None:
        self._embed = embed
        self._brightness, self._colour = (
            _Pool(size, PIXELS.brightness_grid),
            _Pool(size, PIXELS.colour_grid),
        )
        self._flow = _Pool(size, PIXELS.flow_grid)
        self._motion = _Pool(self._flow.size, PIXELS.motion_grid)
        self.motion = slice(-3 * self._motion.size[0] * self._motion.size[1], None)

    def embed(self, frames: Sequence[np.ndarray]) -> list[Embedding]:
        embeddings = [self._plain(frame) for frame in frames]
        if self._embed is None:
            return embeddings
        poses = _folded(self._embed(np.stack(frames)))
        return [Embedding(pose, plain.grey) for pose, plain in zip(poses, embeddings, strict=True)]

    def features(self, before: Embedding, now: Embedding, pace: float = 1.0) -> np.ndarray:
        """Returns the pose, then each cell's optical flow (per-axis Lucas-Kanade) and energy.

        Flow misses an object that jumps by more than its width. Motion energy has no direction,
        but it still tells spinning through the goal from resting there.
        """
        slopes, change = np.stack(np.gradient(before.grey + now.grey)) / 2, before.grey - now.grey
        edges = self._motion(slopes * slopes) + PIXELS.faint_slope**2
        flow = np.tanh(self._motion(slopes * change) / edges * (pace / PIXELS.flow_saturation))
        speed = np.sqrt(self._motion(change * change) / (edges.sum(0) + PIXELS.energy_noise))
        return np.concatenate(
            [
                now.pose,
                flow,
                PIXELS.energy_weight * np.tanh(speed * (pace / PIXELS.energy_saturation)),
            ],
            None,
        )

    def _plain(self, frame: np.ndarray) -> Embedding:
        planes = (_YCBCR @ frame.reshape(-1, 3).T.astype(np.float32)).reshape(3, *frame.shape[:2])
        # The factor weights each colour cell by its area.
        colour = self._colour(planes[1:]) * (PIXELS.brightness_grid / PIXELS.colour_grid)
        return Embedding(np.append(self._brightness(planes[0]), colour), self._flow(planes[0]))


def with_area(size: Size, side: float) -> Size:
    """Returns the shape with the aspect ratio of `size` and the area of a square of `side`."""
    scale = side / (size[0] * size[1]) ** 0.5
    return max(2, round(size[0] * scale)), max(2, round(size[1] * scale))


class _Pool:
    """Gaussian pooling of (..., H, W) to about `side` ** 2 cells, and at most one per pixel."""

    def __init__(self, size: Size, side: int) -> None:
        self.size = with_area(size, min(side, (size[0] * size[1]) ** 0.5))
        self._rows, self._columns = map(_gaussians, size, self.size)

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        return self._rows @ planes @ self._columns.T


def _gaussians(pixels: int, cells: int) -> np.ndarray:
    gaps = (
        (np.arange(pixels) + 0.5) * cells / pixels - np.arange(cells)[:, None] - 0.5
    ) / PIXELS.blur
    weights = np.where(np.abs(gaps) < 4, np.exp(-(gaps**2) / 2), 0)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _folded(vectors: np.ndarray) -> np.ndarray:
    """Shortens long vectors by a count sketch, which roughly preserves their distances."""
    count, width = vectors.shape
    if width <= PIXELS.widest_embedding:
        return vectors
    # NumPy never changes RandomState's stream.
    signs = np.random.RandomState(0).choice([-1, 1], width)
    padded = np.pad(
        vectors * signs.astype(np.float32), ((0, 0), (0, -width % PIXELS.widest_embedding))
    )
    return padded.reshape(count, -1, PIXELS.widest_embedding).sum(1)
