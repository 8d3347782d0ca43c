"""The demos of one task, and the similarity of any frame to each demo frame."""

import functools
import itertools

import numpy as np
from torch import Tensor

from rewardwrap.encoders import Encoder
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video, iter_frames, read_video
from rewardwrap.rewards.scores import compare

MAX_FRAMES = 4096


class Demos:
    """Reads the videos at once, and embeds them on first use.

    Args:
        stride: Keeps one frame in this many, and the last frame.
        limit: In place of `stride`, keeps this many evenly spaced frames of each demo.
    """

    def __init__(
        self,
        videos: list[Video],
        encoder: Encoder,
        view: View,
        score: str,
        stride: int,
        limit: int | None,
    ) -> None:
        self._encoder, self._score = encoder, score
        self._frames = [
            read_video(video, view, limit) if limit else _strided(video, view, stride)
            for video in videos
        ]
        ends = np.cumsum([0, *map(len, self._frames)])
        self._columns = [slice(start, end) for start, end in itertools.pairwise(ends)]

    def scores(self, seen: Tensor) -> Tensor:
        """Scores embeddings (T, D) against the concatenated frames of all demos."""
        return compare(self._score, seen, *self._embedded)

    def split(self, scores: np.ndarray) -> list[np.ndarray]:
        """Splits the result of `scores` into one table (T, M) for each demo."""
        table = scores.astype(float)
        return [table[:, columns] for columns in self._columns]

    @functools.cached_property
    def score_of_standing_still(self) -> float:
        """The mean score of a demo's first frame against the rest of that demo."""
        firsts = self._embedded[0][[columns.start for columns in self._columns]]
        tables = self.split(self.scores(firsts).cpu().numpy())
        return float(np.mean([steps_of(table)[i].mean() for i, table in enumerate(tables)]))

    @functools.cached_property
    def _embedded(self) -> tuple[Tensor, Tensor]:
        vectors = self._encoder.embed(np.concatenate(self._frames)[:, None])
        self._frames = []
        return vectors, vectors.norm(dim=-1)


def steps_of(table: np.ndarray) -> np.ndarray:
    """Drops the column of the demo's reset frame, unless it is the only column."""
    return table[:, 1:] if table.shape[1] > 1 else table


def _strided(video: Video, view: View, stride: int) -> np.ndarray:
    frames = []
    pairs = itertools.pairwise(itertools.chain(iter_frames(video), [None]))
    for index, (frame, following) in enumerate(pairs):
        if frame is not None and (index % stride == 0 or following is None):
            frames.append(resize(frame, view.size, view.crop))
        if len(frames) > MAX_FRAMES:
            raise ValueError(f"A demo may have {MAX_FRAMES} frames. Set stride= or demo_frames=.")
    return np.stack(frames)
