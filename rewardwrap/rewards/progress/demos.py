"""Turns demo videos into training examples, each labelled with its progress."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rewardwrap.media.images import View
from rewardwrap.media.videos import Video
from rewardwrap.rewards.progress.cleaning import read_clean
from rewardwrap.rewards.progress.config import PIXELS
from rewardwrap.rewards.progress.features import Embedding, FeatureExtractor
from rewardwrap.rewards.progress.overlays import Overlay
from rewardwrap.rewards.progress.scrolling import fit_scroll
from rewardwrap.rewards.progress.termination import Termination, combined, termination_shown

MAX_DEMOS = 1000

_FEW_DEMOS = 10


class Examples(NamedTuple):
    """The training examples that come from demos.

    Attributes:
        features: The features of sampled steps, (N, D).
        labels: The progress of each of those steps along its demo, from 0 to 1.
        negatives: Some of the same frames played backwards and, for a cyclic task, held still.
        starts, ends: The features of each demo's first frame, at rest, and of its last frame.
        cyclic: For each demo, whether it shows a repeating motion rather than a goal to reach.
    """

    features: np.ndarray
    labels: np.ndarray
    negatives: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    cyclic: np.ndarray

    @property
    def are_cyclic(self) -> bool:
        return bool(self.cyclic.mean() > 0.5)


class Demos(NamedTuple):
    """All that is kept of one goal's demos.

    Attributes:
        moves, barred, overlays: As in `CleanDemo`, combined over the demos.
        first_frames: The first frames of the first few demos, as references for tone matching.
        termination: What the demos show about the meaning of `terminated`.
        scroll: The result of `fit_scroll`, if the demos show a gait.
    """

    examples: Examples
    moves: bool
    barred: bool
    overlays: list[Overlay]
    first_frames: list[np.ndarray]
    termination: Termination
    scroll: np.ndarray | None


def read_demos(videos: list[Video], view: View, extractor: FeatureExtractor) -> Demos:
    if len(videos) > MAX_DEMOS:
        raise ValueError(
            f"progress takes up to {MAX_DEMOS} demos, got {len(videos)}. Five are usually enough."
        )
    each = math.ceil(PIXELS.examples / len(videos))
    parts, overlays, first_frames, greys, terminations = [], [], [], [], []
    moves = barred = False
    for number, video in enumerate(videos):
        demo = read_clean(video, view)
        embedded = extractor.embed(list(demo.frames))
        # Each demo starts at another offset, so that many demos are not sampled alike.
        parts.append(_examples(embedded, extractor, each, (number + 0.5) / len(videos)))
        moves, barred = moves or demo.moves, barred or demo.barred
        overlays += demo.overlays
        if number < _FEW_DEMOS:
            first_frames.append(demo.frames[0].copy())
            greys.append(np.array([frame.grey for frame in embedded]))
        terminations.append(termination_shown(video, demo.frames))
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    scroll = fit_scroll(greys) if examples.are_cyclic else None
    return Demos(examples, moves, barred, overlays, first_frames, combined(terminations), scroll)


def _examples(
    embedded: list[Embedding], extractor: FeatureExtractor, count: int, offset: float
) -> Examples:
    poses = np.array([each.pose for each in embedded])
    path, time, last = path_covered(poses), np.linspace(0, 1, len(embedded)), len(embedded) - 1
    cyclic, picks = is_cyclic(poses, path), np.arange(count)
    frames = np.searchsorted(time + PIXELS.pick_by_path * (path - time), (picks + offset) / count)
    strides = np.take(PIXELS.strides, picks + int(offset * len(PIXELS.strides)), mode="wrap")
    shown = list(zip(frames, strides.tolist(), strict=True))
    negatives = [
        _arriving(extractor, embedded[::-1], last - t, stride)
        for t, stride in shown[:: PIXELS.examples_per_negative]
    ]
    if cyclic:
        negatives += [
            _arriving(extractor, embedded, t, 0) for t in frames[:: PIXELS.examples_per_negative]
        ]
    else:  # The video may stop on arrival, but an agent has to stay there.
        shown += [(last, 0)] * math.ceil(count * PIXELS.resting)
    return Examples(
        features=np.array([_arriving(extractor, embedded, t, stride) for t, stride in shown]),
        labels=(time + PIXELS.label_by_path * (path - time))[[t for t, _ in shown]],
        negatives=np.array(negatives),
        starts=_arriving(extractor, embedded, 0, 0)[None],
        ends=_arriving(extractor, embedded, last, 1)[None],
        cyclic=np.array([cyclic]),
    )


def is_cyclic(poses: np.ndarray, path: np.ndarray) -> bool:
    """Whether a demo is still moving in its last quarter, and ends on a pose it passed before."""
    gap = np.linalg.norm(poses[path < 0.7] - poses[-1], axis=1).min()
    return bool(path[len(path) * 3 // 4] < 0.9 and gap < 1.5 * _jitter(poses))


def path_covered(poses: np.ndarray) -> np.ndarray:
    """Returns the fraction of its path length that a demo has covered at each frame."""
    covered = np.cumsum(list(_moves(poses)))
    return covered / covered[-1] if covered[-1] else np.linspace(0, 1, len(poses))


def _jitter(poses: np.ndarray) -> float:
    return float(PIXELS.jitter * np.linalg.norm(poses - poses[0], axis=1).max())


def _moves(poses: np.ndarray) -> Iterator[float]:
    anchor, least = poses[0], _jitter(poses)
    for pose in poses:
        distance = float(np.linalg.norm(pose - anchor))
        anchor = pose if distance > least else anchor
        yield distance if distance > least else 0.0


def _arriving(
    extractor: FeatureExtractor, embedded: list[Embedding], t: int, stride: float
) -> np.ndarray:
    """Returns the features of frame `t`, as reached by a step that is `stride` frames long."""
    return extractor.features(embedded[max(0, t - math.ceil(stride))], embedded[t], min(1, stride))
