"""Demo videos as examples, each labelled with how far along its demo it is."""

import itertools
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
_REVERSED = 4  # One example in this many is also shown backwards.


class Examples(NamedTuple):
    """Features (N, D) of the demos.

    Attributes:
        places: How far along its demo each of `features` is, from 0 to 1.
        backwards: Some of the same frames, played in reverse.
        starts: The first frames, standing still.
        ends: The last frames, at each pace.
    """

    features: np.ndarray
    places: np.ndarray
    backwards: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def read_examples(videos: list[Video], view: View, sight: Sight) -> Examples:
    if len(videos) > MAX_DEMOS:
        raise ValueError(f"progress takes up to {MAX_DEMOS} demos, got {len(videos)}. Five do.")
    features: list[np.ndarray] = []
    places, backwards, starts, ends = [], [], [], []
    each = math.ceil(_EXAMPLES / len(videos))
    strides, end_strides = itertools.cycle(_STRIDES), itertools.cycle(_STRIDES)
    for number, video in enumerate(videos):
        looks = _looks(video, view, sight)
        path, time = path_covered([look.pose for look in looks]), np.linspace(0, 1, len(looks))
        marks = (np.arange(each) + (number + 0.5) / len(videos)) / each
        for t in np.searchsorted(time + _PICK_BY_PATH * (path - time), marks):
            stride = next(strides)
            if len(features) % _REVERSED == 0:
                backwards.append(_arriving(sight, looks[::-1], len(looks) - 1 - t, stride))
            features.append(_arriving(sight, looks, t, stride))
            places.append(time[t] + _LABEL_BY_PATH * (path[t] - time[t]))
        starts.append(sight.features(looks[0], looks[0]))
        for stride in itertools.islice(end_strides, min(each, len(_STRIDES))):
            ends.append(_arriving(sight, looks, len(looks) - 1, stride))
    return Examples(*map(np.array, (features, places, backwards, starts, ends)))


def path_covered(poses: list[np.ndarray]) -> np.ndarray:
    """The part of its whole path that a demo has covered at each frame. Pauses add nothing."""
    least = _JITTER * np.linalg.norm(np.array(poses) - poses[0], axis=1).max()
    covered = np.cumsum(list(_moves(poses, least)))
    return covered / covered[-1] if covered[-1] else np.linspace(0, 1, len(poses))


def _moves(poses: list[np.ndarray], least: float) -> Iterator[float]:
    anchor = poses[0]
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
