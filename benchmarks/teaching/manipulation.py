"""Does `progress` teach an arm? Success on Meta-World, beside that of the env's own reward.

`python -m benchmarks.teaching.manipulation [PATTERN ...]` makes the runs that have no result yet
and whose file names match, and then prints the table. It needs `.venv-robots`.
"""

import functools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.teaching import arms
from benchmarks.teaching.sac import SAC
from rewardwrap.media.files import replacing
from rewardwrap.rewards import Progress

RESULTS = Path(__file__).parent / "results" / "manipulation"
DEMOS = Path("runs") / "manipulation-demos"
GROUPS = {
    "first five": ("reach", "button-press", "window-open", "door-open", "drawer-open"),
    "harder three": ("lever-pull", "push", "basketball"),
    # random.Random(0).sample of the other 42 tasks' sorted names, drawn once the defaults were set.
    "first draw": ("peg-unplug-side", "pick-place", "box-close"),
    # The same, of the 36 tasks that had never been run, once the first draw's fault was fixed.
    "second draw": ("plate-slide-back-side", "push-back", "button-press-topdown"),
}
HELD_OUT = GROUPS["first draw"] + GROUPS["second draw"]
REWARDS = {"own": 0, "ten-videos": 10, "five-videos": 5, "one-video": 1}
BINS = 10


class Successes(gym.Wrapper):
    """Notes whether each training episode had a success."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.by_episode: list[bool] = []

    def reset(self, **options):
        self.by_episode.append(False)
        return self.env.reset(**options)

    def step(self, action):
        *_, info = step = self.env.step(action)
        self.by_episode[-1] |= bool(info["success"])
        return step


def runs() -> Iterator[tuple[str, str, int]]:
    for reward in REWARDS:
        for task in sum(GROUPS.values(), ()):
            is_main = REWARDS[reward] in (0, 10)
            seeds = int(is_main) if task in HELD_OUT else 1 + is_main
            yield from ((task, reward, seed) for seed in range(seeds))


def result_path(task: str, reward: str, seed: int) -> Path:
    return RESULTS / f"{task}_{reward}_{seed}.json"


@functools.lru_cache(1)
def progress(task: str, videos: int) -> Progress:
    """The seeds share a reward, as on poses it learns nothing from the agent."""
    if not (DEMOS / task / "9.mp4").exists():
        arms.film(task, DEMOS / task)
    return Progress([DEMOS / task / f"{number}.mp4" for number in range(videos)])


def rewarded(task: str, reward: str) -> gym.Env:
    if reward == "own":  # Scaled to at most 1 for each agent step, as `progress` is.
        env = arms.make(task, "training")
        return gym.wrappers.TransformReward(env, lambda paid: paid / (10 * arms.REPEAT))
    picture = {"camera": arms.CAMERA, "quality": "draft"}  # In case it falls back to pixels.
    return arms.make(task, "training", **picture, reward=progress(task, REWARDS[reward]))


def run(task: str, reward: str, seed: int) -> dict:
    steps = arms.STEPS * (2 if task in HELD_OUT else 1)
    with Successes(arms.for_agent(arms.with_quick_resets(rewarded(task, reward)))) as env:
        agent = SAC(env, seed, **arms.TRAINER)
        agent.learn(steps)
    success = arms.success_rate(task, lambda seen: agent.predict(seen, deterministic=True)[0])
    curve = [round(float(part.mean()), 2) for part in np.array_split(env.by_episode[:-1], BINS)]
    result = {"steps": steps, "success": success, "curve": curve}
    if reward != "own":
        result["route"] = progress(task, REWARDS[reward]).route
    RESULTS.mkdir(exist_ok=True)
    with replacing(result_path(task, reward, seed)) as draft:
        draft.write_text(json.dumps(result) + "\n")
    return result


def table() -> str:
    found: dict[tuple[str, str], list[float]] = {}
    for job in runs():
        if result_path(*job).exists():
            found.setdefault(job[:2], []).append(
                json.loads(result_path(*job).read_text())["success"]
            )
    rows = [["Task", *REWARDS], ["---"] * (1 + len(REWARDS))]
    for group, tasks in GROUPS.items():
        for task in tasks:
            cells = ([f"{rate:.2f}" for rate in found.get((task, r), [])] for r in REWARDS)
            rows.append([task, *map(", ".join, cells)])
        rows.append([f"Mean, {group}"])
        for reward in REWARDS:
            means = [np.mean(found[task, reward]) for task in tasks if (task, reward) in found]
            rows[-1].append(f"**{np.mean(means):.2f}**" if 0 < len(means) == len(tasks) else "")
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(patterns: list[str]) -> None:
    for job in runs():
        if not (path := result_path(*job)).exists() and any(map(path.match, patterns or ["*"])):
            print(path.stem, run(*job), flush=True)
    print(table())


if __name__ == "__main__":
    main(sys.argv[1:])
