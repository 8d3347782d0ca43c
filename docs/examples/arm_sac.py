"""Stable-Baselines3's SAC learns to open Meta-World's door from the videos in a dataset."""

from pathlib import Path

import torch
import tyro
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import VecNormalize

import rewardwrap as rw
from rewardwrap.integrations.rollouts import record_episode
from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env

ENV = "metaworld:Meta-World/MT1"
OPTIONS = {"action_repeat": 4, "episode_length": 40, "camera": "corner4", "quality": "fast"}


def main(
    dataset: Path = Path("runs/door.hdf5"),
    steps: int = 25_000,
    episodes: int = 20,
    seed: int = 0,
    out: Path = Path("runs/door"),
) -> None:
    reward = {"type": "progress", "demo": {"path": dataset, "camera": "corner4"}}
    task = {"env_name": "door-open-v3"}
    env = make_vec_env(ENV, seed=seed, env_kwargs=task, reward=reward, watch=out, **OPTIONS)
    env = VecNormalize(env, norm_reward=False)

    torch.set_num_threads(1)  # These networks are too small to gain from more threads.
    settings = {"gamma": 0.95, "n_steps": 3, "tau": 0.01, "learning_rate": 1e-3, "batch_size": 128}
    entropy = {"ent_coef": "auto_0.1", "target_entropy": 0.0}
    network = {"net_arch": [128, 128], "optimizer_kwargs": {"fused": True}}
    agent = SAC("MlpPolicy", env, policy_kwargs=network, seed=seed, **settings, **entropy)
    agent.learn(steps, RewardCallback(save_path=out))
    env.close()

    def policy(state):
        return agent.predict(env.normalize_obs(state), deterministic=True)[0]

    successes = 0
    with rw.make(ENV, env_kwargs={**task, "seed": 2}, **OPTIONS) as test:  # New placements.
        for number in range(episodes):
            episode = record_episode(test, policy, number, (256, 256))
            episode.save(out / "test" / f"episode_{number:03}.npz")
            successes += episode.success
    print(f"{successes} of {episodes} episodes succeeded")


if __name__ == "__main__":
    tyro.cli(main)
