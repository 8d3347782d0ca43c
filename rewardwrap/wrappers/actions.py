"""Wrappers that change what an action is, or how long it lasts."""

from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.checks import whole
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper

_UNLIMITED = 1e10  # dm_control's bound for an actuator that has none.


def is_bounded(space: Any) -> bool:
    """Whether the space is anything but a box with a side that has no end."""
    return (
        not isinstance(space, gym.spaces.Box) or np.abs([space.low, space.high]).max() < _UNLIMITED
    )


def bounds_of(space: Any) -> np.ndarray | None:
    """The low and high of a bounded box, (2, ...). None for any other space."""
    is_box = isinstance(space, gym.spaces.Box)
    return np.array([space.low, space.high]) if is_box and is_bounded(space) else None


class _Several(Wrapper):
    """Runs up to `count` inner steps in one, stopping when the episode ends.

    Each inner reward is weighted by the product of the env's own discounts before it
    (`info["discount"]`, 1 if absent); the agent's gamma plays no part. Infos are merged, later
    steps winning, and `info["sim_steps"]` counts the simulator steps that ran.
    """

    def __init__(self, env: Env, count: int, what: str, **arguments: Any) -> None:
        super().__init__(env, **arguments)
        if fps := env.metadata.get("render_fps"):
            self.metadata = {**env.metadata, "render_fps": fps / count}
        if count > 1:
            self.refuse_relabelling(f"{what} sums the rewards of several steps")

    def _run(self, actions: Iterable[Any]) -> Step:
        total, discount, steps = 0.0, 1.0, 0
        merged: Info = {}
        for action in actions:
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


class ActionRepeat(_Several):
    """Runs each action `repeat` times, or until the episode ends, and sums the rewards."""

    def __init__(self, env: Env, repeat: int) -> None:
        self.repeat = whole("action_repeat", repeat)
        super().__init__(env, self.repeat, "action_repeat", repeat=self.repeat)

    def step(self, action: Any) -> Step:
        return self._run([action] * self.repeat)


class ActionChunk(_Several):
    """An action is `steps` of the env's own, end to end in one vector. They run in turn.

    Rewards are summed as in `ActionRepeat`. `info["chunk_steps"]` says how many of the actions in
    `info["executed_action"]` ran before the episode ended.
    """

    def __init__(self, env: Env, *, steps: int = 2) -> None:
        self.steps = steps = whole("steps", steps)
        super().__init__(env, steps, "a chunk", steps=steps)
        self.action_space = _tiled(env.action_space, steps)

    def step(self, action: Any) -> Step:
        space: Any = self.action_space
        chunk = np.array(action, space.dtype).reshape(space.shape)
        shape: Any = self.env.action_space.shape
        waiting = iter(chunk.reshape(self.steps, *shape).copy())
        observation, reward, terminated, truncated, info = self._run(waiting)
        info.update(executed_action=chunk, chunk_steps=self.steps - len(list(waiting)))
        return observation, reward, terminated, truncated, info


def _tiled(space: Any, count: int) -> gym.spaces.Space[Any]:
    def tile(values: Any) -> np.ndarray:
        return np.tile(np.ravel(values), count)

    if isinstance(space, gym.spaces.Box):
        return gym.spaces.Box(tile(space.low), tile(space.high), dtype=space.dtype)
    if isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        choices = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
        return gym.spaces.MultiDiscrete(tile(choices), space.dtype, start=tile(space.start))
    if isinstance(space, gym.spaces.MultiBinary):
        return gym.spaces.MultiBinary(count * gym.spaces.flatdim(space))
    raise ValueError(f"A chunk needs actions that are arrays, got {space}. Flatten them first.")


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
        if not is_bounded(self._inner):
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
