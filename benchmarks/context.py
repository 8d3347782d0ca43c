"""`python -m benchmarks.context` draws the pictures of docs/context.md."""

from pathlib import Path

import numpy as np
from PIL import Image

import rewardwrap as rw
from rewardwrap.context import TYPES

FOLDER = Path(__file__).parents[1] / "docs" / "pictures"
MUJOCO = [f"rewardwrap/{task}-v0" for task in ("walker-walk", "reacher-easy")] + ["Hopper-v5"]


def strip(ids: list[str], context: object) -> np.ndarray:
    """Two episodes of each env, side by side."""
    frames = []
    for index, id in enumerate(ids):
        with rw.make(id, pixels=112, context=context) as env:
            frames += [env.reset(seed=2 * index + episode)[0] for episode in range(2)]
    return np.concatenate(frames, axis=2).transpose(1, 2, 0)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    pictures = {name: strip(MUJOCO, name) for name in [*TYPES, "hard"]}
    pictures["original"] = strip(MUJOCO, None)
    others = ["Pendulum-v1", "CartPole-v1", "MountainCar-v0"]
    pictures |= {f"{name}-image": strip(others, name) for name in ("colors", "camera")}
    for name, picture in pictures.items():
        Image.fromarray(picture).save(FOLDER / f"context-{name}.jpg", quality=80)
