"""What `progress` adds to a step beyond rendering it, in CPU time, with its fitting."""

import time

import gymnasium as gym

import rewardwrap as rw
from benchmarks.teaching.tasks import TASKS, rewarded
from rewardwrap.wrappers.frames import frames_of

WARM_UP, STEPS = 1000, 2000  # It is timed with its memory full, and refitting at its most frequent.


def milliseconds(env: gym.Env, after_step=lambda: None) -> float:
    env.reset(seed=0)
    env.action_space.seed(0)
    for step in range(WARM_UP + STEPS):
        if step == WARM_UP:
            start = time.process_time()
        *_, terminated, truncated, _ = env.step(env.action_space.sample())
        after_step()
        if terminated or truncated:
            env.reset()
    return (time.process_time() - start) / STEPS * 1000


if __name__ == "__main__":
    for task in TASKS[:2]:
        with rewarded(task, "progress") as env, task.make(quality="draft") as plain:
            view, frames = rw.terms(env)[0].view, frames_of(plain)
            frames.reserve(view)
            # MuJoCo draws at the reward's size. Elsewhere, shrinking the frame is our cost.
            draw = (lambda f=frames, v=view: f.frame(v)) if task.env.islower() else plain.render
            print(f"{task.env}: {milliseconds(env) - milliseconds(plain, draw):.2f} ms a step")
