"""The tasks, the rewards that are compared on them, and the runs that make up the benchmark."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

import rewardwrap as rw
from rewardwrap.demos import find_videos

FOLDER = Path(__file__).parent


class Task(NamedTuple):
    """`steps` is twice the agent steps after which the true reward's learning curve is level."""

    env: str
    algorithm: str
    repeat: int
    steps: int
    seeds: int = 3
    listed: bool = True
    held_out: bool = False

    @property
    def name(self) -> str:
        return f"{self.env} ({self.algorithm})"

    @property
    def frames_per_step(self) -> int:
        """In the demos."""
        return 2 if self.repeat > 1 else 1

    @property
    def demos(self) -> Path:
        return FOLDER / "demos" / self.env

    def make(self, **options: Any) -> gym.Env:
        id = f"rewardwrap/{self.env}-v0" if self.env.islower() else self.env
        scale = self.algorithm == "SAC"
        return rw.make(id, **{"action_repeat": self.repeat, "action_scale": scale, **options})


TASKS = [
    Task("Pendulum-v1", "SAC", 1, 12_000),
    Task("cartpole-swingup", "SAC", 8, 14_000),
    Task("MountainCarContinuous-v0", "SAC", 4, 10_000),
    Task("CartPole-v1", "PPO", 1, 30_000),
    Task("MountainCarContinuous-v0", "PPO", 4, 24_000),
    Task("walker-stand", "SAC", 4, 30_000, seeds=1),
    Task("walker-walk", "SAC", 4, 90_000, seeds=1),
    Task("ball_in_cup-catch", "SAC", 4, 24_000, seeds=1, listed=False),
    Task("Acrobot-v1", "PPO", 4, 20_000, seeds=1, listed=False),
    Task("point_mass-easy", "SAC", 8, 28_000, seeds=1, listed=False),
    Task("reacher-easy", "SAC", 4, 30_000, seeds=1, listed=False),
    Task("InvertedPendulum-v5", "SAC", 1, 22_000, seeds=1, listed=False, held_out=True),
    Task("finger-spin", "SAC", 4, 40_000, seeds=1, listed=False),
    Task("cheetah-run", "SAC", 4, 60_000, seeds=1, listed=False),
]


def rewarded(task: Task, reward: str) -> gym.Env:
    """The env that an agent trains in. No setting depends on the task's name."""
    if reward == "true":
        return task.make()
    demos = find_videos(task.demos)
    if reward == "DINOv2":  # The goal is the last frame of each demo.
        spec = {"type": "similarity", "image": demos, "size": 84, "every": 16}
    else:
        spec = {"progress": demos, "progress, one demo": demos[0]}[reward]
    return task.make(reward=spec, quality="draft")


def runs() -> Iterator[tuple[Task, str, int]]:
    """Every (task, reward, seed). The true reward comes first, as its agents make the demos."""
    for reward in ("true", "progress"):
        yield from ((task, reward, seed) for task in TASKS for seed in range(task.seeds))
    yield from ((task, "progress, one demo", seed) for task in TASKS[:2] for seed in range(3))
    yield from ((task, "DINOv2", 0) for task in TASKS if task.listed)
