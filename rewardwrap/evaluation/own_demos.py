"""Tells whether an episode is one that a reward was made from, in whatever file it comes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardwrap.demos.matching import sample_frames
from rewardwrap.demos.splitting import thumbnail
from rewardwrap.evaluation.films import Film
from rewardwrap.media.videos import Video, count_frames

_SAME = 0.1  # Two copies change alike, to within this part of how much they change.


class OwnDemos:
    """The demos of some rewards. Each is read at most once, and only if an episode is as long."""

    def __init__(self, rewards: Sequence[Any]) -> None:
        self._videos: list[Video] = [v for reward in rewards for v in getattr(reward, "demos", ())]
        self._changes = functools.cache(lambda index: _changes(self._videos[index]))

    @functools.cached_property
    def _lengths(self) -> list[int]:
        return list(map(count_frames, self._videos))

    def holds(self, film: Film) -> bool:
        alike = [i for i, length in enumerate(self._lengths) if length == film.length]
        if not alike:
            return False
        own = _changes(film.source)
        gaps = (np.linalg.norm(own - self._changes(index)) for index in alike)
        return any(gap <= _SAME * np.linalg.norm(own) for gap in gaps)


def _changes(video: Video) -> np.ndarray:
    """Blurred frames less their mean, which compression hardly alters."""
    frames = np.array([thumbnail(frame) for frame in sample_frames(video)])
    return frames - frames.mean(0)
