"""The default reward: how far along its demos the picture has come."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rewardwrap.checks import choice, finite, whole
from rewardwrap.engine.reward import Reward, State, Window
from rewardwrap.media.images import resize
from rewardwrap.media.videos import Video, Videos, find_videos, iter_frames
from rewardwrap.rewards.goals import Goals
from rewardwrap.rewards.progress.demos import Examples, read_examples
from rewardwrap.rewards.progress.footage import bars, without
from rewardwrap.rewards.progress.learner import Learner
from rewardwrap.rewards.progress.sight import Sight, with_area

ALIVE = 0.05
"""The least that a step pays, so that going on always beats failing."""

_SIDE = 84
# NumPy and SciPy each keep threads that spin after a call, and crowd out the env and the agent.
_LIBRARIES = ThreadpoolController()


class Progress(Reward):
    """Pays each step from 0.05 to 1 for how far along the demos its frame and its motion are.

    It learns from the agent's own frames what only looks like progress.

    Args:
        demo: Videos of the task being done, from its start.
        encoder: A pretrained model of images for the pose, in place of the blurred picture.
        gamma: At least the agent's discount. A success is paid as 1 a step for ever at this rate.
        on_termination: What `terminated` means. "auto" compares the last frames with the demos'.
        goal_key: With a dict of demos, the entry of the reset's options or info that picks one.
        seed: For the choice of which of the agent's frames are kept.
    """

    kind = "progress"
    extras = ("ending",)

    def __init__(
        self,
        demo: Videos | Mapping[Any, Videos],
        encoder: Any = None,
        *,
        gamma: float = 0.99,
        on_termination: str = "auto",
        goal_key: str | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if not 0 <= finite("gamma", gamma) < 1:
            raise ValueError(f"gamma must be from 0 up to but not including 1, got {gamma}.")
        self.gamma, seed = gamma, whole("seed", seed, minimum=0)
        self.on_termination = choice(
            "on_termination", on_termination, ("auto", "success", "failure")
        )
        self._goals = Goals(self, demo, goal_key, find_videos)
        if encoder is None:
            first = next(iter(self._goals.by_name.values()))[0]
            size = self.view.size or with_area(next(iter_frames(first)).shape[:2], _SIDE)
            view, self._sight = self.view._replace(size=size), Sight(size)
        else:
            from rewardwrap import encoders  # It brings in torch, which the default does without.

            self._encoder = encoders.of_images(
                encoder, device=device, precision=precision, batch_size=batch_size
            )
            view = self._encoder.view(self.view)
            self._sight = Sight(view.size or self._encoder.size, self._embed)
        self.declare(view=view, first_frame=True)
        self._learners = {
            name: Learner(self._examples(videos), self._sight.motion, seed)
            for name, videos in self._goals.by_name.items()
        }

    def score(self, windows: list[Window], learn: bool) -> list[float]:
        with _LIBRARIES.limit(limits=1, user_api="blas"):
            return self._values(windows, learn)

    def state(self, weights_only: bool = False) -> State:
        return {
            f"{goal}/{key}": array
            for goal, learner in self._learners.items()
            for key, array in learner.state(weights_only).items()
        }

    def load_state(self, state: State) -> None:
        by_goal: dict[str, State] = {}
        for full_key, array in state.items():
            goal, _, key = full_key.rpartition("/")
            by_goal.setdefault(goal, {})[key] = array
        if by_goal.keys() != self._learners.keys():
            raise ValueError(f"The state has the goals {[*by_goal]}, not {[*self._learners]}.")
        for goal, learner in self._learners.items():
            learner.check(by_goal[goal])
        for goal, learner in self._learners.items():
            learner.load_state(by_goal[goal])

    def _values(self, windows: list[Window], learn: bool) -> list[float]:
        looks = iter(self._sight.look([f for window in windows for f in self._frames(window)]))
        values = []
        for window in windows:
            learner = self._learners[self._goals.name(window.episode)]
            memory = window.episode.memory
            if "look" not in memory:
                memory["look"] = next(looks)
            for _ in window.samples:
                before, memory["look"] = memory["look"], next(looks)
                features = self._sight.features(before, memory["look"])
                values.append(ALIVE + (1 - ALIVE) * learner.model.value(features))
                if learn:
                    learner.see(features)
            if window.terminated and self._is_success(learner, features, learn):
                # With the step's own value, that is 1 / (1 - gamma): no lingering can earn more.
                window.extras["ending"] = 1 / (1 - self.gamma) - values[-1]
                values[-1] += window.extras["ending"]
        return values

    def _examples(self, videos: list[Video]) -> Examples:
        demos = read_examples(videos, self.view, self._sight)
        if not demos.moves.any():
            raise ValueError(
                f"Nothing changes in the demos of {self.name!r}, so they show no progress. For a "
                "goal picture, use {'type': 'similarity', 'image': ...}."
            )
        return demos

    def _frames(self, window: Window) -> list[np.ndarray]:
        """An episode's first window begins with the reset's frame."""
        episode = window.episode
        frames: list[Any] = list(window.frames)
        if not episode.memory:
            frames.insert(0, episode.first.frame)
            # Bars that were cut from the demos may be the env's own.
            barred = self._learners[self._goals.name(episode)].demos.barred.any()
            episode.memory["bars"] = bars(frames[0]) if barred else (0, 0)
        return [resize(without(episode.memory["bars"], f), self.view.size) for f in frames]

    def _is_success(self, learner: Learner, features: np.ndarray, learn: bool) -> bool:
        if self.on_termination == "auto":
            return learner.is_success(features, learn)
        return self.on_termination == "success"

    def _embed(self, frames: np.ndarray) -> np.ndarray:
        return self._encoder.embed(frames[:, None]).cpu().numpy()
