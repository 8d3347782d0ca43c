"""Reads a demo, and removes what a recorder or an editor added to it.

One stray frame would be the largest change in the demo, and would be labelled as most of the task.
"""

import warnings
from typing import NamedTuple

import numpy as np

from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video, count_frames, iter_frames, name_of, read_frames, spread
from rewardwrap.rewards.progress.overlays import Overlay, remove_overlays
from rewardwrap.rewards.progress.stray_frames import (
    CLEARLY,
    NOISE,
    glitches,
    next_episode,
    titles_and_fades,
)

_FRAMES = 1000
_THUMBNAIL = (21, 21)
_BLACK = 10  # A line is part of a black bar up to this grey level.
# In a long video that mostly idles, this fraction of the samples is from its active parts.
_BUSY_SHARE = 0.75
_MOSTLY_IDLE = 0.15  # A video mostly idles if less than this fraction of it is active.


class CleanDemo(NamedTuple):
    """A demo as `progress` learns from it.

    Attributes:
        frames: uint8 (T, H, W, 3).
        moves: Whether anything in it changes.
        barred: Whether black bars were cropped from it.
        overlays: The overlays that were removed from it.
    """

    frames: np.ndarray
    moves: bool
    barred: bool
    overlays: list[Overlay]


def read_clean(video: Video, view: View) -> CleanDemo:
    name = name_of(video, "The demo")
    count = count_frames(video)
    if count < 2:
        raise ValueError(
            f"{name} has one frame, and progress needs a video. "
            "For a goal picture, use {'type': 'similarity', 'image': ...}."
        )
    picks = np.unique(spread(count, _FRAMES))
    frames = read_frames(video, view, picks)
    if count > _FRAMES and (denser := _skip_idling(picks, _thumbnails(frames))) is not None:
        picks, frames = denser, read_frames(video, view, denser)

    width = bars(frames.mean(0))
    thumbnails, kept = _thumbnails(frames, width), np.arange(len(frames))
    for what, find in {
        "a title or a fade": titles_and_fades,
        "a glitch": glitches,
        "the next episode": next_episode,
    }.items():
        if (stray := find(thumbnails[kept])).any():
            message = f"{name} has frames that look like {what}: {stray.sum()} are left out."
            warnings.warn(message, stacklevel=2)
            kept = kept[~stray]

    if any(width) and np.ptp([bars(frame) for frame in frames[kept]], axis=0).max() > 1:
        width = (0, 0)  # Real bars do not move, so this is an object on a black background.
    frames = _unbarred(video, view, picks[kept]) if any(width) else frames[kept]
    if overlays := remove_overlays(frames):
        message = f"{name} shows something like a window or a notification, which is painted out."
        warnings.warn(message, stacklevel=2)
    return CleanDemo(frames, np.ptp(thumbnails[kept], axis=0).max() > NOISE, any(width), overlays)


def bars(frame: np.ndarray) -> tuple[int, int]:
    """Returns the thickness of the black bars at the top and bottom, and at the sides."""
    grey = frame.mean(-1)
    return _bar(grey), _bar(grey.T)


def without_bars(width: tuple[int, int], frame: np.ndarray) -> np.ndarray:
    """Crops the `bars` off. The outermost lines are partly bar, so inner lines replace them."""
    for axis in np.flatnonzero(width):
        first, last = width[axis], frame.shape[axis] - 1 - width[axis]
        frame = frame.take(np.arange(first, last + 1).clip(first + 1, last - 1), axis)
    return frame


def _thumbnails(frames: np.ndarray, width: tuple[int, int] = (0, 0)) -> np.ndarray:
    return np.array(
        [resize(without_bars(width, frame), _THUMBNAIL) for frame in frames], np.float32
    )


def _skip_idling(picks: np.ndarray, thumbnails: np.ndarray) -> np.ndarray | None:
    """Moves most of the evenly spaced `picks` to the active parts, if the video mostly idles."""
    steps = np.abs(np.diff(thumbnails, axis=0)).max((1, 2, 3))
    tolerance = max(CLEARLY, 3 * np.quantile(steps, 0.75))  # A held pose may wobble.
    anchor, busy = thumbnails[0], np.zeros(len(steps), bool)
    for index, thumbnail in enumerate(thumbnails[1:]):
        if np.abs(thumbnail - anchor).max() > tolerance:
            anchor, busy[max(0, index - 1) : index + 2] = thumbnail, True
    # Slow, steady drift also passes the tolerance now and then, but never in one step.
    if not 0 < busy.mean() < _MOSTLY_IDLE or steps.max() <= tolerance:
        return None
    # Sampling cannot exceed the video's frame rate, so the total count may have to shrink.
    count = min(_FRAMES, round(1.1 * np.diff(picks)[busy].sum() / _BUSY_SHARE))
    shares = np.where(busy, _BUSY_SHARE / busy.sum(), (1 - _BUSY_SHARE) / (~busy).sum())
    denser = np.interp(np.linspace(0, 1, count), np.append(0, shares.cumsum()), picks)
    return np.unique(denser.round().astype(int))


def _unbarred(video: Video, view: View, picks: np.ndarray) -> np.ndarray:
    """Reads the frames again, and crops them at full size, where the bars' edges are sharp."""
    width, wanted = bars(read_frames(video, View(), [picks[len(picks) // 2]])[0]), set(picks)
    frames = (frame for index, frame in enumerate(iter_frames(video)) if index in wanted)
    return np.stack([resize(without_bars(width, frame), view.size, view.crop) for frame in frames])


def _bar(lines: np.ndarray) -> int:
    lit = np.flatnonzero(lines.mean(1) > _BLACK)
    if len(lit) < 4 or abs(lit[0] - (len(lines) - 1 - lit[-1])) > 1:
        return 0
    edges = lines[[lit[1], lit[-2]]]
    is_picture = np.quantile(edges, 0.6, axis=1).min() > _BLACK
    return int(max(lit[0], len(lines) - 1 - lit[-1])) if is_picture else 0
