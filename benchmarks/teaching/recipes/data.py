"""The videos and the fitted models that the recipes name. Each is made once, on first use."""

import shutil
import time
from pathlib import Path

import rewardwrap as rw
from benchmarks.teaching.run import DEMO_SEED, train
from benchmarks.teaching.tasks import Task
from rewardwrap.integrations.rollouts import random_policy, record_episode

FOLDER = Path("runs/recipes").absolute()
EPISODES, SIZE = 20, (64, 64)
SHORT_FIT = {"steps": 1000, "runs": 100}


def recordings(task: Task) -> Path:
    """The task's folder. `demos/` holds H.264 videos, `expert/` and `random/` lossless episodes."""
    folder = FOLDER / task.env
    shutil.copytree(task.demos, folder / "demos", dirs_exist_ok=True)
    if (folder / "random" / f"{EPISODES - 1}.npz").exists():
        return folder
    with task.make() as env:
        expert = train(task, env, 0)
    with task.make(quality="draft") as env:
        for name, policy in {"expert": expert, "random": random_policy(env, 0)}.items():
            for number in range(EPISODES):
                episode = record_episode(env, policy, DEMO_SEED + number, SIZE)
                episode.save(folder / name / f"{number}.npz")
    return folder


def fit(task: Task, kind: str) -> Path:
    folder = recordings(task)
    expert, random, out = folder / "expert", folder / "random", folder / "models" / kind
    if not (out / "model.safetensors").exists():
        settings = {"contrastive": {"negatives": random}, "genrl": SHORT_FIT}.get(kind, {})
        if kind in ("viper", "diffusion"):
            settings = {"tokenizer": fit(task, "tokenizer")}
        start = time.process_time()
        rw.rewards.fit(kind, [expert, random] if kind == "genrl" else expert, out, **settings)
        print(f"Fitted {kind} in {time.process_time() - start:.0f} s of CPU time.", flush=True)
    return out
