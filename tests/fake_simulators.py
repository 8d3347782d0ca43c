"""Stand-ins for Isaac Lab 3.0, mjlab 1.6 and ManiSkill 3.0, written from their source.

Env i ends after `lengths[i]` steps, by its time limit unless it is in `falls`. Every pixel of its
camera is 10 * episode + step, so a score tells which frame of which episode was seen.
"""

import math
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from rewardwrap.rewards import PerFrame


def shown(every=1, **options):
    """A reward that pays the value of a frame's pixels."""
    return PerFrame(lambda frames: frames[:, 0, 0, 0].float(), every, tensors=True, **options)


class Scene:
    """Like the real simulators, it writes each step into the same tensors and the same dict."""

    def __init__(self, lengths, falls=()):
        self.num_envs, self.device, self.max_episode_length = len(lengths), "cpu", max(lengths)
        self.lengths, self.falls = torch.tensor(lengths), torch.zeros(len(lengths), dtype=bool)
        self.falls[list(falls)] = True
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)
        self.episodes = torch.full((self.num_envs,), -1)
        self.rgb = torch.zeros(self.num_envs, 6, 8, 3, dtype=torch.uint8)
        self.state, self.reward_buf = torch.zeros(self.num_envs, 1), torch.zeros(self.num_envs)
        self.terminated, self.time_outs = torch.zeros(2, self.num_envs, dtype=bool)
        self.extras, self.closed, self.render_mode = {}, False, None

    def advance(self, actions):
        self.actions = actions.to(self.device)
        self.episode_length_buf += 1
        ended = self.episode_length_buf >= self.lengths
        self.terminated[:], self.time_outs[:] = ended & self.falls, ended & ~self.falls
        self.reward_buf[:] = 1
        return ended.nonzero()[:, 0]

    def restart(self, rows):
        self.episodes[rows] += 1
        self.episode_length_buf[rows] = 0

    def draw(self):
        self.state[:, 0] = 10 * self.episodes + self.episode_length_buf
        self.rgb[:] = self.state[:, :, None, None] % 256

    def close(self):
        self.closed = True


def unbounded(*shape):
    return gym.spaces.Box(-np.inf, np.inf, shape)


class IsaacLab(Scene, gym.Env):
    """A `DirectRLEnv`. Its spaces say float32 whatever the observation holds.

    Args:
        camera: What the task makes of the camera's buffer.
    """

    is_vector_env = True
    metadata = {"render_modes": [None], "autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012

    def __init__(self, lengths, falls=(), camera=torch.clone, **cfg):
        super().__init__(lengths, falls)
        usual = {"compute_final_obs": False, "is_finite_horizon": False}
        self.cfg = SimpleNamespace(**usual | {"num_rerenders_on_reset": 1} | cfg)
        self.camera, self.has_rtx_sensors, self.step_dt = camera, True, 0.02
        spaces = {"policy": unbounded(1), "camera": unbounded(6, 8, 3)}
        self.single_observation_space = gym.spaces.Dict(spaces)
        self.single_action_space = unbounded(1)
        self.observation_space = batch_space(spaces["policy"], self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.user_resets = False

    def reset(self, seed=None, options=None):
        self.restart(torch.arange(self.num_envs))
        return self.observe(), self.extras

    def step(self, action):
        if len(rows := self.advance(action)):
            if self.cfg.compute_final_obs:
                self.extras["final_obs"] = self.observe()
            self.restart(rows)
            self.extras["log"] = {"Episode_Termination/time_out": len(rows)}
        elif self.user_resets:  # The viewer's button ends all episodes, with no final observation.
            self.terminated[:], self.user_resets = True, False
            self.restart(torch.arange(self.num_envs))
        return self.observe(), self.reward_buf, self.terminated, self.time_outs, self.extras

    def observe(self):
        self.draw()
        return {"policy": self.state.clone(), "camera": self.camera(self.rgb)}


class Mjlab(Scene):
    """A `ManagerBasedRlEnv`, whose camera term is `camera_rgb`."""

    is_vector_env = True
    metadata = {"render_modes": [None, "rgb_array"]}  # noqa: RUF012
    unwrapped = property(lambda self: self)

    def __init__(self, lengths, falls=(), auto_reset=True):
        super().__init__(lengths, falls)
        self.cfg = SimpleNamespace(auto_reset=auto_reset, is_finite_horizon=False)
        self.pending = torch.zeros(self.num_envs, dtype=bool)

        def box(*shape):
            return SimpleNamespace(shape=shape, dtype="float32", low=-math.inf, high=math.inf)

        spaces = {"policy": box(1), "camera": box(3, 6, 8)}
        self.single_observation_space = SimpleNamespace(shape=(), dtype="float32", spaces=spaces)
        self.single_action_space = box(1)

    def reset(self, *, seed=None, env_ids=None, options=None):
        rows = torch.arange(self.num_envs) if env_ids is None else env_ids.long()
        self.restart(rows)
        self.pending[rows], self.extras["log"] = False, {"Episode_Termination/time_out": len(rows)}
        return self.observe(), self.extras

    def step(self, action):
        if self.pending.any():
            raise RuntimeError("Some envs must be reset before the next step.")
        rows, self.extras["log"] = self.advance(action), {}
        if self.cfg.auto_reset:
            self.restart(rows)
        else:
            self.pending[rows] = True
        return self.observe(), self.reward_buf, self.terminated, self.time_outs, self.extras

    def observe(self):
        self.draw()
        return {"policy": self.state, "camera": self.rgb.permute(0, 3, 1, 2).float() / 255}

    def get_observations(self):
        return self.observe()


class BaseEnv(Scene, gym.Env):
    """A bare ManiSkill env. It never resets itself, and knows no "reset_mask"."""

    __module__ = "mani_skill.envs.sapien_env"
    reconfiguration_freq = 0
    elapsed_steps = property(lambda self: self.episode_length_buf)

    def __init__(self, lengths, falls=()):
        super().__init__(lengths, falls)
        self.render_mode, self.metadata = "rgb_array", {"render_modes": ["rgb_array"]}
        spaces = {"policy": unbounded(1), "camera": gym.spaces.Box(0, 255, (6, 8, 3), np.uint8)}
        self.single_observation_space = gym.spaces.Dict(spaces)
        self.single_action_space = gym.spaces.Box(-1, 1, (1,))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, seed=None, options=None):
        self.restart((options or {}).get("env_idx", torch.arange(self.num_envs)))
        return self.observe(), {"success": torch.zeros_like(self.falls), "reconfigure": False}

    def step(self, action):
        self.advance(action)
        flags = self.terminated.clone(), self.time_outs.clone()
        return self.observe(), self.reward_buf.clone(), *flags, {"success": flags[0].clone()}

    def observe(self):
        return {"camera": self.render(), "policy": self.state}

    def render(self):
        self.draw()
        return self.rgb


class ManiSkillVectorEnv(gym.vector.VectorEnv):
    """It has no `render_mode` of its own, and says "same step" even when it does not reset."""

    __module__ = "mani_skill.vector.wrappers.gymnasium"
    unwrapped = property(lambda self: self._env)
    device = "cpu"

    def __init__(self, env, auto_reset=True):
        self._env, self.auto_reset, self.num_envs = env, auto_reset, env.num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        for kind in ("observation_space", "action_space"):
            for name in (kind, f"single_{kind}"):
                setattr(self, name, getattr(env, name))
        self.reset, self.render = env.reset, env.render

    def step(self, actions):
        observations, *outcome, infos = self._env.step(actions)
        if (ended := outcome[1] | outcome[2]).any() and self.auto_reset:
            finals = {"final_observation": {k: v.clone() for k, v in observations.items()}}
            finals["final_info"] = infos
            observations, infos = self.reset(options={"env_idx": ended.nonzero()[:, 0]})
            infos |= finals | {f"_{key}": ended for key in finals}
        return observations, *outcome, infos


def paid(envs, steps, reset=None):
    """The rewards of each env. `reset` is called with the rows that ended."""
    rewards = []
    for _ in range(steps):
        _, reward, terminated, truncated, _ = envs.step(torch.zeros(envs.num_envs, 1))
        rewards.append(reward.clone())
        if reset and (terminated | truncated).any():
            reset((terminated | truncated).nonzero()[:, 0])
    return torch.stack(rewards, 1).tolist()


EXACT = [[1, 2, 11, 12, 21, 22], [1, 2, 3, 11, 12, 13]]
"""What `shown` pays for lengths of 2 and 3."""

LAST_SEEN = [[1, 1, 11, 11, 21, 21], [1, 2, 2, 11, 12, 12]]
"""The same, if each ending step is scored on the frame before it."""
