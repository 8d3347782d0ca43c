"""Adapters from and to dm_env, so that every wrapper can be written for gymnasium."""

from collections.abc import Iterator
from typing import Any

import dm_env
import gymnasium as gym
import numpy as np
from dm_env import specs

from rewardwrap.compat import dm_control
from rewardwrap.simulators.renderers import ControlRenderer
from rewardwrap.simulators.specs import fit_space, fit_spec, to_space, to_spec

Info = dict[str, Any]
Step = tuple[Any, Any, bool, bool, Info]


def layers(env: Any) -> Iterator[Any]:
    """Yields `env` and everything it wraps, outermost first, whichever library wrapped it."""
    while env is not None:
        yield env
        own = getattr(env, "__dict__", {})
        inner = (own.get(name) for name in ("env", "venv", "_env", "_environment"))
        env = next((found for found in inner if hasattr(found, "step")), None)


def reset_needed() -> Exception:
    return gym.error.ResetNeeded("Call reset() before step(), and after an episode ends.")


class FromDmEnv(gym.Env[Any, Any]):
    """Presents a dm_env environment as a gymnasium env.

    LAST with discount 0 is `terminated`, and any other LAST is `truncated`. Each step's discount is
    in `info["discount"]`. `reset(seed=)` seeds dm_control tasks and any env with a `seed` method.

    Args:
        env: The dm_env environment.
        flatten: Concatenate the observation into one float32 vector, in the order of its spec.

    Example:
        >>> import rewardwrap as rw
        >>> from dm_control import suite
        >>> env = rw.FromDmEnv(suite.load("cartpole", "swingup"), flatten=True)
        >>> env.reset(seed=0)[0].shape
        (5,)
    """

    def __init__(self, env: dm_env.Environment, *, flatten: bool = False) -> None:
        self.env = env
        self._flatten = flatten
        self._ended = True
        self._source_space = to_space(env.observation_spec())
        self._action_spec = env.action_spec()
        self.action_space = to_space(self._action_spec)
        self.observation_space = self._source_space
        if flatten:
            shape = (gym.spaces.flatdim(self._source_space),)
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)

        is_mujoco = hasattr(getattr(env, "physics", None), "model")
        self.view_renderer = ControlRenderer(env) if is_mujoco else None
        self.render_mode = "rgb_array" if is_mujoco or hasattr(env, "render") else None
        self.metadata = {"render_modes": [self.render_mode] if self.render_mode else []}
        if hasattr(env, "control_timestep"):
            self.metadata["render_fps"] = 1 / env.control_timestep()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        if seed is not None:
            self._seed(seed % 2**32)
        self._ended = False
        return self._observation(self.env.reset()), {"discount": np.float64(1)}

    def step(self, action: Any) -> Step:
        if self._ended:
            raise reset_needed()
        step = self.env.step(fit_spec(self._action_spec, action))
        self._ended = bool(step.last())
        reward = 0.0 if step.reward is None else float(np.asarray(step.reward).item())
        discount = 1.0 if step.discount is None else float(np.asarray(step.discount).item())
        terminated = self._ended and discount == 0
        truncated = self._ended and not terminated
        return (
            self._observation(step),
            reward,
            terminated,
            truncated,
            {"discount": np.float64(discount)},
        )

    def render(self) -> Any:
        return self.view_renderer.render() if self.view_renderer else self.env.render()

    def close(self) -> None:
        if self.view_renderer:
            self.view_renderer.release()
        self.env.close()

    @property
    def step_limit(self) -> int | None:
        """The steps after which a task of dm_control's suite ends on its own clock."""
        return dm_control.step_limit(self.env)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "env" not in vars(self):
            raise AttributeError(name)
        return getattr(self.env, name)

    def _observation(self, step: dm_env.TimeStep) -> Any:
        if self._flatten:
            flat = gym.spaces.flatten(self._source_space, step.observation)
            return np.asarray(flat, np.float32)
        return fit_space(self._source_space, step.observation)

    def _seed(self, seed: int) -> None:
        for layer in layers(self.env):
            suite_random = getattr(getattr(layer, "task", None), "random", None)
            for source in (layer, getattr(layer, "random_state", None), suite_random):
                if source is not None and callable(getattr(source, "seed", None)):
                    source.seed(seed)
                    return


class ToDmEnv(dm_env.Environment):
    """Presents a gymnasium env as a dm_env environment.

    A step that terminates has discount 0, even if it also truncates. Stepping a new or finished
    environment starts an episode and ignores the action.

    Args:
        env: The gymnasium env.
        seed: The seed of the first reset.

    Attributes:
        info: The info of the latest step or reset.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.ToDmEnv(gym.make("CartPole-v1"), seed=0)
        >>> env.reset().first(), float(env.step(0).reward)
        (True, 1.0)
    """

    def __init__(self, env: gym.Env[Any, Any], *, seed: int | None = None) -> None:
        self.env = env
        self.info: Info = {}
        self.first_seed = seed
        self._ended = True
        self._observation_spec = to_spec(env.observation_space, "observation")
        self._action_spec = to_spec(env.action_space, "action")
        self._reward_spec = super().reward_spec()
        self._discount_spec = super().discount_spec()
        if isinstance(base := env.unwrapped, FromDmEnv):  # Keep what no wrapper has changed.
            if env.observation_space is base._source_space:
                self._observation_spec = base.env.observation_spec()
            if env.action_space is base.action_space:
                self._action_spec = base.env.action_spec()
            reward = base.env.reward_spec()  # Its bounds do not survive a repeat or a new reward.
            dtype = reward.dtype if reward.dtype.kind == "f" else float
            self._reward_spec = specs.Array(reward.shape, dtype, reward.name)
            self._discount_spec = base.env.discount_spec()

    def reset(self, options: Info | None = None) -> dm_env.TimeStep:
        """`options` go to the gymnasium env. A goal that they choose holds for later episodes."""
        observation, self.info = self.env.reset(seed=self.first_seed, options=options)
        self.first_seed, self._ended = None, False
        return dm_env.restart(fit_spec(self._observation_spec, observation))

    def step(self, action: Any) -> dm_env.TimeStep:
        if self._ended:
            return self.reset()
        action = fit_space(self.env.action_space, action)
        observation, reward, terminated, truncated, self.info = self.env.step(action)
        self._ended = bool(terminated or truncated)
        discount = 0.0 if terminated else self.info.get("discount", 1.0)
        return dm_env.TimeStep(
            dm_env.StepType.LAST if self._ended else dm_env.StepType.MID,
            fit_spec(self._reward_spec, reward)[()],
            fit_spec(self._discount_spec, discount)[()],
            fit_spec(self._observation_spec, observation),
        )

    def observation_spec(self) -> Any:
        return self._observation_spec

    def action_spec(self) -> Any:
        return self._action_spec

    def reward_spec(self) -> Any:
        return self._reward_spec

    def discount_spec(self) -> Any:
        return self._discount_spec

    def close(self) -> None:
        self.env.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "env" not in vars(self):
            raise AttributeError(name)
        return self.env.get_wrapper_attr(name)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env}>"
