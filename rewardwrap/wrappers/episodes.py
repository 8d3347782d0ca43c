"""Wrappers that decide how an episode starts and when it ends."""

import sys
import warnings
from typing import Any

import gymnasium as gym

from rewardwrap.checks import check_int
from rewardwrap.compat import dm_control
from rewardwrap.compat.gymnasium import elapsed_steps, log_ending, set_limit
from rewardwrap.simulators.adapters import FromDmEnv, layers
from rewardwrap.wrappers.actions import SeveralSteps
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper


def is_metaworld(env: Any) -> bool:
    """Whether this is one of Meta-World's simulators, or a subclass of one."""
    return any(cls.__module__ == "metaworld.sawyer_xyz_env" for cls in type(env).__mro__)


class EpisodeLength(Wrapper):
    """Truncates episodes after `length` agent steps, in place of the env's own time limit.

    The wrapper removes the limits of gymnasium's `TimeLimit`, dm_control and Meta-World, so it can
    also make an episode longer. It warns if the env still truncates earlier by some other rule.

    Args:
        env: The env to wrap.
        length: The time limit, in agent steps.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.EpisodeLength(gym.make("Pendulum-v1"), 2)
        >>> _ = env.reset(seed=0)
        >>> [env.step([0.0])[3] for _ in range(2)]  # truncated
        [False, True]
    """

    def __init__(self, env: Env, length: int) -> None:
        self._length = check_int("episode_length", length)
        super().__init__(env, length=self._length)
        self._steps = 0
        self._warned = False
        self._timers: list[tuple[Any, int]] | None = None

    def limit_outside(self, inner: int | None) -> int:
        return self._length

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._steps = 0
        self._lift_limits()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        self._steps += 1
        if self._timers is None:  # The env was wrapped in the middle of an episode.
            self._lift_limits()
        if self._steps >= self._length:
            return self._last_step(action)
        step = self.env.step(action)
        if step[3] and not step[2] and not self._warned:
            self._warned = True
            warnings.warn(
                f"episode_length={self._length} cannot lengthen this episode: the env cut it at "
                f"step {self._steps} by a rule in its own code. Raise that limit when making it.",
                stacklevel=2,
            )
        return step

    def _last_step(self, action: Any) -> Step:
        """Takes the last step in such a way that inner wrappers, such as a monitor, see the end."""
        for timer, inner_steps in self._timers or ():
            if elapsed_steps(timer) == inner_steps * (self._steps - 1):
                set_limit(timer, inner_steps * self._steps)
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not (terminated or truncated):
            info = log_ending(self.env, info)
        return observation, reward, terminated, True, info

    def _lift_limits(self) -> None:
        """Removes inner limits, and records each `TimeLimit` with its steps per agent step."""
        self._timers, inner_steps = [], 1
        for layer in layers(self.env):
            if isinstance(layer, gym.wrappers.TimeLimit):
                set_limit(layer, sys.maxsize)
                self._timers.append((layer, inner_steps))
            elif isinstance(layer, SeveralSteps):
                inner_steps *= layer.inner_steps
            elif isinstance(layer, EpisodeLength):
                layer._length = sys.maxsize
            elif isinstance(layer, FromDmEnv):
                dm_control.lift_time_limit(layers(layer.env))
            elif is_metaworld(layer):
                layer.max_path_length = sys.maxsize


class FirstSeed(Wrapper):
    """Seeds the first reset, for trainers that pass no seed.

    Args:
        env: The env to wrap.
        seed: The seed to use if the first reset is given none.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> first, _ = rw.FirstSeed(gym.make("Pendulum-v1"), 7).reset()
        >>> first.tolist() == gym.make("Pendulum-v1").reset(seed=7)[0].tolist()
        True
    """

    def __init__(self, env: Env, seed: int) -> None:
        self._seed: int | None = check_int("seed", seed, minimum=0)
        super().__init__(env, seed=self._seed)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        seed, self._seed = self._seed if seed is None else seed, None
        return self.env.reset(seed=seed, options=options)


class MetaWorldSeed(Wrapper):
    """Makes Meta-World use `reset(seed=)`, and not NumPy's global generator."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        vars(self.unwrapped)["seeded_rand_vec"] = True
        # Meta-World's wrappers sample the task before the env resets, so it is seeded first.
        gym.Env.reset(self.unwrapped, seed=seed)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        step = self.env.step(action)
        if vars(self.unwrapped).get("max_path_length") == sys.maxsize:
            # Meta-World's ids record episode statistics. An outer recorder would raise on that key.
            step[4].pop("episode", None)
        return step
