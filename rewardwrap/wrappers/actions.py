"""Wrappers that change what an action is, or how long it lasts."""

from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.checks import whole
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper

_UNLIMITED = 1e10  # dm_control's bound for an actuator that has none.


class ActionRepeat(Wrapper):
    """Runs each action `repeat` times, or until the episode ends.

    Each inner reward is weighted by the product of the env's own discounts before it
    (`info["discount"]`, 1 if absent); the agent's gamma plays no part. Infos are merged, later
    steps winning, and `info["sim_steps"]` counts the inner steps that ran.
    """

    def __init__(self, env: Env, repeat: int) -> None:
        self.repeat = whole("action_repeat", repeat)
        super().__init__(env, repeat=self.repeat)
        if fps := env.metadata.get("render_fps"):
            self.metadata = {**env.metadata, "render_fps": fps / self.repeat}
        if self.repeat > 1:
            self.refuse_relabelling("action_repeat sums the rewards of several steps")

    def step(self, action: Any) -> Step:
        total, discount, steps = 0.0, 1.0, 0
        merged: Info = {}
        for _ in range(self.repeat):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += discount * float(reward)
            steps += 1
            if info:
                discount *= info.get("discount", 1.0)
                steps += info.get("sim_steps", 1) - 1
                merged |= info
            if terminated or truncated:
                break
        if "discount" in merged:
            merged["discount"] = discount
        merged["sim_steps"] = steps
        return observation, total, terminated, truncated, merged


class ActionDtype(Wrapper):
    """Advertises the env's action box as float32, and casts actions back on the way in."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not isinstance(env.action_space, gym.spaces.Box) or env.action_space.dtype.kind != "f":
            raise ValueError(
                f"Only continuous actions can be scaled or cast, got {env.action_space}. "
                "Pass action_scale=False."
            )
        self._inner = env.action_space
        self._low, self._high = (b.astype(np.float32) for b in (self._inner.low, self._inner.high))
        self.action_space = gym.spaces.Box(self._low, self._high)

    def step(self, action: Any) -> Any:
        return self.env.step(self.action(action))

    def action(self, action: Any) -> np.ndarray:
        """The inner env's action for the agent's."""
        return np.array(action, self._inner.dtype).reshape(self._inner.shape)


class ActionScale(ActionDtype):
    """Actions become float32 in [-1, 1]. Values outside are clipped."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if np.abs([self._low, self._high]).max() >= _UNLIMITED:
            raise ValueError(
                f"action_scale needs finite bounds, got {self._inner}. Pass action_scale=False."
            )
        self._half_range = (self._high - self._low).astype(np.float64) / 2
        self.action_space = gym.spaces.Box(-1.0, 1.0, self._inner.shape, np.float32)

    def action(self, action: Any) -> np.ndarray:
        unit = np.asarray(action, np.float64).reshape(self._inner.shape)
        # Rounding to float32 as DrQ-v2 does keeps whole episodes equal to its own.
        scaled = (self._low + self._half_range * (unit + 1)).astype(np.float32)
        return np.minimum(np.maximum(super().action(scaled), self._inner.low), self._inner.high)
