"""`python -m benchmarks.report` makes the report in docs/evaluation.md, and its picture.

Three rewards are made from the teaching benchmark's demos of cartpole-swingup. They are tried on
other episodes: a trained agent's, that agent's with some of its actions random, and a random one's.
"""

import shutil
from pathlib import Path

import numpy as np

from benchmarks.teaching.run import train
from benchmarks.teaching.tasks import TASKS
from rewardwrap.evaluation import evaluate, table
from rewardwrap.integrations.rollouts import random_policy, record_episode

TASK = TASKS[1]
RANDOM_SHARES = [0] * 5 + [0.45] * 5 + [1] * 5
DEMO = str(TASK.demos / "0.mp4")
ORCA = {"demo_frames": 20, "temperature": 1, "smoothing": 3}
DINOV2 = {"encoder": "dinov2", "size": 84}
REWARDS = [
    {"type": "progress", "demo": str(TASK.demos)},
    {"type": "similarity", "image": DEMO, "name": "goal frame (DINOv2)", **DINOV2},
    {"type": "tracking", "demo": DEMO, "name": "ORCA (DINOv2)", **DINOV2, **ORCA},
]


def record(folder: Path) -> None:
    with TASK.make() as env:
        expert = train(TASK, env, seed=0)
    rng = np.random.default_rng(0)
    with TASK.make(quality="draft") as env:
        random = random_policy(env, seed=0)
        for number, share in enumerate(RANDOM_SHARES):

            def policy(observation, share=share):
                return (random if rng.random() < share else expert)(observation)

            episode = record_episode(env, policy, number, (180, 240))
            episode.save(folder / f"episode_{number:03}.npz")


def photograph(report: Path, picture: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 900})
        page.goto(report.absolute().as_uri())
        page.locator("#step").fill("44")
        page.locator("#step").blur()
        page.wait_for_function(
            "() => screens.every(s => s.video.readyState > 1 && !s.video.seeking)"
        )
        page.screenshot(path=picture, full_page=True)


if __name__ == "__main__":
    out = Path("runs/report")
    if len(list((data := out / TASK.env).glob("*.npz"))) < len(RANDOM_SHARES):
        record(data)
    print(table(evaluate(data, *REWARDS, out=out)))
    photograph(out / "report.html", Path("docs/pictures/evaluation.png"))
