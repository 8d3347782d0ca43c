"""Captures from one env exactly the inputs that its rewards declared. Nothing else is rendered."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from rewardwrap import arrays
from rewardwrap.compat.gymnasium import log_ending
from rewardwrap.engine.needs import ALWAYS, Needs, is_state
from rewardwrap.engine.resets import ResetOptions
from rewardwrap.engine.sources import Fields, Samples
from rewardwrap.media.images import View
from rewardwrap.simulators.adapters import layers, reset_needed
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper
from rewardwrap.wrappers.frames import Frames, frames_of

CAPTURE = "rewardwrap/capture"
"""The info key that carries a `StepCapture` to the vector env's wrapper, which removes it."""

ROW = np.zeros(1, int)
"""The rows of a batch of one."""

_PASSED = (np.zeros(1, int), np.ones(1, int))
SUCCESS_KEYS = ("is_success", "success")
NOT_FROM_GOALS = "it comes from frames, not from two goals"


@dataclass(slots=True)
class StepCapture:
    """All that was captured from one env at one reset or step.

    Attributes:
        samples: By reward name, as a batch of one.
        terminated, truncated: The end flags. They replace the env's, as a probe can end an episode.
        reset_info, seed: At a reset, the requested keys that it gave, and its seed.
    """

    is_reset: bool
    samples: dict[str, Samples]
    terminated: bool = False
    truncated: bool = False
    success: Any = None
    reset_info: Info | None = None
    seed: int | None = None

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # SB3 deep-copies infos on every step.


class StepRecorder:
    """Resets and steps one env, and captures what the active rewards need.

    Args:
        needs: The needs of all the rewards, active or not.
        row, num_envs: The env's index in a vector env, and the size of that.
        frames: An object that renders the frames in place of the env's `Frames`.

    Attributes:
        env: The given env, wrapped in `Frames` if that was needed and missing.
    """

    def __init__(
        self, env: Env, needs: dict[str, Needs], row: int = 0, num_envs: int = 0, frames: Any = None
    ) -> None:
        views = [each.view for each in needs.values() if each.view is not None]
        self.env = Frames(env) if views and not (frames or frames_of(env)) else env
        self._frames: Any = frames or frames_of(self.env)
        self._views: set[View] = set()
        self._reserve(views)
        changers = [layer for layer in layers(env) if getattr(layer, "changes_observation", False)]
        self._innermost_changer = changers[-1] if changers else None
        if any(each.on_request for each in needs.values()):
            refuse_stateless(needs, (changers[-1].env if changers else env).observation_space)
        self._row = row
        self._keys = [key for each in needs.values() for key in each.reset_info]
        self._has_probe = any(each.probe for each in needs.values())
        self._active: dict[str, Needs] = {}
        self._keeps_action = False
        self._requested: dict[str, int] = {}
        self._options = ResetOptions(needs.values(), num_envs)
        self._start_info: Info = {}
        self._observation: Any = None
        self.steps, self.running = 0, False

    def configure(self, needs: dict[str, Needs], joining: Collection[str]) -> StepCapture:
        self._reserve([each.view for each in needs.values() if each.view is not None])
        self._active, self._keeps_action = needs, any(each.actions for each in needs.values())
        names = [name for name in needs if name in joining and self.running]
        return StepCapture(True, {name: self._first(needs[name]) for name in names})

    def request_frames(self, masks: dict[str, np.ndarray]) -> None:
        self._requested |= {name: int(mask[self._row]) for name, mask in masks.items()}

    def reset(self, seed: int | None, options: Info | None) -> tuple[Any, Info, StepCapture]:
        self._observation, info = self.env.reset(seed=seed, options=options)
        self.steps, self.running, self._requested = 0, True, {}
        if self._has_probe:
            self._start_info = copy.deepcopy(self._options.with_info(self._row, info, options))
        samples = {name: self._first(needs) for name, needs in self._active.items()}
        capture = StepCapture(True, samples, reset_info=self._reset_info(info, options), seed=seed)
        return self._observation, info, capture

    def step(self, action: Any, is_cut: bool = False) -> tuple[Any, Any, Info, StepCapture]:
        """Returns the observation, the reward, the info and the capture, which has the end flags.

        Args:
            is_cut: Whether a time limit further out is about to truncate the episode.
        """
        if not self.running:
            raise reset_needed()
        actions = arrays.batch_of_one(action) if self._keeps_action else None  # Envs may edit it.
        self._observation, reward, terminated, truncated, info = self.env.step(action)
        if self._keeps_action and "executed_action" in info:
            actions = arrays.batch_of_one(info["executed_action"])
        self.steps += 1
        passed = self._probe(info) if self._has_probe else ()
        if passed and any(self._active[name].probe_ends for name in passed):
            if not (terminated or truncated):
                info = log_ending(self.env, info)
            terminated = True
        truncated = truncated or is_cut
        self.running = not (terminated or truncated)
        samples = {}
        for name, needs in self._active.items():
            if needs.frames is None or needs.is_sampled(self.steps) or not self.running:
                is_drawn = not needs.on_request or self._is_requested(name, terminated)
                fields = self._fields(needs, needs.view if is_drawn else None)
                samples[name] = ROW, fields
                if needs.actions:
                    fields["actions"] = actions
                if needs.probe:
                    fields["passed"] = _PASSED[name in passed]
                if needs.info:
                    fields["info"] = {key: _entry(name, key, info) for key in needs.info}
        if self._requested:
            self._requested = {}
        success = info.get(SUCCESS_KEYS[0], info.get(SUCCESS_KEYS[1]))
        capture = StepCapture(False, samples, bool(terminated), bool(truncated), success)
        return self._observation, reward, info, capture

    def _is_requested(self, name: str, terminated: bool) -> bool:
        return self._requested.get(name, 0) + bool(terminated) >= ALWAYS

    def _reserve(self, views: list[View]) -> None:
        for view in set(views) - self._views:
            self._frames.reserve(view)
            self._views.add(view)

    def _probe(self, info: Info) -> list[str]:
        pairs = self._active.items()
        return [
            name for name, needs in pairs if needs.probe and needs.probe(self._start_info, info)
        ]

    def _first(self, needs: Needs) -> Samples:
        return ROW, self._fields(needs, needs.first_view)

    def _fields(self, needs: Needs, view: View | None) -> Fields:
        fields = {} if view is None else {"frames": self._frames.frame(view)[None]}
        if needs.on_request:
            fields["has_frame"] = np.array([view is not None])
        if needs.observation:
            fields["observations"] = arrays.batch_of_one(self._own_observation())
        if needs.sensor is not None:
            fields["readings"] = arrays.batch_of_one(needs.sensor(self.env))
        return fields

    def _own_observation(self) -> Any:
        changer = self._innermost_changer
        return self._observation if changer is None else changer.inner_observation

    def _reset_info(self, info: Info, options: Info | None) -> Info:
        found: Info = {}
        for source in (self._own_observation(), info, self._options.of(self._row, options)):
            if isinstance(source, Mapping):
                found |= {key: source[key] for key in self._keys if key in source}
        return copy.deepcopy(found)


class CaptureToInfo(Wrapper):
    """Adds each reset's and step's capture to its info, before any autoreset can hide it.

    A vector env calls its other methods by name, in every env. Arguments that may hold a lambda
    come in gymnasium's `CloudpickleWrapper`.
    """

    def __init__(self, env: Env, needs: dict[str, Needs], row: int, num_envs: int) -> None:
        self._recorder = StepRecorder(env, needs, row, num_envs)
        super().__init__(self._recorder.env, needs=needs, row=row, num_envs=num_envs)
        self._is_first = row == 0
        self._reset_info: Info = {}

    def configure_capture(self, needs: Any, joining: Collection[str]) -> StepCapture:
        return self._recorder.configure(needs.fn, joining)

    def request_frames(self, masks: dict[str, np.ndarray]) -> None:
        self._recorder.request_frames(masks)

    def run_on_first_env(self, function: Any) -> tuple[Any, Exception | None]:
        """Returns the result or the error, since a worker that raises an error is shut down."""
        try:
            return function.fn(self.env) if self._is_first else None, None
        except Exception as error:
            return None, error

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info, capture = self._recorder.reset(seed, options)
        self._reset_info = {**info, CAPTURE: capture}
        return observation, self._reset_info

    def step(self, action: Any) -> Step:
        self._reset_info.pop(CAPTURE, None)  # SB3's workers send it again with every step.
        observation, reward, info, capture = self._recorder.step(action)
        info = {**info, CAPTURE: capture}
        return observation, reward, capture.terminated, capture.truncated, info


def refuse_stateless(needs: dict[str, Needs], space: spaces.Space[Any]) -> None:
    for name, each in needs.items():
        if each.on_request and each.observation and not _has_state(space):
            raise ValueError(
                f"Reward {name!r} is distilled into the env's state, but the observation has no "
                f"numbers besides pictures: {space}. Make the env with state observations, and "
                "give the policy its pictures with pixels=."
            )


def _has_state(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return any(map(_has_state, space.values() if isinstance(space, Mapping) else space))
    return space.shape is not None and is_state(space.shape, space.dtype)


def missing_entry(name: str, key: str, info: Collection[str]) -> KeyError:
    return KeyError(f"Reward {name!r} needs {key!r} in the step's info, which has {list(info)}.")


def _entry(name: str, key: str, info: Info) -> np.ndarray:
    if key not in info:
        raise missing_entry(name, key, info)
    return arrays.objects([copy.deepcopy(info[key])])
