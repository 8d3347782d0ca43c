"""What `watch=` costs, and its verdicts on real runs.

python -m benchmarks.watch [cost | train]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rewardwrap as rw
from benchmarks.sweep.slides import Slides
from benchmarks.teaching.sac import SAC
from benchmarks.teaching.tasks import FOLDER
from rewardwrap.state import engines
from rewardwrap.watch.report import report


class Timed:
    """Adds up the CPU time of a listener. The clock's own cost counts against it."""

    def __init__(self, listener):
        self.listener, self.seconds = listener, 0.0

    def __getattr__(self, name):
        def timed(*arguments):
            start = time.process_time()
            method(*arguments)
            self.seconds += time.process_time() - start

        method = getattr(self.listener, name)
        setattr(self, name, timed)
        return timed


def cost(name, env, steps):
    (engine,) = engines(env)
    engine.listeners[0] = timed = Timed(engine.listeners[0])
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)
    for _ in range(2):  # The first round imports TensorBoard and makes the files.
        start, timed.seconds = time.process_time(), 0.0
        for action in actions:
            if np.any(env.step(action)[2:4]) and engine.num_envs == 1:
                env.reset()
    total = time.process_time() - start
    each = f"{1e6 * timed.seconds / steps:.0f} of {1e6 * total / steps:.0f} us a step"
    print(f"{name}: {timed.seconds / total:.1%}, {each}", flush=True)
    env.close()


def costs(folder):
    for task, steps in {"Pendulum-v1": 1000, "CartPole-v1": 1000, "cartpole-swingup": 500}.items():
        name, repeat = (f"rewardwrap/{task}-v0", 8) if task.islower() else (task, 1)
        options = {"reward": FOLDER / "demos" / task, "quality": "draft", "action_repeat": repeat}
        cost(f"{task}, progress", rw.make(name, watch=folder, **options), steps)
    options = {"reward": FOLDER / "demos" / "Pendulum-v1", "watch": folder}
    cost("8 x Pendulum-v1, progress", rw.make_vec("Pendulum-v1", 8, **options), 400)
    free = rw.rewards.PerFrame(lambda frames: frames[:, 0, 0, 0])
    cost(
        "An env and a reward that do nothing",
        rw.wrap(Slides(84, 200), reward=free, watch=folder),
        4000,
    )


def motion(clips):
    """It is meant to reward swinging up, and is earned by spinning."""
    return np.abs(clips[:, 1].astype(float) - clips[:, 0]).mean((1, 2, 3)) / 4


def train(folder, seed):
    rewards = {
        "motion": rw.rewards.PerClip(motion, every=1, frames=2, window=2, size=32),
        "progress": FOLDER / "demos" / "Pendulum-v1",
    }
    for name, reward in rewards.items():
        run = folder / f"{name}-{seed}"
        with rw.make("Pendulum-v1", reward=reward, action_scale=True, watch=run) as env:
            SAC(env, seed).learn(10_000)
        print(name, seed, report(run), flush=True)


if __name__ == "__main__":
    if "train" not in sys.argv:
        with tempfile.TemporaryDirectory() as temporary:
            costs(temporary)
    if "cost" not in sys.argv:
        train(Path("runs/watch"), seed=0)
