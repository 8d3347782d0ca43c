"""Single frames: one layout, one resize and one colour conversion."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rewardwrap.checks import Size

_CHANNELS = (1, 3, 4)
_GAP = 3.0  # When shrinking by twice this or more, Pillow first averages blocks of pixels.


class View(NamedTuple):
    """Names one picture of an environment. Equal views share one render.

    Attributes:
        size: (height, width), or None for the environment's own.
        camera: A MuJoCo camera, or None for the wrapper's.
        crop: Whether a frame of another shape loses its edges. Otherwise it is stretched.
        sees_context: Whether visual changes to the scene show.
        upright: Whether the frame of a MuJoCo camera that is upside down is turned over.
        quality: MuJoCo's render quality, or None for the wrapper's.
    """

    size: Size | None = None
    camera: int | str | None = None
    crop: bool = False
    sees_context: bool = True
    upright: bool = False
    quality: str | None = None

    def is_upside_down_in(self, env: Any) -> bool:
        return bool(env.get_wrapper_attr("is_upside_down")(self))

    def quality_in(self, env: Any) -> str | None:
        """The quality at which `env` draws this view, or None if MuJoCo does not draw it."""
        has_frames = env.has_wrapper_attr("quality_of")
        return env.get_wrapper_attr("quality_of")(self) if has_frames else None


def channels_last(shape: tuple[int, ...]) -> bool:
    """Whether a 3-D image shape reads as (H, W, C) rather than (C, H, W)."""
    return shape[-1] in _CHANNELS and not (shape[0] in _CHANNELS and shape[0] < shape[-1])


def as_frame(image: Any) -> np.ndarray:
    """Views a grey, RGB or RGBA uint8 image, channels first or last, as (H, W, 3)."""
    if image is None:
        raise ValueError(
            "The frame is None. An env's render() returns None unless the env was made with "
            "render_mode='rgb_array' and can draw its scene."
        )
    frame = np.asarray(image)
    if frame.shape[2:] == (3,) and frame.dtype == np.uint8 and frame.size:
        return frame
    if frame.ndim == 4 and len(frame) == 1:  # dm_control's composer adds an axis of time.
        frame = frame[0]
    if frame.ndim == 2:
        frame = frame[..., None]
    elif frame.ndim == 3 and frame.shape[-1] != 3 and not channels_last(frame.shape):
        frame = frame.transpose(1, 2, 0)
    if frame.ndim != 3 or frame.shape[-1] not in _CHANNELS or frame.size == 0:
        raise ValueError(f"A frame must be a grey, RGB or RGBA image, got shape {np.shape(image)}.")
    if frame.dtype != np.uint8:
        raise ValueError(
            f"A frame must be uint8 from 0 to 255, got {frame.dtype}. {_conversion(frame)}"
        )
    return frame.repeat(3, axis=-1) if frame.shape[-1] == 1 else frame[..., :3]


def _conversion(frame: np.ndarray) -> str:
    low, high = frame.min(), frame.max()
    if frame.dtype.kind in "fb" and low >= 0 and high <= 1:
        return "Convert values from 0 to 1 with (frame * 255).round().astype('uint8')."
    if low >= 0 and high <= 255:
        return f"Its values are from {low:g} to {high:g}, so convert it with frame.astype('uint8')."
    return f"Its values are from {low:g} to {high:g}, so scale them to that range first."


def unstack(image: np.ndarray) -> list[np.ndarray]:
    """The frames of an RGB stack (3k, H, W), oldest first, or else the one frame that it is."""
    is_stack = image.ndim == 3 and len(image) % 3 == 0 and not channels_last(image.shape)
    return [as_frame(part) for part in (np.split(image, len(image) // 3) if is_stack else [image])]


def resize(frame: np.ndarray, size: Size | None, crop: bool = False) -> np.ndarray:
    """Brings a uint8 (H, W, 3) frame to `size`, with bilinear antialiasing.

    With `crop`, the frame keeps its proportions and the centre is cut out, as transformers'
    processors do. A frame that has the size already is returned as it is.
    """
    if size is None or frame.shape[:2] == size:
        return frame
    rows, columns = frame.shape[:2]
    height, width = covering(size, rows, columns) if crop else size
    rows_first = columns - width >= rows - height  # Otherwise Pillow may begin with the columns.
    if rows_first and 2 < max(rows / height, columns / width) < 2 * _GAP:
        frame = _narrowed(frame, width)
    top, left = (height - size[0]) // 2, (width - size[1]) // 2
    return _bilinear(frame, height, width)[top : top + size[0], left : left + size[1]]


def covering(size: Size, rows: int, columns: int) -> Size:
    """The smallest shape with a frame's proportions that `size` can be cut from."""
    height, width = size
    return max(height, width * rows // columns), max(width, height * columns // rows)


def _bilinear(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    image = Image.fromarray(frame)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=_GAP))


def _narrowed(frame: np.ndarray, width: int) -> np.ndarray:
    """Pillow's first pass, along the rows, done once for each run of equal rows.

    Drawn scenes are mostly such runs. A frame that shows few of them is returned as it is.
    """
    sample = frame[1::16] == frame[:-1:16]
    if sample.all(axis=(1, 2)).sum() * 3 <= len(sample):
        return frame
    is_new = np.append(True, (frame[1:] != frame[:-1]).any(axis=(1, 2)))
    distinct = frame[is_new]
    return _bilinear(distinct, len(distinct), width)[is_new.cumsum() - 1]
