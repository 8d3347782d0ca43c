"""How well the fitted rewards tell expert cartpole-swingup episodes from others.

`python -m benchmarks.fitted [KIND ...]` records the episodes, fits each kind with its defaults,
and prints AUROCs of episode returns. What it has finished is kept in runs/fitted, and reused.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import rewardwrap as rw
from benchmarks.teaching.run import train
from benchmarks.teaching.tasks import TASKS
from rewardwrap.integrations.rollouts import random_policy, record_episode

FOLDER, TASK = Path("runs/fitted"), TASKS[1]
EPISODES = {"fit": 40, "unseen": 20}


def record() -> None:
    """Each episode has a seed of its own."""
    if (FOLDER / "unseen").exists():
        return
    with TASK.make() as env:
        expert = train(TASK, env, 0)
    with TASK.make(quality="draft") as env:
        policies = {"expert": expert, "random": random_policy(env, 0)}
        policies["still"] = lambda _: np.zeros(1, np.float32)
        seeds = iter(range(1000, 2000))
        for part, count in EPISODES.items():
            for name in ["expert", "random"] if part == "fit" else policies:
                returns = []
                for number in range(count):
                    episode = record_episode(env, policies[name], next(seeds), (64, 64))
                    episode.save(FOLDER / part / name / f"{number}.npz")
                    returns.append(episode.rewards.sum())
                print(f"{part} {name}: true return {np.mean(returns):.0f}")


def fit(kind: str) -> Path:
    expert, random, out = FOLDER / "fit/expert", FOLDER / "fit/random", FOLDER / kind
    if not (out / "model.safetensors").exists():
        settings = {"negatives": random} if kind == "contrastive" else {}
        if kind in ("viper", "diffusion"):
            settings = {"tokenizer": fit("tokenizer")}
        start = time.process_time()
        rw.rewards.fit(kind, [expert, random] if kind == "genrl" else expert, out, **settings)
        print(f"{kind}: fitted in {time.process_time() - start:.0f} s of CPU time", flush=True)
    return out


def variants(kind: str) -> Iterator[tuple[str, dict]]:
    """The first of each kind is its default."""
    demo = rw.Recording.load(FOLDER / "fit/expert/0.npz").frames
    if kind == "viper":
        yield from ((score, {"score": score}) for score in ("likelihood", "joint", "entropy"))
    elif kind == "diffusion":
        yield from ((score, {"score": score}) for score in ("entropy", "likelihood"))
    elif kind == "contrastive":
        yield from ((score, {"score": score, "demo": demo}) for score in ("cosine", "distance"))
    else:
        yield "video: a demo's last clip", {"video": demo}
        yield 'video: `clips="all"`', (whole := {"video": demo, "clips": "all"})
        yield 'video: `clips="all"`, `align="sequence"`', {**whole, "align": "sequence"}
        yield "control video: the first frame, held", {"video": demo[:1]}
        yield "text: the table's prompt", {"task": TASK.env}
        for text in ("a pole balanced upright", "a vertical stick standing on a cart"):
            yield f"text: {json.dumps(text)}", {"text": text}
        for text in ("a pole hanging down", "a dog running on a beach"):
            yield f"control text: {json.dumps(text)}", {"text": text}


def study(kind: str) -> None:
    model = fit(kind)
    for label, options in variants(kind):
        reward = rw.rewards.build({"type": kind, "model": model, **options})
        expert, *others = (
            [rw.score(reward, path).mean() for path in sorted((FOLDER / "unseen" / name).iterdir())]
            for name in ("expert", "random", "still")
        )
        aurocs = [mannwhitneyu(expert, o).statistic / (len(expert) * len(o)) for o in others]
        figures = [f"{value:.2f}" for value in aurocs]
        figures += [f"{np.mean(values):.3g}" for values in (expert, *others)]
        print(f"| `{kind}` | {label} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    record()
    print("| Reward | Variant | AUROC, random | AUROC, still | Expert | Random | Still |")
    print("|---|---|---|---|---|---|---|")
    for kind in sys.argv[1:] or ["viper", "diffusion", "contrastive", "genrl"]:
        study(kind)
