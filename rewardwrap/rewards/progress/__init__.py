"""The default reward, which estimates how far along its demos an episode has come."""

import functools
import operator
import sys
import warnings
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from rewardwrap.checks import check_choice, check_finite, check_int
from rewardwrap.demos import find_demos
from rewardwrap.engine.reward import Reward, RewardOptions, Run, State, Window
from rewardwrap.media.images import View
from rewardwrap.media.videos import Video, Videos, iter_frames
from rewardwrap.rewards.goals import Goals
from rewardwrap.rewards.progress.config import PIXELS
from rewardwrap.rewards.progress.ending import USUAL_GAMMA, standardising_offset, success_value
from rewardwrap.rewards.progress.features import with_area
from rewardwrap.rewards.progress.pixels import PixelRoute
from rewardwrap.rewards.progress.poses.decoding import read_pose
from rewardwrap.rewards.progress.poses.route import PoseRoute, SelfCheckFailed, tracked_view
from rewardwrap.simulators.replica import CannotPose, NotMuJoCo

ALIVE = 0.05
"""The alive bonus: the least that a step pays, so that continuing always beats failing."""


class Progress(Reward):
    """Pays each step from 0.05 to 1 for how far along the demos the episode has come.

    The reward takes one of two routes. If MuJoCo simulates an arm with objects, or a goal that
    moves, it estimates poses from the demos with a copy of the simulator, and then pays from the
    simulator's state. Otherwise it compares pixels, with frames from the agent's own episodes as
    negative examples.

    Args:
        demo: Videos that show the task from its start, through the env's camera.
        encoder: A pretrained image model, in place of the blurred frame. It implies the pixel
            route.
        route: "auto", "pixels" or "poses". "pixels" never reads the simulator. "poses" raises an
            error if the poses cannot be estimated.
        gamma: At least the agent's discount. A successful termination pays 1 / (1 - gamma), the
            value of 1 per step for ever. By default it is 0.99, or the agent's discount if a
            trainer integration reports a higher one.
        on_termination: What `terminated` means in this env: "success", "failure", or "auto", which
            compares the last frames with the demos'.
        goal_key: With a dict of demos, the entry of the reset's options or info that picks one.
        seed: The seed for sampling the agent's frames as negatives.
        device: The encoder's device. "auto" is CUDA if it is available.
        precision: The encoder's precision: "fp32", "bf16", "fp16" or "auto".
        batch_size: The most frames in one forward pass of the encoder.
        **options: The options of `Reward`.

    Raises:
        ValueError: If a demo has only one frame, or nothing moves in the demos. At the first reset,
            if a demo clearly shows another camera or scene than the env.

    Example:
        >>> import rewardwrap as rw
        >>> demo = "docs/examples/pendulum.mp4"
        >>> values = rw.score(rw.rewards.Progress(demo), demo)
        >>> bool(values[0] < 0.5 < values[-1])  # The pendulum starts low, and ends upright.
        True
    """

    kind = "progress"
    extras = ("ending",)

    def __init__(
        self,
        demo: Videos | Mapping[Any, Videos],
        encoder: Any = None,
        *,
        route: str = "auto",
        gamma: float | None = None,
        on_termination: str = "auto",
        goal_key: str | None = None,
        seed: int = 0,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 16,
        **options: Unpack[RewardOptions],
    ) -> None:
        super().__init__(**options)
        if gamma is not None and not 0 <= check_finite("gamma", gamma) < 1:
            raise ValueError(f"gamma must be from 0 up to but not including 1, got {gamma}.")
        self.gamma = self._given_gamma = gamma
        self._seed = check_int("seed", seed, minimum=0)
        self.on_termination = check_choice(
            "on_termination", on_termination, ("auto", "success", "failure")
        )
        self._goals: Goals[list[Video]] = Goals(self, demo, goal_key, list, find=find_demos)
        self._wanted = self._wanted_route(route, encoder)
        self._encoder: Any = None
        view, filmed = super().view, next(iter_frames(self.demos[0])).shape[:2]
        self._pose_view = tracked_view(view, view.size or filmed)
        if encoder is None:
            size = view.size or with_area(filmed, PIXELS.side)
            self._pixel_view = view._replace(size=size, quality=view.quality or "draft")
        else:
            from rewardwrap import encoders  # This imports torch, which the default does not need.

            self._encoder = encoders.of_images(
                encoder, device=device, precision=precision, batch_size=batch_size
            )
            self._pixel_view = self._encoder.view(view)
        self.pixels = self._pixel_route()
        self._use_route(self.pixels)
        # The highest return of a truncated episode, for each goal.
        self.best_returns = dict.fromkeys(self._goals.by_name, 0.0)
        self._is_loaded = False
        self._run: Run | None = None

    @property
    def route(self) -> str:
        """The route in use: "pixels", or "poses" once the first reset has chosen that."""
        return "pixels" if self._route is self.pixels else "poses"

    @property
    def view(self) -> View:
        return self._pixel_view if self._route is self.pixels else self._pose_view

    @property
    def demos(self) -> list[Video]:
        return self._goals.videos

    @property
    def settings(self) -> dict[str, Any]:
        given = self._given_gamma
        route = "poses" if self._wanted == "poses" else self.route
        return {
            **super().settings,
            "route": route,
            "gamma": USUAL_GAMMA if given is None else given,
        }

    def set_discount(self, gamma: float) -> None:
        """Raises the success bonus if necessary, so that an agent with this discount finishes."""
        if not 0 <= check_finite("gamma", gamma) <= 1:
            raise ValueError(f"The agent's gamma must be from 0 to 1, got {gamma}.")
        # At gamma = 1 the infinite sum diverges, so the best return so far is used as the bound.
        self.gamma = max(self.settings["gamma"], gamma) if gamma < 1 else None

    def keep_to_pixels(self) -> None:
        """Restricts the reward to the pixel route, as `route="pixels"` does."""
        if "poses" in (self._wanted, self.route):
            raise ValueError(f"Reward {self.name!r} pays from poses, and so needs no frames.")
        self._wanted = "pixels"

    def draw_at(self, quality: str | None) -> None:
        self._pixel_view = self._pixel_view._replace(quality=quality)
        super().draw_at(quality)

    def setup(self, run: Run) -> None:
        self._run = run
        if self._is_loaded:
            return
        given = dict(self._goals.by_name)
        self._goals.match(self, run, strict=self._encoder is None)
        if any(map(operator.is_not, given.values(), self._goals.by_name.values())):
            self.pixels = self._pixel_route()
            self._use_route(self.pixels)
        if self._wanted != "pixels":
            self._try_poses(run)

    def read_video(self, video: Video) -> np.ndarray:
        """Estimates the pose route's sensor reading for each frame of a video."""
        if self._run is None or not isinstance(self._route, PoseRoute):
            raise ValueError(
                f"Reward {self.name!r} pays from poses, and needs its simulator to read them off a "
                "video. Pass an env that has been reset with this reward, and is still open."
            )
        return self._route.read_video(video, self.view, self._run)

    def score(self, windows: list[Window], learn: bool) -> list[float]:
        if self._wanted == "poses" != self.route:
            raise ValueError(
                f"Reward {self.name!r} is to pay from poses, which takes a MuJoCo env. To score a "
                "video, pass an env that has been reset with this reward."
            )
        paid: list[float] = []
        for window, values in zip(windows, self._route.values(windows, learn), strict=True):
            goal, memory = self._goals.name(window.episode), window.episode.memory
            values = [ALIVE + (1 - ALIVE) * value for value in values]
            memory["return"] = sum(values, memory.get("return", 0.0))
            if window.terminated:
                succeeded = self._is_success(window, learn)
                window.extras["ending"] = self.ending(goal, succeeded, values[-1])
                values[-1] += window.extras["ending"]
            elif window.truncated and learn:
                self.best_returns[goal] = max(self.best_returns[goal], memory["return"])
            paid += values
        return paid

    def state(self, weights_only: bool = False) -> State:
        return {
            f"{goal}/{key}": array
            for goal, state in self._route.state(weights_only).items()
            for key, array in {**state, "best_return": np.array(self.best_returns[goal])}.items()
        }

    def load_state(self, state: State) -> None:
        """Loads a state, and takes the route that it was saved with, so that it pays the same."""
        by_goal: dict[str, State] = {}
        for full_key, array in state.items():
            goal, _, key = full_key.rpartition("/")
            by_goal.setdefault(goal, {})[key] = array
        if by_goal.keys() != self.best_returns.keys():
            raise ValueError(f"The state has the goals {[*by_goal]}, not {[*self.best_returns]}.")
        route = "poses" if "num_points" in next(iter(by_goal.values())) else "pixels"
        if self._wanted not in ("auto", route):
            raise ValueError(f"The state pays from {route}, but this reward from {self._wanted}.")
        if route == "pixels":
            self.pixels.load_state(by_goal)
        self._use_route(
            self.pixels if route == "pixels" else PoseRoute.from_state(self._goals, by_goal)
        )
        self.best_returns.update(
            {g: float(saved.get("best_return", 0)) for g, saved in by_goal.items()}
        )
        self._is_loaded = True

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_run": None}

    def _wanted_route(self, route: str, encoder: Any) -> str:
        """Returns the route that was requested, or that the other arguments imply."""
        check_choice("route", route, ("auto", "pixels", "poses"))
        if encoder is not None and route == "poses":
            raise ValueError('An encoder is for pixels, so leave it out with route="poses".')
        if route == "auto" and (statistics := self.schedule.statistics) and statistics.settings:
            return str(statistics.settings.get("route", "pixels"))
        return route if encoder is None else "pixels"

    def _pixel_route(self) -> PixelRoute:
        view, embed = self._pixel_view, None
        if self._encoder is not None:
            embed = functools.partial(_embedded, self._encoder)
        return PixelRoute(self._goals, view, view.size or self._encoder.size, embed, self._seed)

    def _try_poses(self, run: Run) -> None:
        """Takes the pose route if possible. In a MuJoCo env, prints which route was taken."""
        learners = self.pixels.learners.items()
        cyclic = {goal for goal, each in learners if each.demos.examples.are_cyclic}
        try:
            self._use_route(PoseRoute.from_demos(self._goals, cyclic, self._pose_view, run))
        except CannotPose as reason:
            if self._wanted == "poses":
                raise ValueError(f"Reward {self.name!r} cannot pay from poses: {reason}.") from None
            message = f"Reward {self.name!r} pays from pixels, because {reason}."
            if isinstance(reason, SelfCheckFailed):
                warnings.warn(f"{message} Pixels teach an arm little.", stacklevel=2)
            elif not isinstance(reason, NotMuJoCo):
                print(message, file=sys.stderr)
        else:
            message = "read poses off its demos, and pays from the simulator's state"
            print(f'Reward {self.name!r} {message}. route="pixels" prevents that.', file=sys.stderr)

    def _use_route(self, route: PixelRoute | PoseRoute) -> None:
        self._route = route
        if isinstance(route, PoseRoute):
            self.declare(view=None, first_frame=False, sensor=read_pose)
        elif self.needs.sensor is not None or not self.needs.first_frame:
            self.declare(view=self._pixel_view, first_frame=True, sensor=None)

    def _is_success(self, window: Window, learn: bool) -> bool:
        if self.on_termination == "auto":
            return self._route.is_success(window, learn)
        return self.on_termination == "success"

    def ending(self, goal: str, succeeded: bool, value: float) -> float:
        """Returns the amount that a termination adds to the `value` of its step."""
        added = success_value(self.gamma, self.best_returns[goal]) - value if succeeded else 0.0
        if (statistics := self.schedule.statistics) is not None:
            added += standardising_offset(statistics.mean, self.gamma, succeeded)
        return added


def _embedded(encoder: Any, frames: np.ndarray) -> np.ndarray:
    return encoder.embed(frames[:, None]).cpu().numpy()
