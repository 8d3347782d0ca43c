"""`python -m benchmarks.pretrained [WORD]`: how well each pretrained reward ranks, and its cost.

Episodes run from hopeless to perfect with no agent: unseen springs pull every joint towards the
goal pose, harder in each episode, while the random actions get smaller.
"""

import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.stats
import torch

import rewardwrap as rw
from benchmarks.teaching.tasks import FOLDER
from rewardwrap.integrations.rollouts import record_episode
from rewardwrap.simulators import suite

EPISODES, STEPS, SIZE, STIFFEST = 16, 48, (240, 320), 4.5


class Task(NamedTuple):
    name: str
    repeat: int
    text: str
    baseline: str

    @property
    def demo(self) -> str:
        """It has two frames for each step."""
        return str(FOLDER / "demos" / self.name / "0.mp4")


TASKS = [
    Task("walker-stand", 4, "a robot standing upright", "a robot"),
    Task("cartpole-swingup", 8, "a pole balanced upright on a cart", "a pole and a cart"),
]


def episodes(task: Task) -> Iterator[rw.Recording]:
    simulator = suite.load(*task.name.split("-"))
    model = simulator.physics.model
    damping, random = model.dof_damping.copy(), np.random.default_rng(0)
    env = rw.wrap(
        rw.FromDmEnv(simulator), action_repeat=task.repeat, episode_length=STEPS, quality="fast"
    )
    for seed, skill in enumerate(np.linspace(0, 1, EPISODES)):
        model.jnt_stiffness[:] = model.dof_M0 * (STIFFEST * skill) ** 2
        model.dof_damping[:] = damping + model.dof_M0 * STIFFEST * skill**2
        actions = iter((1 - skill) * random.uniform(-1, 1, (STEPS, model.nu)))
        yield record_episode(env, lambda _: next(actions), seed, SIZE)  # noqa: B023


def rewards(task: Task) -> Iterator[tuple[str, dict[str, Any], int]]:
    """Each reward's name and spec, and one in how many frames it is given."""
    for tokens in ("class", "patches"):
        encoder = {"model": "dinov2", "tokens": tokens}
        image = {"type": "similarity", "image": task.demo, "encoder": encoder}
        yield f"image, DINOv2 {tokens}", image, 4
        yield f"image, DINOv2 {tokens}, 84 px", {**image, "size": 84}, 4
    text = {"type": "similarity", "text": task.text}
    yield "text, SigLIP", {**text, "encoder": "siglip"}, 4
    yield "text with baseline, SigLIP", {**text, "encoder": "siglip", "baseline": task.baseline}, 4
    yield "text, X-CLIP", {**text, "encoder": "xclip", "every": 16}, 1
    yield "video, X-CLIP", {"type": "similarity", "video": task.demo, "every": 16}, 1
    for align in ("time", "initial", "sequence", "orca", "ot", "temporal_ot"):
        published = {"demo_frames": 20, "temperature": 1, "smoothing": 3}
        own = published if align == "orca" else {"stride": 2}
        spec = {"type": "tracking", "demo": task.demo, "align": align, "size": 84}
        yield f"tracking, {align}", spec | own | {"encoder": "dinov2"}, 1
    learned = {"type": "forward_backward", "video": task.demo, "size": 84, "warmup": 300}
    yield "forward_backward", {**learned, "training": {"learning_rate": 1e-3, "tau": 0.1}}, 1


def warm_up(reward: Any, recordings: list[rw.Recording]) -> None:
    """Trains `forward_backward` on the episodes that it is then to rank."""
    steps = []
    for recording in recordings:
        states, actions = reward.features(recording.frames), recording.actions
        steps.append((states[:-2], actions[:-1], states[1:-1], actions[1:], np.zeros(STEPS - 1)))
    columns, random = (
        [np.concatenate(part) for part in zip(*steps, strict=True)],
        np.random.default_rng(0),
    )
    while True:
        rows = random.integers(len(columns[0]), size=128)
        if not reward.train(*(column[rows] for column in columns)):
            return


def measure(spec: dict[str, Any], stride: int, recordings: list[rw.Recording]) -> list[float]:
    """Spearman's correlation over what is scored and over returns, and CPU ms for each step."""
    (reward,) = rw.rewards.build(spec)
    if reward.kind == "forward_backward":
        warm_up(reward, recordings)
    rw.score(reward, recordings[0], stride=STEPS)  # Loads the model and embeds the goal.
    start = time.process_time()
    paid = np.array([rw.score(reward, r, stride=stride, per_step=True) for r in recordings])
    cost = 1000 * (time.process_time() - start) / paid.size
    true = np.array([recording.rewards for recording in recordings])
    if reward.needs.frames:
        every = reward.needs.every
        ours, theirs = paid[:, every - 1 :: every], true.reshape(EPISODES, -1, every).sum(-1)
    else:
        ours, theirs = paid, true[:, stride - 1 :: stride]
    pairs = [(ours.ravel(), theirs.ravel()), (paid.sum(1), true.sum(1))]
    return [*(scipy.stats.spearmanr(*pair).statistic for pair in pairs), cost]


def main(word: str = "") -> None:
    torch.set_num_threads(1)
    rows: dict[str, list[list[float]]] = {}
    for task in TASKS:
        recordings = list(episodes(task))
        means = [round(r.rewards.mean() / task.repeat, 2) for r in recordings]
        print(f"{task.name}, mean true reward of each episode:", *means, flush=True)
        for name, spec, stride in rewards(task):
            if word in name:
                rows.setdefault(name, []).append(measure(spec, stride, recordings))
    headings = [f"{task.name}, {over}" for task in TASKS for over in ("steps", "returns")]
    print(f"| Reward | {' | '.join(headings)} | CPU ms a step |\n|{'---|' * 6}")
    for name, results in rows.items():
        correlations = " | ".join(f"{value:.2f}" for result in results for value in result[:2])
        print(f"| {name} | {correlations} | {np.mean([result[2] for result in results]):.1f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
