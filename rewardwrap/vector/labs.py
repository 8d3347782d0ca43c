"""Isaac Lab's and mjlab's envs as gymnasium vector envs, with their own interface kept."""

import functools
import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rewardwrap import arrays
from rewardwrap.vector import simulators
from rewardwrap.wrappers.base import Info, VectorEnv, VectorWrapper


class FromLab(VectorEnv):
    """The innermost wrapper. It gives the env gymnasium's spaces, metadata and partial resets."""

    def __init__(self, env: Any) -> None:
        self.env, base = env, env.unwrapped
        if "num_actions" in vars(env) and env is not base:
            raise TypeError(
                f"{type(env).__name__} is a trainer's wrapper, not the simulator. Call rw.wrap on "
                "the simulator first, and give the result to rewardwrap.integrations.rsl_rl or to "
                "that wrapper."
            )
        self.num_envs, self.render_mode = base.num_envs, base.render_mode
        self.single_observation_space = _gymnasium_space(base.single_observation_space)
        self.single_action_space = _gymnasium_space(base.single_action_space)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        resets_itself = getattr(base.cfg, "auto_reset", True)
        self.metadata = {
            **base.metadata,
            "autoreset_mode": AutoresetMode.SAME_STEP if resets_itself else AutoresetMode.DISABLED,
            simulators.OPTIONAL_FINALS: True,
        }

    @functools.cached_property
    def observation_space(self) -> gym.Space[Any]:  # type: ignore[override]
        """The space is made on first use, as its bounds take gigabytes for thousands of cameras."""
        return batch_space(self.single_observation_space, self.num_envs)

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        rows, some = simulators.rows_to_reset(self, options), {}
        if len(rows) < self.num_envs:
            if not {"env_ids", "kwargs"} & inspect.signature(self.env.reset).parameters.keys():
                raise ValueError(
                    f"{type(self.env).__name__}.reset takes no env_ids, so it can only reset all "
                    "envs. Isaac Lab resets those that end by itself."
                )
            some["env_ids"] = self._tensors(rows)
        options = simulators.without_rows(options) or None
        observations, extras = self.env.reset(seed=seed, options=options, **some)
        return observations, _copy_extras(extras)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        observations, rewards, terminated, truncated, extras = self.env.step(self._tensors(actions))
        return observations, rewards, terminated, truncated, _copy_extras(extras)

    def render(self) -> Any:
        return self.env.render()

    def close_extras(self, **kwargs: Any) -> None:
        self.env.close()

    def __repr__(self) -> str:
        return f"{type(self.unwrapped).__name__}(num_envs={self.num_envs})"

    def _tensors(self, tree: Any) -> Any:
        return arrays.like(self.unwrapped.episode_length_buf, tree)


class LabEnv(VectorWrapper):
    """The outermost wrapper. Its reset takes `env_ids`, and other attributes are forwarded."""

    def reset(
        self, *, seed: Any = None, options: Info | None = None, env_ids: Any = None
    ) -> tuple[Any, Info]:
        options = options if env_ids is None else {**(options or {}), "env_idx": env_ids}
        return self.env.reset(seed=seed, options=options)

    @property
    def episode_length_buf(self) -> Any:
        """Trainers assign to it, so that the envs do not all end together."""
        return self._simulator.episode_length_buf

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: Any) -> None:
        self._simulator.episode_length_buf = lengths

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        if name == "get_observations":
            raise AttributeError(
                "The simulator's get_observations() would bypass the wrappers. Use what reset and "
                "step return, or env.unwrapped.get_observations()."
            )
        return getattr(self._simulator, name)

    @property
    def _simulator(self) -> Any:
        return self.unwrapped


def _copy_extras(extras: Info) -> Info:
    """Copies the dict that the simulator reuses, and removes its soon stale final observation."""
    infos = dict(extras)
    extras.pop("final_obs", None)
    return infos


def _gymnasium_space(space: Any) -> gym.Space[Any]:
    """Converts mjlab's own Box and Dict classes to gymnasium's."""
    if isinstance(space, gym.Space):
        return space
    if hasattr(space, "spaces"):
        return gym.spaces.Dict([(key, _gymnasium_space(s)) for key, s in space.spaces.items()])
    low, high = (np.broadcast_to(bound, space.shape) for bound in (space.low, space.high))
    return gym.spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.dtype)
