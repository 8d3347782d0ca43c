"""Recognises an episode that is one of a reward's own demos, even in another file or format."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewardwrap.demos.matching import sample_frames
from rewardwrap.demos.splitting import thumbnail
from rewardwrap.evaluation.decoded import DecodedEpisode
from rewardwrap.media.videos import Video, count_frames

_SAME = 0.1  # Two videos are the same if their motion differs by less than this fraction.


class OwnDemos:
    """The demos of some rewards. Each is read only once, when an episode of its length comes."""

    def __init__(self, rewards: Sequence[Any]) -> None:
        self._videos: list[Video] = [v for reward in rewards for v in getattr(reward, "demos", ())]
        self._changes = functools.cache(lambda index: _changes(self._videos[index]))

    @functools.cached_property
    def _lengths(self) -> list[int]:
        return list(map(count_frames, self._videos))

    def contains(self, decoded: DecodedEpisode) -> bool:
        alike = [i for i, length in enumerate(self._lengths) if length == decoded.length]
        if not alike:
            return False
        changes = _changes(decoded.source)
        gaps = (np.linalg.norm(changes - self._changes(index)) for index in alike)
        return any(gap <= _SAME * np.linalg.norm(changes) for gap in gaps)


def _changes(video: Video) -> np.ndarray:
    """Returns blurred frames minus their mean, which compression hardly alters."""
    frames = np.array([thumbnail(frame) for frame in sample_frames(video)])
    return frames - frames.mean(0)
