"""Demo videos as examples, each labelled with how far along its demo it is."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rewardwrap.media.images import View
from rewardwrap.media.videos import Video
from rewardwrap.rewards.progress.footage import Footage, read_footage
from rewardwrap.rewards.progress.sight import Look, Sight

MAX_DEMOS = 1000

_EXAMPLES = 500  # From all demos together.
_STRIDES = (0.5, 1, 2, 4, 8)  # How many of a demo's frames an agent's step might last.
_JITTER = 0.3  # Moves shorter than this part of a demo's whole reach are not progress.
_LABEL_BY_PATH, _PICK_BY_PATH = 0.9, 0.4  # The rest is by time.
_WRONG = 4  # One example in this many is also shown wrongly.
_RESTING = 0.1  # Examples that are added of resting at the end, for each other one.


class Examples(NamedTuple):
    """Features (N, D) of demos.

    Attributes:
        places: How far along its demo each of `features` is, from 0 to 1.
        wrong: Some of the same frames played backwards or, if the task is a motion, held still.
        starts, ends: Each demo's first frame, standing still, and its last.
        cyclic: For each demo, whether it shows a motion that repeats rather than a goal to reach.
        moves, barred: For each demo, as in its `Footage`.
    """

    features: np.ndarray
    places: np.ndarray
    wrong: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    cyclic: np.ndarray
    moves: np.ndarray
    barred: np.ndarray


def read_examples(videos: list[Video], view: View, sight: Sight) -> Examples:
    if len(videos) > MAX_DEMOS:
        raise ValueError(f"progress takes up to {MAX_DEMOS} demos, got {len(videos)}. Five do.")
    each = math.ceil(_EXAMPLES / len(videos))
    parts = [  # Each demo starts at another offset, so that many demos are not sampled alike.
        _examples(read_footage(video, view), sight, each, (number + 0.5) / len(videos))
        for number, video in enumerate(videos)
    ]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _examples(footage: Footage, sight: Sight, count: int, offset: float) -> Examples:
    looks = sight.look(list(footage.frames))
    poses = np.array([look.pose for look in looks])
    path, time, last = path_covered(poses), np.linspace(0, 1, len(looks)), len(looks) - 1
    cyclic, picks = is_cyclic(poses, path), np.arange(count)
    frames = np.searchsorted(time + _PICK_BY_PATH * (path - time), (picks + offset) / count)
    strides = np.take(_STRIDES, picks + int(offset * len(_STRIDES)), mode="wrap")
    shown = list(zip(frames, strides.tolist(), strict=True))
    wrong = [_arriving(sight, looks[::-1], last - t, stride) for t, stride in shown[::_WRONG]]
    if cyclic:
        wrong += [_arriving(sight, looks, t, 0) for t in frames[::_WRONG]]
    else:  # The video may stop on arrival, but an agent has to stay there.
        shown += [(last, 0)] * math.ceil(count * _RESTING)
    return Examples(
        features=np.array([_arriving(sight, looks, t, stride) for t, stride in shown]),
        places=(time + _LABEL_BY_PATH * (path - time))[[t for t, _ in shown]],
        wrong=np.array(wrong),
        starts=_arriving(sight, looks, 0, 0)[None],
        ends=_arriving(sight, looks, last, 1)[None],
        cyclic=np.array([cyclic]),
        moves=np.array([footage.moves]),
        barred=np.array([footage.barred]),
    )


def is_cyclic(poses: np.ndarray, path: np.ndarray) -> bool:
    """Whether a demo is still moving in its last quarter, and ends on a pose it passed before."""
    gap = np.linalg.norm(poses[path < 0.7] - poses[-1], axis=1).min()
    return bool(path[len(path) * 3 // 4] < 0.9 and gap < 1.5 * _jitter(poses))


def path_covered(poses: np.ndarray) -> np.ndarray:
    """The part of its whole path that a demo has covered at each frame. Pauses add nothing."""
    covered = np.cumsum(list(_moves(poses)))
    return covered / covered[-1] if covered[-1] else np.linspace(0, 1, len(poses))


def _jitter(poses: np.ndarray) -> float:
    return float(_JITTER * np.linalg.norm(poses - poses[0], axis=1).max())


def _moves(poses: np.ndarray) -> Iterator[float]:
    anchor, least = poses[0], _jitter(poses)
    for pose in poses:
        distance = float(np.linalg.norm(pose - anchor))
        anchor = pose if distance > least else anchor
        yield distance if distance > least else 0.0


def _arriving(sight: Sight, looks: list[Look], t: int, stride: float) -> np.ndarray:
    """Frame `t` as an agent would see it, were its step `stride` frames long."""
    return sight.features(looks[max(0, t - math.ceil(stride))], looks[t], min(1, stride))
