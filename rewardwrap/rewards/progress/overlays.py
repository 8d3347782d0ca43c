"""Removes what a screen recording shows on top of the scene, such as a notification or a window."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rewardwrap.rewards.progress.stray_frames import CLEARLY, same_edges

_MOST = 3  # The most overlays in one demo.
_SMALLEST = 0.01  # The smallest overlay, as a fraction of the frame.
_FILLED = 0.85  # A rectangle with rounded corners fills this fraction of its bounding box.
# An overlay's change must exceed the task's by this factor. Without the margin, one step of a
# square agent on a grid would count as an overlay.
_LARGER = 1.25

Box = tuple[slice, slice]


class Overlay(NamedTuple):
    """A rectangle of the frame, with its content when the overlay is shown and when it is not."""

    box: Box
    shown: np.ndarray
    hidden: np.ndarray

    def painted_out(self, frame: np.ndarray) -> np.ndarray:
        """Removes the overlay from a live frame too, in case the env itself draws it."""
        part = frame[self.box]
        if _squared(part, self.shown) > _squared(part, self.hidden) / 4:
            return frame
        frame = frame.copy()
        frame[self.box] = self.hidden
        return frame


def remove_overlays(frames: np.ndarray) -> list[Overlay]:
    """Edits uint8 (T, H, W, 3) in place, and returns what it painted out.

    An overlay is a still rectangle that comes or goes in one step, and that changes the picture
    more than the whole task does.
    """
    found: list[Overlay] = []
    while len(found) < _MOST and len(frames) > 2 and (overlay := _remove_one(frames)):
        found.append(overlay)
    return found


def _remove_one(frames: np.ndarray) -> Overlay | None:
    step = int(np.argmax([_squared(a, b) for a, b in itertools.pairwise(frames)]))
    box = _rectangle(frames[step], frames[step + 1])
    if box is None:
        return None
    parts = frames[:, box[0], box[1]]
    before, after = parts[step].copy(), parts[step + 1].copy()
    covered = np.array([_squared(part, after) < _squared(part, before) for part in parts])
    overlay = Overlay(box, after, before)
    if covered.mean() > 0.5:
        covered, overlay = ~covered, Overlay(box, before, after)

    scene = frames[~covered]
    reach = max(_squared(frame, scene[0]) for frame in scene)
    is_large = CLEARLY**2 * frames[0].size * _SMALLEST < reach < _squared(before, after) / _LARGER
    is_still = max(_squared(part, overlay.shown) for part in parts[covered]) < reach / 2
    is_lighting = before.size > frames[0].size / 2 and same_edges(before, after)
    if not (is_large and is_still) or is_lighting or _marks_arrival(frames, covered, box, reach):
        return None
    nearest = ndimage.distance_transform_edt(covered, return_distances=False, return_indices=True)
    parts[covered] = parts[nearest[0][covered]]
    return overlay


def _rectangle(before: np.ndarray, after: np.ndarray) -> Box | None:
    """The largest region that changes, if it is a rectangle. The box has a margin for blur."""
    changed = np.abs(after.astype(np.int16) - before).max(-1) > CLEARLY
    solid = ndimage.binary_opening(ndimage.binary_fill_holes(changed), np.ones((3, 3)))
    if solid.mean() < _SMALLEST:
        return None
    regions = ndimage.label(solid)[0]
    largest = np.bincount(regions[solid]).argmax()
    rows, columns = ndimage.find_objects(regions)[largest - 1]
    if solid[rows, columns].mean() < _FILLED:
        return None
    rows, columns = (slice(max(0, side.start - 1), side.stop + 1) for side in (rows, columns))
    return rows, columns


def _marks_arrival(frames: np.ndarray, covered: np.ndarray, box: Box, reach: float) -> bool:
    """Whether the overlay appears just as the scene stops, as a lamp that signals success does."""
    onset = int(covered.argmax())
    if onset == 0 or not covered[onset:].all():
        return False
    approach, arrival, end = frames[[max(0, onset - max(3, len(frames) // 10)), onset, -1]]
    for frame in (approach, arrival, end):
        frame[box] = 0
    return _squared(approach, arrival) > reach / 10 > _squared(arrival, end)


def _squared(a: np.ndarray, b: np.ndarray) -> float:
    difference = (a.astype(np.float32) - b).ravel()
    return float(difference @ difference)
