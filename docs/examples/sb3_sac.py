"""Stable-Baselines3's SAC learns from a video. Four envs share one model call in 8 steps."""

from pathlib import Path

import tyro
from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy

from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env

DEMO = Path(__file__).with_name("pendulum.mp4")


def main(steps: int = 20_000, episodes: int = 10, seed: int = 0, out: Path | None = None) -> None:
    reward = {"type": "progress", "demo": DEMO, "every": 8}
    env = make_vec_env("Pendulum-v1", 4, seed, reward=reward)
    settings = {"gamma": 0.98, "learning_rate": 1e-3, "gradient_steps": -1, "batch_size": 128}
    network = {"net_arch": [128, 128]}
    agent = SAC("MlpPolicy", env, policy_kwargs=network, seed=seed, verbose=1, **settings)
    agent.learn(steps, RewardCallback(save_path=out))
    env.close()

    evaluation = make_vec_env("Pendulum-v1", seed=seed + 1000)  # It pays the task's own reward.
    print(f"true return {evaluate_policy(agent, evaluation, episodes)[0]:.0f}")


if __name__ == "__main__":
    tyro.cli(main)
