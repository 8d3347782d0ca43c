"""The default reward: how far along its demos the picture has come."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rewardwrap.checks import choice, finite, whole
from rewardwrap.engine.reward import Reward, State, Window
from rewardwrap.media.images import resize
from rewardwrap.media.videos import Video, Videos, find_videos, iter_frames
from rewardwrap.rewards.goals import Goals
from rewardwrap.rewards.progress.cleaning import bars, without
from rewardwrap.rewards.progress.demos import Demos, read_demos
from rewardwrap.rewards.progress.ending import USUAL_GAMMA, standardising_offset, success_value
from rewardwrap.rewards.progress.learner import Learner
from rewardwrap.rewards.progress.sight import Sight, with_area
from rewardwrap.rewards.progress.tone import tone_curves, toned

ALIVE = 0.05
"""The least that a step pays, so that going on always beats failing."""

_SIDE = 84
# NumPy and SciPy each keep threads that spin after a call, and crowd out the env and the agent.
_LIBRARIES = ThreadpoolController()
# The limit is the whole process's, so two threads that set it at once would never restore it.
_LIMITING = threading.Lock()


class Progress(Reward):
    """Pays each step from 0.05 to 1 for how far along the demos its frame and its motion are.

    Frames from the agent's own episodes are negative examples, so a pose that only resembles the
    demo stops being rewarded.

    Args:
        demo: Videos of the task being done, from its start.
        encoder: A pretrained model of images for the pose, in place of the blurred picture.
        gamma: At least the agent's discount. A success is paid as 1 a step for ever at this rate.
            By default it is 0.99, or the agent's if an integration reports a higher one.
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
        gamma: float | None = None,
        on_termination: str = "auto",
        goal_key: str | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if gamma is not None and not 0 <= finite("gamma", gamma) < 1:
            raise ValueError(f"gamma must be from 0 up to but not including 1, got {gamma}.")
        self.gamma = self._given_gamma = gamma
        seed = whole("seed", seed, minimum=0)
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
            name: Learner(self._read(videos), self._sight.motion, seed)
            for name, videos in self._goals.by_name.items()
        }

    @property
    def settings(self) -> dict[str, Any]:
        given = self._given_gamma
        return {**super().settings, "gamma": USUAL_GAMMA if given is None else given}

    def set_discount(self, gamma: float) -> None:
        """Raises what a success pays, if need be, so that an agent with this discount finishes."""
        if not 0 <= finite("gamma", gamma) <= 1:
            raise ValueError(f"The agent's gamma must be from 0 to 1, got {gamma}.")
        # Without a discount there is no sum for ever, and the best return so far is the bound.
        self.gamma = max(self.settings["gamma"], gamma) if gamma < 1 else None

    def score(self, windows: list[Window], learn: bool) -> list[float]:
        with _LIMITING, _LIBRARIES.limit(limits=1, user_api="blas"):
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
        frames = [frame for window in windows for frame in self._frames(window, learn)]
        looks = iter(self._sight.look(frames))
        values = []
        for window in windows:
            learner = self._learners[self._goals.name(window.episode)]
            memory = window.episode.memory
            if "look" not in memory:
                memory["look"], memory["return"] = next(looks), 0.0
            for _ in window.samples:
                before, memory["look"] = memory["look"], next(looks)
                features = self._sight.features(before, memory["look"])
                values.append(ALIVE + (1 - ALIVE) * learner.model.value(features))
                memory["return"] += values[-1]
                if learn:
                    learner.see(features)
            if window.terminated:
                succeeded = self._is_success(learner, features, learn)
                window.extras["ending"] = self._ending(learner, succeeded, values[-1])
                values[-1] += window.extras["ending"]
            elif window.truncated and learn:
                learner.best_return = max(learner.best_return, memory["return"])
        return values

    def _ending(self, learner: Learner, succeeded: bool, value: float) -> float:
        """What a termination adds to the `value` of its own step."""
        added = success_value(self.gamma, learner.best_return) - value if succeeded else 0.0
        if self.schedule.statistics is not None:
            added += standardising_offset(self.schedule.statistics.mean, self.gamma, succeeded)
        return added

    def _read(self, videos: list[Video]) -> Demos:
        demos = read_demos(videos, self.view, self._sight)
        if not demos.moves:
            raise ValueError(
                f"Nothing changes in the demos of {self.name!r}, so they show no progress. For a "
                "goal picture, use {'type': 'similarity', 'image': ...}."
            )
        return demos

    def _frames(self, window: Window, learn: bool) -> list[np.ndarray]:
        """The frames, made to look as the demos do. An episode's first window has the reset's."""
        memory, learner = window.episode.memory, self._learners[self._goals.name(window.episode)]
        frames: list[Any] = list(window.frames)
        if not memory:
            frames.insert(0, window.episode.first.frame)
            # Bars that were cut from the demos may be the env's own.
            memory["bars"] = bars(frames[0]) if learner.demos.barred else (0, 0)
        frames = [resize(without(memory["bars"], frame), self.view.size) for frame in frames]
        if not learn and learner.knows_only_demos:
            if "tone" not in memory:
                memory["tone"] = tone_curves(frames[0], learner.demos.first_frames)
            if memory["tone"] is not None:
                frames = [toned(frame, memory["tone"]) for frame in frames]
        for overlay in learner.demos.overlays:
            frames = [overlay.painted_out(frame) for frame in frames]
        return frames

    def _is_success(self, learner: Learner, features: np.ndarray, learn: bool) -> bool:
        if self.on_termination == "auto":
            return learner.is_success(features, learn)
        return self.on_termination == "success"

    def _embed(self, frames: np.ndarray) -> np.ndarray:
        return self._encoder.embed(frames[:, None]).cpu().numpy()
