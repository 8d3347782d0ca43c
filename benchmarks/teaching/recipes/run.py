"""One run: train an agent on a recipe, and measure the true return of its final policy."""

import contextlib
import json
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeAwareObservation

import rewardwrap as rw
from benchmarks.teaching.recipes import data
from benchmarks.teaching.recipes.table import Row
from benchmarks.teaching.run import EPISODES, EVALUATION_SEED, Curve, train
from rewardwrap.integrations.rollouts import random_policy, true_return
from rewardwrap.media.files import replacing


class Balanced(gym.Wrapper):
    """Pendulum's test of success, for the `success` reward: within 8 degrees and 0.5 rad/s."""

    def step(self, action):
        observation, *rest, info = self.env.step(action)
        cosine, _, speed = observation
        is_success = bool(cosine > np.cos(np.radians(8)) and abs(speed) < 0.5)
        return observation, *rest, {**info, "is_success": is_success}


class Hanging(gym.Wrapper):
    """Starts each episode near the bottom, almost at rest."""

    def reset(self, *, seed=None, options=None):
        observation, info = self.env.reset(seed=seed, options={"x_init": 0.1, "y_init": 0.1})
        self.unwrapped.state[0] += np.pi
        return observation * np.float32([-1, -1, 1]), info


def make(row: Row, rewarded: bool) -> gym.Env:
    env, spec = Balanced(row.task.make()), row.spec()
    if row.start == "hanging":
        env = Hanging(env)
    if rewarded and spec:
        env = rw.wrap(env, reward=spec)
    is_timed = any(term["type"] == "tracking" for term in spec)
    return TimeAwareObservation(env, normalize_time=True) if is_timed else env


def run(row: Row, seed: int) -> dict:
    for term in row.spec():
        if "model" in term:
            data.fit(row.task, Path(term["model"]).name)
    folder = data.recordings(row.task)  # The specs' paths are relative to this folder.
    start = time.process_time()
    with contextlib.chdir(folder), Curve(make(row, rewarded=True)) as env:
        policy = train(row.task, env, seed)
    result = {"recipe": row.recipe, "start": row.start, "seed": seed, "steps": row.steps}
    result["cpu_seconds"] = round(time.process_time() - start)
    with make(row, rewarded=False) as testing:
        result["return"] = true_return(testing, policy, EPISODES, EVALUATION_SEED)
        if row.recipe == "true":
            random = random_policy(testing, seed)
            result["random"] = true_return(testing, random, EPISODES, EVALUATION_SEED)
    with replacing(row.result_path(seed)) as draft:
        draft.write_text(json.dumps({**result, "curve": env.binned()}) + "\n")
    return result
