"""Whether a reward's defaults pay an expert more than an agent that fails, on several tasks.

The experts are the teaching benchmark's demos. The failures are filmed in the same way, and kept in
runs/defaults with all else that is slow to make.
"""

from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from benchmarks.teaching import tasks
from rewardwrap.integrations.rollouts import random_policy, record_episode
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video, write_video

FOLDER, STEPS = Path("runs/defaults"), 48
SEEDS = {"random": range(100, 105), "still": range(200, 203)}
NAMES = ["cartpole-swingup", "walker-stand", "ball_in_cup-catch", "Pendulum-v1"]
_BY_NAME = {task.env: task for task in tasks.TASKS}
TASKS = [_BY_NAME[name] for name in NAMES]
HELD_OUT = [_BY_NAME[name] for name in ("point_mass-easy", "walker-walk")]
"""No default was chosen on these."""


def experts(task: tasks.Task) -> list[np.ndarray]:
    """Five demos, with a frame for each of their first 125 steps."""
    demos = (read_video(task.demos / f"{number}.mp4", View()) for number in range(5))
    return [demo[:: task.frames_per_step][:126] for demo in demos]


def failures(task: tasks.Task, policy: str) -> list[np.ndarray]:
    """Episodes of "random" actions, or of actions of zero, which are called "still"."""
    paths = {seed: FOLDER / task.env / f"{policy}-{seed}.mp4" for seed in SEEDS[policy]}
    if not all(path.exists() for path in paths.values()):
        size = experts(task)[0].shape[1:3]
        with task.make(quality="fast") as env:
            zero = np.zeros(env.action_space.shape, np.float32)
            for seed, path in paths.items():
                act = random_policy(env, seed) if policy == "random" else lambda _: zero
                write_video(path, record_episode(env, act, seed, size, STEPS).frames)
    return [read_video(path, View()) for path in paths.values()]


def auroc(better: np.ndarray, worse: np.ndarray) -> float:
    """The chance that one of `better` has a higher score than one of `worse`."""
    return mannwhitneyu(better, worse).statistic / (len(better) * len(worse))
