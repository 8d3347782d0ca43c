"""`python -m benchmarks.defaults.genrl [STEPS]`: what genrl pays with a whole demo as its prompt.

Each task's model is fitted to three demos and three random episodes. Each of those demos is then
the prompt in turn, and the other episodes are scored.
"""

import sys

import numpy as np
import torch

import rewardwrap as rw
from benchmarks.defaults import FOLDER, TASKS, experts, failures
from rewardwrap import encoders


def main(steps: str = "300") -> None:
    torch.set_num_threads(1)
    print("| Task | `clips` | Expert | Random | Still | Prompts that put the expert first |")
    print("|---|---|---|---|---|---|")
    for task in TASKS:
        demos, random = experts(task), failures(task, "random")
        model, unseen = FOLDER / task.env / f"genrl-{steps}", [demos[3:], random[3:]]
        unseen.append(failures(task, "still"))
        if not (model / "model.safetensors").exists():
            settings = {"steps": int(steps), "batch": 16, "runs": 24, "validation": 0}
            rw.rewards.fit("genrl", demos[:3] + random[:3], model, **settings)
        encoder = encoders.load("xclip")
        for clips in ("all", "last"):
            means = []
            for demo in demos[:3]:
                spec = {"model": model, "video": demo, "clips": clips, "encoder": encoder}
                reward = rw.rewards.GenRL(**spec, every=128)
                means.append([np.mean([rw.score(reward, e).mean() for e in own]) for own in unseen])
            figures = " | ".join(f"{value:.2f}" for value in np.mean(means, 0))
            wins = (np.argmax(means, 1) == 0).sum()
            print(f"| {task.env} | {clips} | {figures} | {wins} of 3 |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
