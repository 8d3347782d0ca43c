"""Wrappers that decide how an episode starts and when it ends."""

import dataclasses
import sys
import warnings
from typing import Any

import gymnasium as gym

from rewardwrap.checks import whole
from rewardwrap.simulators.adapters import FromDmEnv, layers
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper


def is_metaworld(env: Any) -> bool:
    """Whether this is one of Meta-World's simulators, or a subclass of one."""
    return any(cls.__module__ == "metaworld.sawyer_xyz_env" for cls in type(env).__mro__)


class EpisodeLength(Wrapper):
    """Truncates episodes after `length` agent steps, in place of the env's own time limit.

    It lifts the limits of gymnasium's `TimeLimit`, dm_control and Meta-World, so it can lengthen
    an episode too. If the env truncates earlier by some other rule, a warning says so.
    """

    def __init__(self, env: Env, length: int) -> None:
        self.length = whole("episode_length", length)
        super().__init__(env, length=self.length)
        self._steps = 0
        self._warned = False
        for layer in layers(env):
            if isinstance(layer, gym.wrappers.TimeLimit):
                layer._max_episode_steps = sys.maxsize
            elif isinstance(layer, EpisodeLength):
                layer.length = sys.maxsize
            elif isinstance(layer, FromDmEnv):
                layer.lift_time_limit()
            elif is_metaworld(layer):
                layer.max_path_length = sys.maxsize

    @property
    def spec(self) -> Any:  # type: ignore[override]
        spec = super().spec
        return spec and dataclasses.replace(spec, max_episode_steps=self.length)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if self._steps >= self.length:
            truncated = True
        elif truncated and not terminated and not self._warned:
            self._warned = True
            warnings.warn(
                f"episode_length={self.length} cannot lengthen this episode: the env cut it at "
                f"step {self._steps} by a rule in its own code. Raise that limit when making it.",
                stacklevel=2,
            )
        return observation, float(reward), terminated, truncated, info


class FirstSeed(Wrapper):
    """Gives `seed` to the first reset, for trainers that pass none."""

    def __init__(self, env: Env, seed: int) -> None:
        self._seed: int | None = whole("seed", seed, minimum=0)
        super().__init__(env, seed=self._seed)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        seed, self._seed = self._seed if seed is None else seed, None
        return self.env.reset(seed=seed, options=options)


class MetaWorldSeed(Wrapper):
    """Makes Meta-World heed `reset(seed=)`, and keeps it off NumPy's global generator."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        vars(env.unwrapped)["seeded_rand_vec"] = True

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        gym.Env.reset(self.unwrapped, seed=seed)  # Its own wrappers draw the task before it resets.
        return self.env.reset(seed=seed, options=options)
