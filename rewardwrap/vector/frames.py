"""Frames for a whole batch of envs, on the simulator's device."""

import copy
import operator
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array

from rewardwrap import arrays
from rewardwrap.arrays import Array
from rewardwrap.context import ContextLike
from rewardwrap.context.look import Look
from rewardwrap.media.images import View, as_frame, channels_last, resize
from rewardwrap.vector.snapshots import Snapshot
from rewardwrap.wrappers.base import WrapperRng
from rewardwrap.wrappers.frames import FramesFrom, pick, refuse_render_mode, warn_of_black_frames

_CHECKED_DRAW = 3
"""Some simulators' first frames are black, so the frames of this draw are checked."""

_ROUNDING = 1e-3
"""How far a float frame may lie outside [0, 1]. This is less than half of one uint8 level."""


class BatchFrames:
    """Takes frames from `render()` or from the observations.

    Args:
        space: The observation space of one env.
        render_mode: None if `render()` cannot show an episode's last step.
        remedy: The advice that error messages end with.
        context: Visual changes. They are applied on the host, for one env at a time.
    """

    def __init__(
        self,
        num_envs: int,
        space: Any,
        render_mode: str | None,
        remedy: str,
        frames_from: FramesFrom | None = None,
        context: ContextLike | None = None,
    ) -> None:
        if frames_from is None and render_mode is None:
            raise ValueError(
                "This vector env's render() cannot show the last frame of each env's episode. "
                f"Name an image in its observation with frames_from=. {remedy}"
            )
        if frames_from is None:
            refuse_render_mode(render_mode)
        elif not callable(frames_from):
            as_frames(pick(create_empty_array(space), frames_from))
        self._frames_from, self._draws = frames_from, 0
        changed = range(num_envs if context is not None else 0)
        self._looks = [Look(copy.deepcopy(context), None) for _ in changed]  # type: ignore[arg-type]
        self._rngs = [WrapperRng("context") for _ in changed]

    def reset(self, rows: np.ndarray, seeds: dict[int, int]) -> None:
        for row in rows.tolist() if self._looks else ():
            self._looks[row].reset(self._rngs[row].reset(seeds.get(row)))

    def step(self, rows: np.ndarray) -> None:
        for row in rows.tolist() if self._looks else ():
            self._looks[row].step()

    def draw(self, snapshot: Snapshot, view: View, rows: np.ndarray) -> Array:
        """Returns uint8 frames (R, H, W, 3), which may be the simulator's own buffer."""
        frames = as_frames(snapshot.read(self._images, rows))
        self._draws += 1
        if self._draws == _CHECKED_DRAW and not frames.any():
            warn_of_black_frames()
        if view.size not in (None, frames.shape[1:3]):
            frames = _resized(frames, view)
        if self._looks and view.sees_context:
            pairs = zip(rows, arrays.to_numpy(frames), strict=True)
            return arrays.like(frames, np.stack([self._looks[row].retouch(f) for row, f in pairs]))
        return frames

    def _images(self, snapshot: Snapshot, rows: np.ndarray) -> Array:
        source = self._frames_from
        if callable(source):  # A function takes one env's observation.
            each = (arrays.map_arrays(operator.itemgetter(r), snapshot.observations) for r in rows)
            return arrays.stack([source(observation) for observation in each])
        images = snapshot.rendered if source is None else pick(snapshot.observations, source)
        if isinstance(images, list | tuple):
            return arrays.stack([images[row] for row in rows])
        return snapshot.select(images, rows)


def as_frames(images: Array) -> Array:
    """`as_frame` for a batch, of either library. It also takes floats from 0 to 1."""
    xp = arrays.namespace(images)
    if images.is_floating_point() if arrays.is_tensor(images) else images.dtype.kind == "f":
        images = _bytes(images) if 3 <= images.ndim <= 5 else images
    frames = images[..., None] if images.ndim == 3 else images
    if frames.ndim == 5 and frames.shape[1] == 1:
        frames = frames[:, 0]
    if frames.ndim == 4 and frames.shape[-1] != 3 and not channels_last(frames.shape[1:]):
        frames = xp.moveaxis(frames, 1, 3)
    if frames.ndim != 4 or frames.shape[-1] not in (1, 3, 4) or frames.dtype != xp.uint8:
        as_frame(arrays.to_numpy(images[0]))  # This raises an error that names the problem.
    return xp.tile(frames, (3,)) if frames.shape[-1] == 1 else frames[..., :3]


def _bytes(images: Array) -> Array:
    xp = arrays.namespace(images)
    low, high = arrays.to_numpy(xp.stack([images.min(), images.max()]))
    if not (low >= -_ROUNDING and high <= 1 + _ROUNDING):
        hint = "Give uint8 from 0 to 255, or divide by 255."
        if low < 0:
            hint = 'They look normalised: in Isaac Lab, give the image term "normalize": False.'
        raise ValueError(
            f"Float frames must run from 0 to 1, but these run from {low:g} to {high:g}. {hint}"
        )
    scaled = xp.asarray(images, dtype=xp.float32) * 255
    return xp.asarray(scaled.round(), dtype=xp.uint8)


def _resized(frames: Array, view: View) -> Array:
    assert view.size is not None
    if not arrays.is_tensor(frames):
        return np.stack([resize(frame, view.size, view.crop) for frame in frames])
    from rewardwrap.media.tensors import resize_frames

    return resize_frames(frames, view.size, view.crop)
