"""The cost of repeat, length and stack against gymnasium's wrappers, on an idle env."""

import functools
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

import rewardwrap as rw
from benchmarks.speed import Row, rates

REPEAT, LENGTH, STACK, STEPS = 4, 250, 3, 10_000
SPACES = {
    "states": gym.spaces.Box(0, 255, (24,), np.float32),
    "84 px images": gym.spaces.Box(0, 255, (3, 84, 84), np.uint8),
}


class Idle(gym.Env):
    action_space = gym.spaces.Discrete(1)

    def __init__(self, space: gym.spaces.Box) -> None:
        self.observation_space = space
        self._observations = [np.full(space.shape, t, space.dtype) for t in range(7)]

    def reset(self, *, seed=None, options=None):
        self._t = 0
        return self._observations[0], {}

    def step(self, action):
        self._t += 1
        return self._observations[self._t % 7], 1.0, False, False, {}


def run(env: gym.Env, steps: int = STEPS, keep: list | None = None) -> list | None:
    env.reset()
    for _ in range(steps):
        observation, reward, _, truncated, _ = env.step(0)
        if keep is not None:
            keep.append(np.append(observation, [reward, truncated]).astype(np.float32))
        if truncated:
            env.reset()
    return keep


def rows() -> Iterator[Row]:
    for name, space in SPACES.items():
        ours = rw.wrap(Idle(space), action_repeat=REPEAT, episode_length=LENGTH, frame_stack=STACK)
        usual = wrappers.TimeLimit(wrappers.RepeatAction(Idle(space), REPEAT), LENGTH)
        envs = ours, wrappers.FrameStackObservation(usual, STACK)
        gap = np.abs(np.subtract(*(run(env, LENGTH + 9, []) for env in envs))).max()
        assert gap == 0, f"The outputs for {name} differ by {gap}"
        speeds = rates(STEPS, *(functools.partial(run, env) for env in envs), rounds=5)
        yield Row(f"Repeat, length and stack, {name}", *speeds, gap)
