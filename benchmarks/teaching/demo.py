"""Films ten demos, trains Stable-Baselines3's SAC on them alone, and films what it has learned."""

from pathlib import Path

import numpy as np
import torch
import tyro
from stable_baselines3 import SAC

from benchmarks.teaching import arms
from rewardwrap.integrations.rollouts import record_episode
from rewardwrap.integrations.sb3 import RewardCallback
from rewardwrap.media.videos import write_video


def main(
    task: str = "door-open",
    steps: int = arms.STEPS,
    seed: int = 0,
    out: Path = Path("runs/robot"),
) -> None:
    print(f"Filming ten demos of {task} into {out / 'demos'}.")
    arms.film(task, out / "demos")

    torch.set_num_threads(1)  # The networks are too small to gain from more.
    with arms.for_agent(
        arms.make(task, "training", camera=arms.CAMERA, reward=out / "demos")
    ) as env:
        agent = SAC(
            "MlpPolicy", env, seed=seed, device="cpu", verbose=1, **arms.sb3_settings(steps)
        )
        agent.learn(steps, RewardCallback(save_path=out), log_interval=50)

    def policy(observation: np.ndarray) -> np.ndarray:
        return agent.predict(observation, deterministic=True)[0]

    with arms.for_agent(arms.make(task, "evaluation", camera=arms.CAMERA, quality="fast")) as env:
        episodes = [record_episode(env, policy, number, arms.VIEW.size) for number in range(5)]
    frames = np.concatenate([episode.frames for episode in episodes])
    write_video(out / "agent.mp4", frames[:, ::-1, ::-1], 20)  # This camera hangs upside down.
    print(f"Success at new placements: {arms.success_rate(task, policy):.2f}. See {out}/agent.mp4.")


if __name__ == "__main__":
    tyro.cli(main)
