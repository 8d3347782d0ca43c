"""Tiny environments whose every number can be worked out by hand."""

import itertools
import sys
import time

import dm_env
import gymnasium as gym
import numpy as np
from dm_env import specs


class Counter(gym.Env):
    """The observation and every pixel equal the step number. Each step pays 1.

    `length` and `ending` may be lists, which are cycled through episode by episode. Like many
    real envs it reuses one buffer for its frames.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 40}  # noqa: RUF012

    def __init__(self, length=5, ending="truncated", render_mode="rgb_array", side=8):
        self.observation_space = gym.spaces.Box(0, 1e6, (1,), np.float32)
        self.action_space = gym.spaces.Box(-2, 4, (1,), np.float64)
        self.render_mode = render_mode
        self.lengths = itertools.cycle(np.atleast_1d(length).tolist())
        self.endings = itertools.cycle(np.atleast_1d(ending).tolist())
        self.buffer = np.zeros((side, side, 3), np.uint8)
        self.rendered, self.actions, self.closed = [], [], False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.length, self.ending = 0, next(self.lengths), next(self.endings)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.t < self.length, "stepped past the end"
        self.t += 1
        self.actions.append(action)
        over = self.t == self.length
        terminated = over and self.ending in ("terminated", "both")
        truncated = over and self.ending in ("truncated", "both")
        return np.full(1, self.t, np.float32), 1.0, terminated, truncated, {"t": self.t}

    def render(self):
        self.rendered.append(self.t)
        self.buffer[:] = self.t % 256
        return self.buffer

    def close(self):
        self.closed = True


class Seen(gym.ObservationWrapper):
    """Puts the frame in the observation."""

    def __init__(self, env):
        super().__init__(env)
        image = gym.spaces.Box(0, 255, env.unwrapped.buffer.shape, np.uint8)
        self.observation_space = gym.spaces.Dict(t=env.observation_space, image=image)

    def observation(self, observation):
        return {"t": observation, "image": self.env.render().copy()}


class Goal(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = gym.spaces.Dict(dict.fromkeys(keys, env.observation_space))

    def observation(self, observation):
        return dict.fromkeys(self.observation_space.spaces, observation)

    def compute_reward(self, achieved, desired, infos):
        return np.ones(len(achieved), np.float32)


class Remote(Counter):
    """For workers. Action 1 raises, and action 2 never returns."""

    def step(self, action):
        if action[0] == 1:
            raise ZeroDivisionError("from the env")
        time.sleep(1000 if action[0] == 2 else 0)
        return super().step(action)

    def modules(self):
        return set(sys.modules)


def counters(lengths, ending="truncated", wrapper=lambda env: env):
    """A function that makes a Counter, for each length or list of lengths."""
    return [lambda length=length: wrapper(Counter(length, ending)) for length in lengths]


class DmCounter(dm_env.Environment):
    """A plain dm_env counter that pays 1 a step, with its picture in the observation."""

    def __init__(self, length=5, discount=1.0, last_discount=1.0):
        self.length, self.discount, self.last_discount = length, discount, last_discount
        self.t, self.closed = None, False

    def reset(self):
        self.t = 0
        return dm_env.restart(self.observation())

    def step(self, action):
        if self.t in (None, self.length):
            return self.reset()
        self.action_spec().validate(action)
        self.t += 1
        if self.t == self.length:
            return dm_env.TimeStep(
                dm_env.StepType.LAST, 1.0, self.last_discount, self.observation()
            )
        return dm_env.transition(1.0, self.observation(), self.discount)

    def observation(self):
        return {"t": np.float64(self.t), "image": np.full((8, 8, 3), self.t, np.uint8)}

    def observation_spec(self):
        return {
            "t": specs.Array((), float, "t"),
            "image": specs.Array((8, 8, 3), np.uint8, "image"),
        }

    def action_spec(self):
        return specs.BoundedArray((1,), float, -2, 4, "torque")

    def close(self):
        self.closed = True


class Spy:
    """A reward function that returns the last frame's pixel value, and notes what it was given."""

    def __init__(self):
        self.calls = []

    def __call__(self, frames):
        values = frames[..., 0, 0, 0].astype(float)
        self.calls.append(values.astype(int).tolist())
        return values if values.ndim == 1 else values[:, -1]


def counted(length):
    """The frames of a Counter episode, from the reset on."""
    return np.arange(length + 1, dtype=np.uint8)[:, None, None, None] * np.ones((8, 8, 3), np.uint8)


def episode(env, seed=None, action=None):
    """Runs one episode. Returns its rewards and its infos."""
    env.reset(seed=seed)
    env.action_space.seed(0)
    rewards, infos, over = [], [], False
    while not over:
        chosen = env.action_space.sample() if action is None else action
        _, reward, terminated, truncated, info = env.step(chosen)
        rewards.append(reward)
        infos.append(info)
        over = terminated or truncated
    return rewards, infos


def earned(infos):
    """What each step of an episode earned, from the `step_rewards` of all its steps."""
    credit = np.zeros(len(infos))
    for step, info in enumerate(infos, 1):
        latest = info["step_rewards"][-step:]
        credit[step - len(latest) : step] += latest
    return credit.tolist()


def episodes_of(envs, steps):
    """Steps a vector env in its own mode. Returns the rewards of each env's whole episodes."""
    mode = envs.metadata["autoreset_mode"]
    envs.reset(seed=0)
    episodes = [[[]] for _ in range(envs.num_envs)]
    ended = np.zeros(envs.num_envs, bool)
    actions = np.zeros(envs.action_space.shape, envs.action_space.dtype)
    for _ in range(steps):
        is_filler = ended & (mode is gym.vector.AutoresetMode.NEXT_STEP)
        _, rewards, terminated, truncated, _ = envs.step(actions)
        ended = np.asarray(terminated | truncated)
        assert not rewards[is_filler].any()
        for row in np.flatnonzero(~is_filler):
            episodes[row][-1].append(float(rewards[row]))
            episodes[row] += [[]] * int(ended[row])
        if mode is gym.vector.AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    return [own[:-1] for own in episodes]


def vec_episodes_of(venv, steps):
    """The same for Stable-Baselines3."""
    venv.reset()
    episodes = [[[]] for _ in range(venv.num_envs)]
    for _ in range(steps):
        _, rewards, dones, _ = venv.step(np.zeros((venv.num_envs, *venv.action_space.shape)))
        for own, reward, done in zip(episodes, rewards, dones, strict=True):
            own[-1].append(reward)
            own += [[]] * int(done)
    return [own[:-1] for own in episodes]


gym.register("Counter-v0", "fakes:Counter") if "Counter-v0" not in gym.registry else None
