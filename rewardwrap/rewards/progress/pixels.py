"""The pixel route: compares each frame, and its motion, with the demos' frames."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rewardwrap.checks import Size
from rewardwrap.engine.reward import State
from rewardwrap.engine.windows import Episode, Sample, Window
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video
from rewardwrap.rewards.goals import Goals
from rewardwrap.rewards.progress.cleaning import bars, without_bars
from rewardwrap.rewards.progress.demos import read_demos
from rewardwrap.rewards.progress.features import Embedding, FeatureExtractor
from rewardwrap.rewards.progress.learner import Learner
from rewardwrap.rewards.progress.tone import tone_curves, toned

# NumPy and SciPy each keep threads that spin after a call, and crowd out the env and the agent.
_LIBRARIES = ThreadpoolController()
# The thread limit is process-wide, so two threads that set it at once would never restore it.
_LIMITING = threading.Lock()


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    with _LIMITING, _LIBRARIES.limit(user_api="blas", limits=1):
        yield


class PixelRoute:
    """Computes values from pixels, with a `Learner` for each goal.

    Args:
        size: The size of the frames, which an encoder's `view` may leave unset.
        embed: A pretrained image model, as for `FeatureExtractor`.
    """

    def __init__(
        self,
        goals: Goals[list[Video]],
        view: View,
        size: Size,
        embed: Callable[[np.ndarray], np.ndarray] | None,
        seed: int,
    ) -> None:
        self._goals, self._size, self._extractor = goals, view.size, FeatureExtractor(size, embed)
        self.learners: dict[str, Learner] = {}
        for name, videos in goals.by_name.items():
            if not (demos := read_demos(videos, view, self._extractor)).moves:
                raise ValueError(
                    "Nothing changes in the demos, so they show no progress. For a goal picture, "
                    "use {'type': 'similarity', 'image': ...}."
                )
            self.learners[name] = Learner(demos, self._extractor.motion, seed)

    def values(self, windows: list[Window], learn: bool) -> list[list[float]]:
        """Returns a value from 0 to 1 for each step of each window."""
        with _one_blas_thread():
            frames = [frame for window in windows for frame in self._frames(window, learn)]
            embeddings = iter(self._extractor.embed(frames))
            return [self._values(window, embeddings, learn) for window in windows]

    def features_of(self, pairs: np.ndarray) -> np.ndarray:
        """Returns the features of single steps, from (previous, current) frames (B, 2, H, W, 3).

        This method, `values_of` and `see` are for distilling a reward with a single goal.
        """
        windows = [Window(Episode(Sample(0, before), 0), [Sample(1, now)]) for before, now in pairs]
        with _one_blas_thread():
            frames = [frame for window in windows for frame in self._frames(window, learn=True)]
            embeddings = self._extractor.embed(frames)
            steps = zip(embeddings[::2], embeddings[1::2], strict=True)
            return np.array([self.learners[""].features(self._extractor, *step) for step in steps])

    def values_of(self, features: np.ndarray) -> np.ndarray:
        with _one_blas_thread():
            return self.learners[""].values(features)

    def see(self, features: np.ndarray) -> None:
        with _one_blas_thread():
            self.learners[""].see(features)

    def is_success(self, window: Window, learn: bool) -> bool:
        """Whether a window ends as the demos do. `values` must have been called for it."""
        return self._learner_of(window).is_success(window.episode.memory["features"], learn)

    def state(self, weights_only: bool) -> dict[str, State]:
        return {goal: learner.state(weights_only) for goal, learner in self.learners.items()}

    def load_state(self, states: dict[str, State]) -> None:
        for goal, learner in self.learners.items():
            learner.check(states[goal])
        for goal, learner in self.learners.items():
            learner.load_state(states[goal])

    def _learner_of(self, window: Window) -> Learner:
        return self.learners[self._goals.name(window.episode)]

    def _values(self, window: Window, embeddings: Iterator[Embedding], learn: bool) -> list[float]:
        learner, memory, values = self._learner_of(window), window.episode.memory, []
        if "embedding" not in memory:
            memory["embedding"] = next(embeddings)
        for _ in window.samples:
            before, memory["embedding"] = memory["embedding"], next(embeddings)
            memory["features"] = learner.features(self._extractor, before, memory["embedding"])
            values.append(float(learner.values(memory["features"])))
            if learn:
                learner.see(memory["features"])
        return values

    def _frames(self, window: Window, learn: bool) -> list[np.ndarray]:
        """Returns the frames, cleaned as the demos were. A first window has the reset frame too."""
        memory, learner = window.episode.memory, self._learner_of(window)
        frames: list[Any] = list(window.frames)
        if not memory:
            frames.insert(0, window.episode.first.frame)
            # Bars that were cut from the demos may be the env's own.
            memory["bars"] = bars(frames[0]) if learner.demos.barred else (0, 0)
        frames = [resize(without_bars(memory["bars"], frame), self._size) for frame in frames]
        if not learn and learner.knows_only_demos:
            if "tone" not in memory:
                memory["tone"] = tone_curves(frames[0], learner.demos.first_frames)
            if memory["tone"] is not None:
                frames = [toned(frame, memory["tone"]) for frame in frames]
        for overlay in learner.demos.overlays:
            frames = [overlay.painted_out(frame) for frame in frames]
        return frames
