"""The time to draw a "fast" frame against an "exact" one, on a composer task with a Jaco arm.

Only the drawing is timed. The poses come from random actions, each held for several steps.
"""

import time
from collections.abc import Iterator, Sequence

import gymnasium as gym
import numpy as np

import rewardwrap as rw
from benchmarks.speed import Row
from rewardwrap.media.images import View
from rewardwrap.simulators import gl

SIDE, HOLD, ROUNDS = 84, 5, 2
PROMISED_ERROR = 0.5


def film(env: rw.Frames, views: list[View], poses: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """One episode's frames, and the seconds that each took, by pose and view."""
    env.reset(seed=0)
    env.action_space.seed(0)
    frames, seconds = [], []
    for _ in range(poses):
        action = env.action_space.sample()
        for _ in range(HOLD):
            env.step(action)
        for view in views:
            start = time.perf_counter()
            frames.append(env.frame(view))
            seconds.append(time.perf_counter() - start)
    return np.reshape(frames, (poses, len(views), -1)), np.reshape(seconds, (poses, -1))


def compared(
    name: str, simulator: gym.Env, cameras: Sequence[int | str], poses: int = 8
) -> Iterator[Row]:
    """A row for each camera. Its gap is the mean error of 255, and its rates are medians."""
    with rw.Frames(simulator) as env:
        for camera in cameras:
            views = [View((SIDE, SIDE), camera, quality=quality) for quality in ("fast", "exact")]
            frames, seconds = zip(*(film(env, views, poses) for _ in range(ROUNDS)), strict=True)
            error = np.abs(frames[0][:, 0].astype(int) - frames[0][:, 1]).mean()
            assert error < PROMISED_ERROR, f"{name}, camera {camera}: the error is {error:.2f}"
            fast, exact = 1 / np.median(np.min(seconds, axis=0), axis=0)
            yield Row(f'{name}, camera {camera}, "fast", against "exact"', fast, exact, error)


def rows() -> Iterator[Row]:
    gl.choose_backend()
    from dm_control import manipulation

    task = rw.FromDmEnv(manipulation.load("stack_2_bricks_features"))
    # Each reset compiles a new model, so an episode's first frames also simplify the meshes.
    yield from compared("composer stack_2_bricks", task, ["front_close", -1], poses=32)
