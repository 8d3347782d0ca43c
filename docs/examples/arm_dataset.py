"""Writes a small dataset in robomimic's layout: Meta-World's scripted expert opens a door."""

from pathlib import Path

import h5py
import numpy as np
import tyro
from metaworld.policies import ENV_POLICY_MAP

import rewardwrap as rw
from rewardwrap.integrations.rollouts import record_episode


def main(out: Path = Path("runs/door.hdf5"), episodes: int = 10) -> None:
    expert = ENV_POLICY_MAP["door-open-v3"]()
    env = rw.make(
        "metaworld:Meta-World/MT1",
        env_kwargs={"env_name": "door-open-v3", "seed": 1},  # Each seed has its own 50 placements.
        action_repeat=3,
        episode_length=40,
        camera="corner4",
        quality="fast",
    )

    def policy(state):
        return expert.get_action(np.array(state)).clip(-1, 1)

    out.parent.mkdir(parents=True, exist_ok=True)
    with env, h5py.File(out, "w") as file:
        for number in range(episodes):
            episode = record_episode(env, policy, number, (256, 256))
            group = file.create_group(f"data/demo_{number}")
            group.create_dataset("obs/corner4_image", data=episode.frames, compression="gzip")
            group["rewards"] = [0] * (len(episode.frames) - 1) + [int(episode.success)]
            print(f"Episode {number}: {'success' if episode.success else 'failure'}")


if __name__ == "__main__":
    tyro.cli(main)
