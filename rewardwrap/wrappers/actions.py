"""Wrappers that change what an action is, or how long it lasts."""

import copy
import math
from collections.abc import Iterable
from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap import arrays
from rewardwrap.checks import check_int
from rewardwrap.compat.gymnasium import limit_of, set_limit
from rewardwrap.simulators.adapters import layers
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper

_UNLIMITED = 1e10  # dm_control's bound for an actuator that has none.
_NONE = np.int64(0)  # Counts in an info are NumPy scalars, because TorchRL needs that.


def is_bounded(space: Any) -> bool:
    """False for a box with an infinite bound, and True for any other space."""
    return (
        not isinstance(space, gym.spaces.Box) or np.abs([space.low, space.high]).max() < _UNLIMITED
    )


def bounds_of(space: Any) -> np.ndarray | None:
    """The low and high of a bounded box, (2, ...). None for any other space."""
    is_box = isinstance(space, gym.spaces.Box)
    return np.array([space.low, space.high]) if is_box and is_bounded(space) else None


def no_action(space: Any) -> Any:
    """Returns an action of zeros, so that a reset's info has the same entries as a step's."""
    return arrays.take(gym.vector.utils.create_empty_array(space), np.array(0))


class SeveralSteps(Wrapper):
    """Runs up to `count` inner steps in one, stopping when the episode ends.

    Each inner reward is weighted by the product of the env's own discounts before it
    (`info["discount"]`, 1 if absent); the agent's gamma plays no part. Infos are merged, later
    steps winning, and `info["sim_steps"]` counts the simulator steps that ran.
    """

    def __init__(self, env: Env, count: int, limit: int | None, what: str, **recorded: Any) -> None:
        # A spec states the limit in agent steps, but `gym.make` puts its `TimeLimit` in here.
        timers = [layer for layer in layers(env) if isinstance(layer, gym.wrappers.TimeLimit)]
        inner = [layer.inner_steps for layer in layers(env) if isinstance(layer, SeveralSteps)]
        if (
            timers
            and limit
            and limit_of(timers[-1]) == math.ceil(limit / math.prod([count, *inner]))
        ):
            set_limit(timers[-1], check_int("limit", limit))
        super().__init__(env, **recorded, **({"limit": limit_of(timers[-1])} if timers else {}))
        self.inner_steps: int = count
        if fps := env.metadata.get("render_fps"):
            self.metadata = {**env.metadata, "render_fps": fps / count}
        if count > 1:
            self.refuse_relabelling(f"{what} sums the rewards of several steps")

    def limit_outside(self, inner: int | None) -> int | None:
        return inner and math.ceil(inner / self.inner_steps)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, {**info, "sim_steps": _NONE}

    def _run(self, actions: Iterable[Any]) -> Step:
        total: Any = 0.0
        discount, steps = 1.0, 0
        merged: Info = {}
        for action in actions:
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += discount * (reward if type(reward) is float else _summable(reward))
            steps += 1
            if info:
                discount *= info.get("discount", 1.0)
                steps += info.get("sim_steps", 1) - 1
                merged |= info
            if terminated or truncated:
                break
        if "discount" in merged:
            merged["discount"] = discount
        merged["sim_steps"] = _NONE + steps
        return observation, total, terminated, truncated, merged


class ActionRepeat(SeveralSteps):
    """Runs each action `repeat` times, or until the episode ends, and sums the rewards.

    If the env has its own `info["discount"]`, that weights the sum. The agent's gamma does not.
    `info["sim_steps"]` counts the simulator steps that ran.

    Args:
        env: The env to wrap.
        repeat: Simulator steps per agent step.
        limit: The env's own time limit, in its own steps. Only for rebuilding the env from a spec.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.ActionRepeat(gym.make("Pendulum-v1"), 4)
        >>> _ = env.reset(seed=0)
        >>> int(env.step([0.0])[4]["sim_steps"])
        4
    """

    def __init__(self, env: Env, repeat: int, *, limit: int | None = None) -> None:
        repeat = check_int("action_repeat", repeat)
        super().__init__(env, repeat, limit, "action_repeat", repeat=repeat)

    def step(self, action: Any) -> Step:
        if isinstance(action, (int, np.number)):
            return self._run([action] * self.inner_steps)
        # Some envs rescale their action in place, so each step gets its own.
        copied = np.ndarray.copy if type(action) is np.ndarray else copy.deepcopy
        return self._run([*map(copied, [action] * (self.inner_steps - 1)), action])


class ActionChunk(SeveralSteps):
    """Action chunking: one agent action is `steps` env actions in one vector, which run in turn.

    Rewards are summed as in `ActionRepeat`. `info["executed_action"]` is the chunk, and
    `info["chunk_steps"]` says how many of its actions ran before the episode ended.

    Args:
        env: The env to wrap. A `Discrete` action space becomes `MultiDiscrete`.
        steps: The number of env actions in a chunk.
        limit: The env's own time limit, in its own steps. Only for rebuilding the env from a spec.

    Raises:
        ValueError: If the env has `action_masks`, or its actions are not arrays.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> rw.ActionChunk(gym.make("Pendulum-v1"), steps=4).action_space.shape
        (4,)
    """

    def __init__(self, env: Env, *, steps: int = 2, limit: int | None = None) -> None:
        steps = check_int("steps", steps)
        if env.has_wrapper_attr("action_masks"):
            raise ValueError(
                "A chunk chooses actions before their masks are known, so it would run some that "
                'this env\'s action_masks() forbids. Use the "hold" or "ez_greedy" prior instead.'
            )
        super().__init__(env, steps, limit, "a chunk", steps=steps)
        self.action_space = _tiled(env.action_space, steps)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = super().reset(seed=seed, options=options)
        nothing = no_action(self.action_space)
        return observation, {**info, "executed_action": nothing, "chunk_steps": _NONE}

    def step(self, action: Any) -> Step:
        space: Any = self.action_space
        chunk = np.array(action, space.dtype).reshape(space.shape)
        shape: Any = self.env.action_space.shape
        waiting = iter(chunk.reshape(self.inner_steps, *shape).copy())
        observation, reward, terminated, truncated, info = self._run(waiting)
        ran = np.int64(self.inner_steps - len(list(waiting)))
        info.update(executed_action=chunk, chunk_steps=ran)
        return observation, reward, terminated, truncated, info


def _summable(reward: Any) -> Any:
    """Returns a float, unless the reward is a vector of several objectives."""
    return reward if isinstance(reward, np.ndarray) and reward.size > 1 else float(reward)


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
    """Makes the action space float32, and casts each action back to the env's own dtype.

    Args:
        env: The env to wrap.

    Raises:
        ValueError: If the action space is not a continuous `Box`.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> rw.ActionDtype(gym.make("Pendulum-v1")).action_space
        Box(-2.0, 2.0, (1,), float32)
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._inner = inner = _continuous(env.action_space)
        self.action_space = gym.spaces.Box(*(b.astype(np.float32) for b in (inner.low, inner.high)))

    def step(self, action: Any) -> Any:
        return self.env.step(self.action(action))

    def action(self, action: Any) -> np.ndarray:
        """The inner env's action for the agent's."""
        return np.array(action, self._inner.dtype).reshape(self._inner.shape)


class ActionScale(ActionDtype):
    """Makes the action space float32 in [-1, 1]. Actions outside that range are clipped.

    Args:
        env: The env to wrap.

    Raises:
        ValueError: If the action space is not a continuous `Box` with finite bounds.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = rw.ActionScale(gym.make("Pendulum-v1"))  # Its own bounds are [-2, 2].
        >>> env.action([0.5]).tolist()
        [1.0]
    """

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self._scale = Scale(self._inner)
        self.action_space = self._scale.space

    def action(self, action: Any) -> np.ndarray:
        return self._scale(np.asarray(action, np.float64).reshape(self._inner.shape))


class Scale:
    """Maps actions in [-1, 1], of one env or of a batch, to those of a bounded box."""

    def __init__(self, inner: Any) -> None:
        if not is_bounded(_continuous(inner)):
            raise ValueError(
                f"action_scale needs finite bounds, got {inner}. Pass action_scale=False."
            )
        low, high = inner.low.astype(np.float32), inner.high.astype(np.float32)
        self._terms = low, (high - low) / 2, inner.low, inner.high
        self.space = gym.spaces.Box(-1.0, 1.0, inner.shape, np.float32)

    def __call__(self, unit: Any) -> Any:
        if arrays.is_tensor(unit):
            start, half_range, low, high = (arrays.floats(unit, term) for term in self._terms)
            return (start + half_range * (unit + 1)).clamp(low, high)
        start, half_range, low, high = self._terms
        # Rounding to float32, as DrQ-v2 does, makes whole episodes identical to DrQ-v2's.
        scaled = (start + half_range * (np.asarray(unit, np.float64) + 1)).astype(np.float32)
        return np.minimum(np.maximum(scaled.astype(low.dtype), low), high)


def _continuous(space: Any) -> Any:
    if not isinstance(space, gym.spaces.Box) or space.dtype.kind != "f":
        raise ValueError(
            f"Only continuous actions can be scaled or cast, got {space}. Pass action_scale=False."
        )
    return space
