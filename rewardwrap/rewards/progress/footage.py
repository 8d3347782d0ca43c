"""A demo's frames without what an editor added: titles, fades and black bars.

One such frame would be the biggest change in the demo, and so be taken for most of the task.
"""

import os
import warnings
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_propagation

from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video, count_frames, iter_frames, read_frames, spread

_FRAMES, _THUMBNAIL = 1000, (21, 21)
_NOISE, _CLEARLY, _BLACK = 2, 10, 10  # In grey levels.
_PLAIN = 0.7  # The part of a title that is its background.


class Footage(NamedTuple):
    """uint8 (T, H, W, 3), whether anything in it changes, and whether it had bars."""

    frames: np.ndarray
    moves: bool
    barred: bool


def read_footage(video: Video, view: View) -> Footage:
    name = video if isinstance(video, str | os.PathLike) else "The demo"
    picks = np.unique(spread(count_frames(video), _FRAMES))
    if len(picks) < 2:
        raise ValueError(
            f"{name} has one frame, and progress needs a video. "
            "For a goal picture, use {'type': 'similarity', 'image': ...}."
        )
    frames = read_frames(video, view, picks)
    width = bars(frames.mean(0))
    thumbnails = [resize(without(width, frame), _THUMBNAIL) for frame in frames]
    cells = np.array(thumbnails, np.float32).reshape(len(frames), -1, 3)
    added = _titles_and_fades(cells)
    if added.any():
        message = f"{name} has frames that look like a title or a fade: {added.sum()} are left out."
        warnings.warn(message, stacklevel=2)
    if any(width) and np.ptp([bars(frame) for frame in frames[~added]], axis=0).max() > 1:
        width = (0, 0)  # Bars stay where they are. This is a thing on a black background.
    frames = _unbarred(video, view, picks[~added]) if any(width) else frames[~added]
    return Footage(frames, np.ptp(cells[~added], axis=0).max() > _NOISE, any(width))


def bars(frame: np.ndarray) -> tuple[int, int]:
    """The rows and the columns of black on both sides of a picture that is not black itself."""
    grey = frame.mean(-1)
    return _bar(grey), _bar(grey.T)


def without(width: tuple[int, int], frame: np.ndarray) -> np.ndarray:
    """The picture between its `bars`. Its outermost lines are partly bar, so they are replaced."""
    for axis in np.flatnonzero(width):
        first, last = width[axis], frame.shape[axis] - 1 - width[axis]
        frame = frame.take(np.arange(first, last + 1).clip(first + 1, last - 1), axis)
    return frame


def _unbarred(video: Video, view: View, picks: np.ndarray) -> np.ndarray:
    """Read again, and cut at the video's own size, where the bars' edges are sharp."""
    width, wanted = bars(read_frames(video, View(), [picks[len(picks) // 2]])[0]), set(picks)
    frames = (frame for index, frame in enumerate(iter_frames(video)) if index in wanted)
    return np.stack([resize(without(width, frame), view.size, view.crop) for frame in frames])


def _bar(lines: np.ndarray) -> int:
    lit = np.flatnonzero(lines.mean(1) > _BLACK)
    if len(lit) < 4 or abs(lit[0] - (len(lines) - 1 - lit[-1])) > 1:
        return 0
    edges = lines[[lit[1], lit[-2]]]
    is_picture = np.quantile(edges, 0.6, axis=1).min() > _BLACK
    return int(max(lit[0], len(lines) - 1 - lit[-1])) if is_picture else 0


def _titles_and_fades(cells: np.ndarray) -> np.ndarray:
    """Plain frames of another colour than the scene, and the frames that fade to them.

    The scene is what shows while things move, since a title may last longer than the task.
    """
    steps, colours = np.diff(cells, axis=0), np.median(cells, axis=1)
    wholesale = np.median(steps, axis=1).any(1)  # A cut or a fade, and not a camera that pans.
    motion = np.abs(steps).mean((1, 2)) * ~wholesale
    if not motion.any():
        return np.zeros(len(cells), bool)

    def usual(values: np.ndarray, part: float) -> np.ndarray:
        return np.quantile(values[1:], part, axis=0, weights=motion, method="inverted_cdf")

    off = np.abs(colours - usual(colours, 0.5)).max(1)
    off -= usual(off, 0.9)
    plain = (np.abs(cells - colours[:, None]).max(2) < _CLEARLY).mean(1) > _PLAIN
    runs = binary_propagation(plain & (off > _CLEARLY), mask=off > _NOISE)
    return binary_propagation(runs & np.convolve(wholesale, [True, True]), mask=runs)
