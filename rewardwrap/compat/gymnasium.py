"""Gymnasium's private names, and the workarounds that depend on how its wrappers are written."""

# rl_zoo3 replaces `TimeLimit` with a class that takes no type arguments.
from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from rewardwrap.compat import sb3


def find_spec(id: str) -> EnvSpec:
    """Looks an id up as `gym.make` does, with its `module:` prefix or without its version."""
    return gym.envs.registration._find_spec(id)


def limit_of(wrapper: TimeLimit[Any, Any]) -> int:
    return wrapper._max_episode_steps


def set_limit(wrapper: TimeLimit[Any, Any], steps: int) -> None:
    wrapper._max_episode_steps = steps


def elapsed_steps(wrapper: TimeLimit[Any, Any]) -> int:
    return wrapper._elapsed_steps or 0


def replace_envs(vector: gym.vector.SyncVectorEnv, envs: Sequence[gym.Env[Any, Any]]) -> None:
    """Puts `envs` in an existing vector env, and rebuilds its spaces and buffers for them."""
    makers = [iter(envs).__next__] * len(envs)
    settings = vector.copy, vector.observation_mode, vector.autoreset_mode
    gym.vector.SyncVectorEnv.__init__(vector, makers, *settings)


class AsyncEnvs(gym.vector.AsyncVectorEnv):
    """An `AsyncVectorEnv` that can send its workers a space whose class they cannot import.

    Gymnasium sends the envs with cloudpickle, but their spaces with plain pickle.
    """

    def _check_spaces(self) -> None:
        spaces = self.single_observation_space, self.single_action_space
        self.single_observation_space, self.single_action_space = map(_ByValue, spaces)  # type: ignore[assignment]
        try:
            super()._check_spaces()
        finally:
            self.single_observation_space, self.single_action_space = spaces


class _ByValue:
    def __init__(self, value: Any) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self._value),)


def calling_wrappers() -> Iterator[gym.Wrapper[Any, Any, Any, Any]]:
    """Yields the wrappers on the call stack. A wrapper has no other link to those outside it."""
    frame: Any = sys._getframe(1)
    while frame is not None:
        if isinstance(caller := frame.f_locals.get("self"), gym.Wrapper):
            yield caller
        elif not frame.f_globals.get("__name__", "").endswith("passive_env_checker"):
            return
        frame = frame.f_back


class OuterLimit:
    """A `TimeLimit` outside one of our wrappers, as `gym.make(id, max_episode_steps=)` adds."""

    def __init__(self, wrapper: TimeLimit[Any, Any]) -> None:
        self._wrapper = wrapper

    @classmethod
    def among(cls, callers: Sequence[Any]) -> Self | None:
        """Returns the shortest `TimeLimit` among the results of `calling_wrappers`, if any."""
        limits = [caller for caller in callers if isinstance(caller, TimeLimit)]
        return cls(min(limits, key=limit_of)) if limits else None

    def cuts_after(self, steps: int) -> bool:
        """Whether the limit truncates the next step. It is False if its count is not `steps`."""
        return steps == elapsed_steps(self._wrapper) == limit_of(self._wrapper) - 1


def log_ending(env: gym.Env[Any, Any], info: dict[str, Any]) -> dict[str, Any]:
    """Makes the episode loggers inside `env` log an episode end that came after their step.

    Each logger forgets its last step, and is then given that step again, marked as truncated.
    """
    while isinstance(env, gym.Wrapper):
        if isinstance(env, RecordEpisodeStatistics):
            env.episode_lengths -= 1
            info = _ended(env, 0.0, info)
        elif sb3.is_monitor(env):
            info = _ended(env, sb3.take_back_step(env), info)
        env = env.env
    return info


class _Ending:
    def __init__(self, reward: float, info: dict[str, Any]) -> None:
        self._step = (None, reward, False, True, info)

    def step(self, action: Any) -> Any:
        return self._step


def _ended(logger: Any, reward: float, info: dict[str, Any]) -> dict[str, Any]:
    inner, logger.env = logger.env, _Ending(reward, {k: info[k] for k in info if k != "episode"})
    try:
        return {**logger.step(None)[4], **info}
    finally:
        logger.env = inner


def offscreen_viewer(renderer: Any) -> Any:
    """Returns the offscreen viewer of a `MujocoRenderer`, and creates it if necessary."""
    return renderer._get_viewer("rgb_array")


def remove_offscreen_viewer(renderer: Any) -> Any:
    """Removes and returns the offscreen viewer, or None. The next render creates a new one."""
    return renderer._viewers.pop("rgb_array", None)


@contextlib.contextmanager
def hooked(viewer: Any, before: Callable[[], None], after: Callable[[Any], Any]) -> Iterator[None]:
    """Makes a viewer call `before` once its scene is built, and return `after(frame)`."""
    if "render" in vars(viewer):  # An enclosing block has hooked it.
        yield
        return
    draw, add = viewer.render, viewer._add_marker_to_scene

    def render(*args: Any, **kwargs: Any) -> Any:
        # Adding markers is the viewer's only call between building the scene and drawing it.
        viewer.add_marker()
        return after(draw(*args, **kwargs))

    viewer.render = render
    viewer._add_marker_to_scene = lambda marker: add(marker) if marker else before()
    try:
        yield
    finally:
        del viewer.render, viewer._add_marker_to_scene
