"""Small Stable-Baselines3 agents that learn simple tasks in minutes on a CPU."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym

from rewardwrap.extras import require
from rewardwrap.wrappers.base import Env, Info

GAMMA = 0.98
SETTINGS = "settings.json"
"""Beside an agent from `rewardwrap train`, this file holds its env's id and options."""


def make_agent(env: Env, algorithm: str, steps: int, seed: int) -> Any:
    """Makes a SAC or PPO agent. "auto" is SAC for continuous actions."""
    sb3 = require("stable_baselines3", "train")
    is_continuous = isinstance(env.action_space, gym.spaces.Box)
    if isinstance(env.observation_space, gym.spaces.Dict):
        policy = "MultiInputPolicy"
    else:
        is_image = sb3.common.preprocessing.is_image_space(env.observation_space)
        policy = "CnnPolicy" if is_image else "MlpPolicy"
    common: dict[str, Any] = {
        "gamma": GAMMA,
        "learning_rate": 1e-3,
        "batch_size": 128,
        "seed": seed,
    }
    common["device"] = "auto" if policy == "CnnPolicy" else "cpu"
    network: dict[str, Any] = {"optimizer_kwargs": {"fused": True}}
    if algorithm == "ppo" or (algorithm == "auto" and not is_continuous):
        return sb3.PPO(policy, env, n_steps=512, policy_kwargs=network, **common)
    if not is_continuous:
        raise ValueError(f"SAC needs continuous actions, got {env.action_space}. Use PPO.")
    network["net_arch"] = [128, 128]
    return sb3.SAC(
        policy, env, buffer_size=steps, learning_starts=500, policy_kwargs=network, **common
    )


def learn(agent: Any, steps: int, on_step: Callable[[int, bool, Info], None]) -> None:
    """Trains `agent`, and calls `on_step` with each step's count, done flag and info."""
    from stable_baselines3.common.callbacks import ConvertCallback

    from rewardwrap.integrations.sb3 import RewardCallback

    def callback(local: dict[str, Any], _: Any) -> bool:
        on_step(agent.num_timesteps, bool(local["dones"][0]), local["infos"][0])
        return True

    agent.learn(steps, [RewardCallback(), ConvertCallback(callback)])
