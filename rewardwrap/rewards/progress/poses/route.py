"""Chooses the frames to track, fits the stages, and pays from the simulator's state."""

import functools
import math
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rewardwrap.checks import Size
from rewardwrap.engine.reward import Run, State, Window
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video, name_of, read_frames, spread
from rewardwrap.rewards.goals import Goals
from rewardwrap.rewards.progress.cleaning import read_clean
from rewardwrap.rewards.progress.config import TRACKING
from rewardwrap.rewards.progress.features import with_area
from rewardwrap.rewards.progress.poses.decoding import decode, fixed_cameras
from rewardwrap.rewards.progress.poses.spin import Spin, fit_spin
from rewardwrap.rewards.progress.poses.stages import NoCommonGoal, Parts, Stages, fit
from rewardwrap.simulators.replica import CannotPose

_THUMBNAIL = (32, 32)
_REMEMBERED = 10_000  # Frames of scored videos.


class SelfCheckFailed(CannotPose):
    """The env can be posed, but the poses that were read do not explain the demos."""


class PoseRoute:
    """Has `Stages` or a `Spin` for each goal. It learns nothing from the agent.

    Args:
        num_points: In a pose of the env that the demos were read with.
    """

    def __init__(
        self, goals: Goals[Any], models: dict[str, Stages | Spin], num_points: int
    ) -> None:
        self._goals, self.models, self._num_points = goals, models, num_points
        self._known: dict[int, np.ndarray] = {}  # The poses of frames, by their hash.

    @classmethod
    def from_demos(cls, goals: Goals[list[Video]], cyclic: set[str], view: View, run: Run) -> Self:
        """Raises `CannotPose` if the env or any goal's demos do not allow it.

        Args:
            cyclic: The goals whose demos seem to show a motion that repeats.
        """
        cameras, models = run(functools.partial(fixed_cameras, camera=view.camera)), {}
        for name, videos in goals.by_name.items():
            videos = [videos[i] for i in spread(len(videos), min(len(videos), TRACKING.most_demos))]
            with warnings.catch_warnings(action="ignore"):  # The pixel route has given them.
                cleaned = (read_clean(video, view).frames for video in videos)
                shortened = [(_beginning(frames), _thinned(frames)) for frames in cleaned]
            beginnings, wholes = zip(*shortened, strict=True)
            # From pixels, a motion that is still under way at the end may also seem to repeat.
            model: Stages | Spin | None = None
            if name in cyclic:
                poses, parts = _read(beginnings, cameras, run)
                model = fit_spin(poses, parts)
            if model is None:
                poses, parts = _read(wholes, cameras, run)
                model = _stages(poses, parts)
            models[name] = model
        return cls(goals, models, poses[0].shape[1])

    @classmethod
    def from_state(cls, goals: Goals[Any], states: dict[str, State]) -> Self:
        models: dict[str, Stages | Spin] = {}
        for goal, state in states.items():
            kind = Spin if "axis" in state else Stages
            models[goal] = kind(*(state[field] for field in kind._fields))
        return cls(goals, models, int(state["num_points"]))

    def state(self, weights_only: bool) -> dict[str, State]:
        shared = {"num_points": np.array(self._num_points)}
        return {goal: {**model._asdict(), **shared} for goal, model in self.models.items()}

    def values(self, windows: list[Window], learn: bool) -> list[list[float]]:
        """From 0 to 1, for each step of each window."""
        values = []
        for window in windows:
            poses = np.array([sample.reading for sample in window.samples])
            if poses.shape[1:] != (self._num_points, 3):
                raise ValueError(
                    "This reward read its demos with another MuJoCo model than this env's. Give "
                    'each kind of env a reward of its own, or set route="pixels".'
                )
            if isinstance(model := self._model_of(window), Spin):
                before = window.episode.memory.get("pose", window.episode.first.reading)
                window.episode.memory["pose"], poses = poses[-1], np.r_[before[None], poses]
            values.append(model.values(poses).tolist())
        return values

    def is_success(self, window: Window, learn: bool) -> bool:
        model = self._model_of(window)
        return isinstance(model, Stages) and model.has_arrived(window.samples[-1].reading)

    def read_video(self, video: Video, view: View, run: Run) -> np.ndarray:
        """The pose in each frame, (T, N, 3).

        Tracking must begin at a reset. Recent frames are remembered, so that an episode can be
        scored again backwards or in part, as `evaluate` does. A blank frame keeps the last pose.
        """
        frames = read_frames(video, view)
        shown = np.ptp(frames, axis=(1, 2, 3)) > 0
        frames = frames[np.maximum.accumulate(np.arange(len(frames)) * shown)]
        keys = [hash(frame.tobytes()) for frame in frames]
        if not all(key in self._known for key in keys):
            cameras = run(functools.partial(fixed_cameras, camera=view.camera))
            (poses,) = run(functools.partial(decode, videos=[frames], cameras=cameras)).poses
            if poses is None:
                raise ValueError(
                    f"The poses that were read off {name_of(video, 'the video')} do not look like "
                    "it. It must begin with a reset of this env, show the demos' camera, and move "
                    "little between frames."
                )
            kept = list(self._known.items())[-_REMEMBERED:]
            self._known = dict([*kept, *zip(keys, poses, strict=True)])
        return np.array([self._known[key] for key in keys])

    def _model_of(self, window: Window) -> Stages | Spin:
        return self.models[self._goals.name(window.episode)]


def tracked_view(view: View, size: Size) -> View:
    """With the demos' `size`, unless a camera's part of that is larger than the tracker needs."""
    cameras = len(view.camera) if isinstance(view.camera, tuple) else 1
    side = min(TRACKING.side, math.sqrt(size[0] * size[1] / cameras))
    height, width = with_area((size[0], size[1] // cameras), side)
    return view._replace(size=(height, width * cameras))


def _read(
    videos: Sequence[np.ndarray], cameras: list[int], run: Run
) -> tuple[list[np.ndarray], Parts]:
    """The poses of the videos that pass the self-check."""
    decoded = run(functools.partial(decode, videos=videos, cameras=cameras))
    poses = [demo for demo in decoded.poses if demo is not None]
    if len(poses) < len(videos) / 2:
        raise SelfCheckFailed("the poses that it read do not look like the demos")
    return poses, decoded.parts


def _stages(poses: list[np.ndarray], parts: Parts) -> Stages:
    try:
        return fit(poses, parts)
    except NoCommonGoal as error:
        raise SelfCheckFailed("the demos end in no common place that it can see") from error


def _beginning(frames: np.ndarray) -> np.ndarray:
    """A motion that repeats shows its pace early on, and thinning would lose it."""
    return frames[: TRACKING.most_frames].copy()


def _thinned(frames: np.ndarray) -> np.ndarray:
    """At most `most_frames`, with the first and the last, and about as much change between each."""
    if len(frames) <= TRACKING.most_frames:
        return frames
    small = np.array([resize(frame, _THUMBNAIL) for frame in frames], np.float32)
    steps = np.square(np.diff(small, axis=0)).mean((1, 2, 3)) ** 0.5
    change = np.append(0, np.cumsum(steps + 1e-3))
    return frames[np.unique(change.searchsorted(np.linspace(0, change[-1], TRACKING.most_frames)))]
