"""Runs a policy in an env, to measure it or to record it."""

import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rewardwrap.checks import Size
from rewardwrap.media.images import View
from rewardwrap.media.recordings import Recording
from rewardwrap.priors.conditions import Conditions
from rewardwrap.simulators.adapters import layers
from rewardwrap.wrappers.actions import ActionChunk, bounds_of
from rewardwrap.wrappers.base import Env
from rewardwrap.wrappers.frames import Frames, frames_of
from rewardwrap.wrappers.holding import ActionHold, EzGreedy
from rewardwrap.wrappers.observations import leaves

Policy = Callable[[Any], Any]

MAX_STEPS = 100_000


class _RandomPolicy:
    def __init__(self, space: Any) -> None:
        self._space = space

    def __call__(self, observation: Any) -> Any:
        return self._space.sample()


def random_policy(env: Env, seed: int) -> Policy:
    """Returns a policy that samples the env's action space, with its own seeded generator."""
    space = copy.deepcopy(env.action_space)
    space.seed(seed)
    return _RandomPolicy(space)


def true_return(env: Env, policy: Policy, episodes: int, seed: int) -> float:
    """Returns the env's own mean return, over episodes seeded `seed`, `seed + 1`, ..."""
    total = 0.0
    for episode in range(episodes):
        first, _ = env.reset(seed=seed + episode)
        total += sum(reward for _, _, reward, *_ in _steps(env, policy, first))
    return total / episodes


def record_episode(
    env: Env, policy: Policy, seed: int, size: Size | None = None, limit: int | None = None
) -> Recording:
    """Runs one episode, and returns its frames, observations, actions and true rewards.

    Args:
        env: A gymnasium env that can render.
        policy: A function from an observation to an action.
        seed: The seed of the reset.
        size: The (height, width) of the frames. By default, the env's own size.
        limit: Stop after this many steps, even if the episode has not ended.

    Example:
        >>> import rewardwrap as rw
        >>> from rewardwrap.integrations.rollouts import random_policy, record_episode
        >>> env = rw.make("Pendulum-v1")
        >>> record_episode(env, random_policy(env, 0), seed=0, limit=5).actions.shape
        (5, 1)
    """
    if (frames := frames_of(env)) is None:
        env = frames = Frames(env)
    view = View(size)
    frames.reserve(view)
    first, _ = env.reset(seed=seed)
    pictures, observations = [frames.frame(view)], [leaves(first)]
    steps = []
    for observation, *step in itertools.islice(_steps(env, policy, first), limit):
        pictures.append(frames.frame(view))
        observations.append(leaves(observation))
        steps.append(step)
    actions, rewards, terminated, truncated, marks = map(np.array, zip(*steps, strict=True))
    stacked = {key: np.stack([each[key] for each in observations]) for key in observations[0]}
    return Recording(
        frames=np.stack(pictures),
        observations=stacked.get("", stacked),
        actions=actions,
        rewards=rewards,
        terminated=bool(terminated[-1]),
        truncated=bool(truncated[-1] or not terminated[-1]),
        fps=float(env.metadata.get("render_fps") or 30),
        action_bounds=bounds_of(_executed_space(env)),
        success=None if all(mark is None for mark in marks) else any(marks),
        seed=seed,
        is_random=isinstance(policy, _RandomPolicy),
    )


def _executed_space(env: Env) -> Any:
    """The space of `info["executed_action"]` if a prior sets that, and else the env's."""
    kinds = ActionChunk, ActionHold, Conditions, EzGreedy
    return next((layer for layer in layers(env) if isinstance(layer, kinds)), env).action_space


def _steps(
    env: Env, policy: Policy, observation: Any
) -> Iterator[tuple[Any, Any, float, bool, bool, bool | None]]:
    """Yields (observation, executed action, true reward, terminated, truncated, success)."""
    for _ in range(MAX_STEPS):
        action = policy(observation)
        observation, reward, terminated, truncated, info = env.step(action)
        own_reward = float(info.get("env_reward", reward))
        executed = copy.deepcopy(info.get("executed_action", action))
        success = next((bool(info[key]) for key in ("success", "is_success") if key in info), None)
        yield observation, executed, own_reward, terminated, truncated, success
        if terminated or truncated:
            return
    raise ValueError(f"The episode did not end in {MAX_STEPS} steps. Set episode_length.")
