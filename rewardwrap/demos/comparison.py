"""Compares the frames of a demo with one frame of an env, as plain functions of arrays.

Objects are placed at random and robots move, so only the background is compared: the pixels that
never change in the demo. Histograms are matched first, to remove exposure and shading. The cells of
a grid then vote. A wrong orientation changes most cells, while an object in another place changes
only a few.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, label

from rewardwrap.demos.transforms import TRANSFORMS, transform
from rewardwrap.media.images import resize

_SIDE, _CELL = 48, 4  # Pixels.
_STILL = 12  # A background pixel may vary by this many grey levels, as under compression.
# The range of the smallest error that counts, in grey levels. Faint backgrounds get the low end.
_VISIBLE = (0.5, 3)
_VOTES = 0.14  # The fraction of all cells that must vote for a correction.
_MAJORITY = 5  # The votes for a correction must be this many times the votes against it.
_PLAIN = 8  # The standard deviation in grey levels below which a background is nearly blank.
_EDGE = 2  # A cell has an edge if its high-pass RMS is above this many grey levels.
_FOUND = 0.4  # A frame of the same scene has at least this fraction of the demo's edges.
# Another scene differs by this many grey levels, in this fraction of the cells.
_DIFFERENT, _MUCH = 20, 0.3
_COLOURFUL = 20  # The least chroma, in levels, of a pixel whose hue counts.
_TINT = 0.25  # The saturation up to which a colour may come from the lighting alone.
_ORIENTATIONS = [(), *((name,) for name in TRANSFORMS if name != "bgr")]
_INVERSES = {"rotate_left": "rotate_right", "rotate_right": "rotate_left"}


class Comparison(NamedTuple):
    """The result of comparing a demo's frames with an env's frame.

    Attributes:
        corrections: The corrections that make the demo match, each as names of transforms. It is
            [()] if nothing is certainly wrong, and has several entries if the scene is symmetric.
        closest: The correction that fits best, even if only slightly.
        other_layout: Whether the backgrounds clearly differ, even after a correction.
        is_doubtful: Whether the backgrounds differ at least as much as a change of lighting can
            cause.
        other_colours: Whether the demo and the frame have almost no hue or no brightness in common.
        error: The mean difference of the backgrounds after a correction, in grey levels.
    """

    corrections: list[tuple[str, ...]]
    closest: tuple[str, ...]
    other_layout: bool
    is_doubtful: bool
    other_colours: bool
    error: float

    @property
    def is_mismatch(self) -> bool:
        return self.other_layout or self.other_colours


def compare(demo: np.ndarray, frame: np.ndarray, is_fixed: bool = True) -> Comparison:
    """Compares uint8 frames (T, H, W, 3), spread over a demo, with an env's frame (H, W, 3).

    Args:
        is_fixed: False for a camera that is placed by the robot's pose. The background may then be
            shifted, and a checkered floor that is shifted by one square looks mirrored.
    """
    demo, frame = np.array([_small(each) for each in demo]), _small(frame)
    background, grey = _background(demo), _grey(frame)
    fits = {names: _fit(background, _inverse_transform(names, grey)) for names in _ORIENTATIONS}
    best = closest = min(fits, key=lambda names: fits[names].mean)
    # A single image does not show what is background, so a correction needs more votes.
    votes = _VOTES * (2 if len(demo) == 1 else 1)
    known = background[np.isfinite(background)]
    is_blank = not known.size or np.ptp(known) <= _STILL
    if is_blank or not fits[best].beats(fits[()], votes) or fits[best].is_doubtful:
        best = ()
    if (
        best
        and np.nanstd(background) < _PLAIN
        and _wins_by_hiding(background, grey, best, votes / 2)
    ):
        best = ()
    # A mirror image of a symmetric scene fits as well as the scene does.
    rivals = [names for names in fits if best and not fits[best].beats(fits[names], votes / 2)]
    if not is_fixed and ("mirror",) in rivals:
        best, closest, rivals = (), (), []

    # Some games draw their first frame in other colours, so the demo's own first one counts too.
    as_is = max(_shared_hue(demo, frame), _shared_hue(demo[0], frame))
    swapped = _shared_hue(demo[..., ::-1], frame)
    # A blue sky over an orange robot also has swapped hues, so red must lie where blue should.
    warmth = [_warmth(transform(best, demo.mean(0))), _warmth(frame)]
    is_opposed = np.vdot(*warmth) < 0
    is_bgr = swapped > max(0.7, as_is + 0.3) and is_opposed and not fits[best].is_doubtful
    colour = ("bgr",) if is_bgr else ()
    levels, level = np.median(demo, axis=(1, 2, 3)), np.median(frame)
    is_other_light = np.maximum(levels, level) > 2.5 * np.minimum(levels, level) + 30
    return Comparison(
        corrections=[names + colour for names in rivals or [()]],
        closest=closest + colour,
        other_layout=fits[best].is_other_scene and len(demo) > 1 and is_fixed,
        is_doubtful=fits[best].is_doubtful and len(demo) > 1,
        other_colours=bool(max(as_is, swapped) < 0.15 or is_other_light.all()),
        error=fits[best].mean,
    )


class _Fit(NamedTuple):
    """How well a demo's background fits a frame.

    Attributes:
        errors: The mean difference in each cell, in grey levels.
        visible: The smallest difference between two errors that counts.
        is_doubtful: Whether much of the background, or most of its edges, are not in the frame.
        is_other_scene: Whether tones and edges both differ. Lighting changes only the edges, and a
            camera that is placed a little differently only the tones.
    """

    errors: np.ndarray
    visible: float
    is_doubtful: bool
    is_other_scene: bool

    @property
    def mean(self) -> float:
        return float(self.errors.mean())

    def beats(self, other: "_Fit", votes: float) -> bool:
        """Whether a fraction `votes` of the cells fit over twice as well, and few fit worse."""
        in_favour = (other.errors > 2 * self.errors + self.visible).mean()
        against = (self.errors > 2 * other.errors + self.visible).mean()
        return bool(in_favour >= max(votes, _MAJORITY * against))


def _inverse_transform(names: tuple[str, ...], picture: np.ndarray) -> np.ndarray:
    return transform([_INVERSES.get(name, name) for name in names], picture)


def _wins_by_hiding(
    background: np.ndarray, grey: np.ndarray, names: tuple[str, ...], votes: float
) -> bool:
    """Whether an orientation wins only by moving the env's object into the demo's masked area."""
    is_seen = np.isfinite(transform(names, background))
    as_is = _fit(np.where(is_seen, background, np.nan), grey)
    return not _fit(background, _inverse_transform(names, grey)).beats(as_is, votes)


def _small(frame: np.ndarray) -> np.ndarray:
    return resize(np.ascontiguousarray(frame), (_SIDE, _SIDE))


def _grey(frames: np.ndarray) -> np.ndarray:
    """The plain mean of the channels, which is the same for RGB and BGR."""
    return gaussian_filter(frames.mean(-1, dtype=np.float32), 0.5, axes=(-2, -1))


def _background(demo: np.ndarray) -> np.ndarray:
    """Returns the median grey image, with NaN where it changes. Titles and fades are skipped."""
    grey = _grey(demo)
    shifts = np.abs(np.median(grey - np.median(grey, axis=0), axis=(1, 2)))
    grey = grey[shifts <= max(_STILL / 2, shifts.min())]
    median, moves = np.median(grey, axis=0), np.ptp(grey, axis=0) >= _STILL
    shown = moves | (np.abs(median - np.median(median)) > _STILL / 2)
    # The one object on a blank background is not scenery, however little of it moves.
    spans = shown.any(0).all() or shown.any(1).all()
    is_lone = moves.any() and not spans and label(shown)[1] == 1
    return np.where(shown if is_lone else moves, np.nan, median)


def _fit(background: np.ndarray, grey: np.ndarray) -> _Fit:
    known = np.isfinite(background)
    if not known.any():
        return _Fit(_cells(0 * grey), _VISIBLE[0], False, False)
    # Histogram matching. The ends of the histograms are left out, since objects decide them.
    parts = np.linspace(0.1, 0.9, 9)
    demo_levels, frame_levels = (
        np.quantile(background[known], parts),
        np.quantile(grey[known], parts),
    )
    shifts = frame_levels - demo_levels
    # A flat background has only one tone, and the median keeps a large object from deciding it.
    is_flat = np.ptp(demo_levels) < _STILL
    shift = np.median(shifts) if is_flat else np.interp(background, demo_levels, shifts)
    matched = background + shift
    errors = _cells(np.where(known, np.abs(matched - grey), 0))
    different = (errors > _DIFFERENT).mean()
    is_found = _finds_edges(background, grey, known)
    is_doubtful = different > _MUCH or is_found is False
    is_other = not is_found and different > (_MUCH if is_found is None else _MUCH / 2)
    visible = float(np.clip(0.1 * background[known].std(), *_VISIBLE))
    return _Fit(errors, visible, bool(is_doubtful), bool(is_other))


def _finds_edges(background: np.ndarray, grey: np.ndarray, known: np.ndarray) -> bool | None:
    """Whether the frame has the background's edges. None if those are too few to tell."""
    edges, seen = _edges(background, known), _edges(grey, known)
    demo_strengths, frame_strengths = np.sqrt(_cells(edges**2)), np.sqrt(_cells(seen**2))
    if (has_edges := demo_strengths > _EDGE).mean() < _VOTES:
        return None
    is_found = _cells(edges * seen) > 0.5 * demo_strengths * frame_strengths + 1e-3
    # Other lighting can change the shape of each edge, but it leaves the edges in their cells.
    is_placed_alike = (
        frame_strengths.std() > 0
        and np.corrcoef(np.sqrt([demo_strengths, frame_strengths]).reshape(2, -1))[0, 1] > 0.7
    )
    return bool(is_found[has_edges].mean() >= _FOUND or is_placed_alike)


def _edges(grey: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A high-pass filter over the known pixels, and 0 elsewhere."""
    grey, weights = np.where(known, grey, 0), gaussian_filter(known.astype(np.float32), 2)
    return np.where(known, grey - gaussian_filter(grey, 2) / np.maximum(weights, 1e-6), 0)


def _cells(values: np.ndarray) -> np.ndarray:
    return values.reshape(_SIDE // _CELL, _CELL, -1, _CELL).mean((1, 3))


def _warmth(frame: np.ndarray) -> np.ndarray:
    """Returns red minus blue, blurred so that an object overlaps itself in another pose."""
    return gaussian_filter(frame[..., 0].astype(np.float32) - frame[..., 2], 3)


def _shared_hue(frames: np.ndarray, others: np.ndarray) -> float:
    """The overlap of two histograms of hue, from 0 to 1. A grey picture fits any other."""
    hues, other_hues = _hues(frames), _hues(others)
    if not hues.any() or not other_hues.any():
        return 1.0
    return float(np.minimum(hues / hues.sum(), other_hues / other_hues.sum()).sum())


def _hues(frames: np.ndarray) -> np.ndarray:
    pixels = frames.reshape(-1, 3)
    chroma = pixels @ np.exp(2j * np.pi * np.arange(3) / 3)
    chroma = chroma[np.abs(chroma) > np.maximum(_COLOURFUL, _TINT * pixels.max(1))]
    if len(chroma) < 0.003 * frames.size / 3:
        return np.zeros(1)
    counts = np.histogram(np.angle(chroma), 36, (-np.pi, np.pi))[0]
    return gaussian_filter1d(counts.astype(float), 1.5, mode="wrap")
