"""The cost of repeat, length and stack on an idle env, against gymnasium and TorchRL."""

import functools
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
import torch
from gymnasium import wrappers
from tensordict import TensorDict
from torchrl import data, envs

import rewardwrap as rw
from benchmarks.speed import Row, rates

REPEAT, LENGTH, STACK, STEPS = 4, 250, 3, 1000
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


class TorchIdle(envs.EnvBase):
    """`Idle` in TorchRL's own interface, so that its transforms pay for no conversion."""

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__()
        self._observations = torch.from_numpy(np.array(Idle(space)._observations))
        if len(space.shape) == 1:  # `CatFrames` joins along an axis that is there.
            self._observations = self._observations[:, None]
        first = self._observations[0]
        self.observation_spec = data.Composite(seen=data.Unbounded(first.shape, dtype=first.dtype))
        self.action_spec, self.reward_spec = data.Categorical(1), data.Unbounded((1,))
        self._reward = torch.ones(1)

    def _reset(self, tensordict):
        self._t = 0
        return TensorDict(seen=self._observations[0])

    def _step(self, tensordict):
        self._t += 1
        seen, done = self._observations[self._t % 7], torch.zeros(1, dtype=torch.bool)
        return TensorDict(seen=seen, reward=self._reward, done=done, terminated=done.clone())

    def _set_seed(self, seed) -> None:
        pass


def run(env: gym.Env, keep: list | None = None) -> list | None:
    env.reset()
    for _ in range(STEPS):
        observation, reward, _, truncated, _ = env.step(0)
        if keep is not None:
            keep.append(np.append(observation, [reward, truncated]))
        if truncated:
            env.reset()
    return keep


@torch.no_grad()
def run_torchrl(env: envs.EnvBase, keep: list | None = None) -> list | None:
    state, action = env.reset(), torch.tensor(0)
    for _ in range(STEPS):
        step, state = env.step_and_maybe_reset(state.set("action", action))
        if keep is not None:
            parts = (step["next", key].numpy().ravel() for key in ("seen", "reward", "truncated"))
            keep.append(np.concatenate(list(parts)))
    return keep


def with_gymnasium(space: gym.spaces.Box) -> gym.Env:
    env = wrappers.TimeLimit(wrappers.RepeatAction(Idle(space), REPEAT), LENGTH)
    return wrappers.FrameStackObservation(env, STACK)


def with_torchrl(space: gym.spaces.Box) -> envs.EnvBase:
    stack = envs.CatFrames(STACK, dim=-max(2, len(space.shape)), in_keys=["seen"])
    transforms = envs.Compose(envs.FrameSkipTransform(REPEAT), envs.StepCounter(LENGTH), stack)
    return envs.TransformedEnv(TorchIdle(space), transforms)


def rows() -> Iterator[Row]:
    for name, space in SPACES.items():
        env = rw.wrap(Idle(space), action_repeat=REPEAT, episode_length=LENGTH, frame_stack=STACK)
        ours = functools.partial(run, env)
        peers = {
            "gymnasium": functools.partial(run, with_gymnasium(space)),
            "TorchRL": functools.partial(run_torchrl, with_torchrl(space)),
        }
        found = ours([])
        for peer, theirs in peers.items():
            gap = max(np.abs(a - b).max() for a, b in zip(found, theirs([]), strict=True))
            assert gap == 0, f"The outputs of {peer} for {name} differ by {gap}"
            speeds = rates(STEPS, ours, theirs, rounds=50 if peer == "gymnasium" else 3)
            yield Row(f"Repeat, length and stack, {name}, against {peer}", *speeds, gap)
