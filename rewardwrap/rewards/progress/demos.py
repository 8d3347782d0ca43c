"""Demo videos as examples, each labelled with how far along its demo it is."""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rewardwrap.media.images import View
from rewardwrap.media.videos import Video, read_video
from rewardwrap.rewards.progress.sight import Look, Sight

MAX_DEMOS = 1000

_EXAMPLES, _FRAMES = 500, 1000  # Examples from all demos, and frames read from each.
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
    """

    features: np.ndarray
    places: np.ndarray
    wrong: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    cyclic: np.ndarray


def read_examples(videos: list[Video], view: View, sight: Sight) -> Examples:
    if len(videos) > MAX_DEMOS:
        raise ValueError(f"progress takes up to {MAX_DEMOS} demos, got {len(videos)}. Five do.")
    each = math.ceil(_EXAMPLES / len(videos))
    parts = [  # Each demo starts at another offset, so that many demos are not sampled alike.
        _examples(_looks(video, view, sight), sight, each, (number + 0.5) / len(videos))
        for number, video in enumerate(videos)
    ]
    return Examples(*map(np.concatenate, zip(*parts, strict=True)))


def _examples(looks: list[Look], sight: Sight, count: int, offset: float) -> Examples:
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


def _looks(video: Video, view: View, sight: Sight) -> list[Look]:
    frames = read_video(video, view, _FRAMES)
    if len(frames) < 2:
        raise ValueError(
            f"{video if isinstance(video, str | os.PathLike) else 'The demo'} has one frame, and "
            "progress needs a video. For a goal picture, use {'type': 'similarity', 'image': ...}."
        )
    return sight.look(list(frames))


def _arriving(sight: Sight, looks: list[Look], t: int, stride: float) -> np.ndarray:
    """Frame `t` as an agent would see it, were its step `stride` frames long."""
    return sight.features(looks[max(0, t - math.ceil(stride))], looks[t], min(1, stride))
