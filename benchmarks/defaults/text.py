"""`python -m benchmarks.defaults.text`: AUROCs of rewards from a sentence.

Clips of 8 steps from late in the demos are set against clips of failures. A model of images sees
the last frame of each.
"""

import functools
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.defaults import FOLDER, HELD_OUT, TASKS, auroc, experts, failures
from benchmarks.teaching.tasks import Task
from rewardwrap import encoders
from rewardwrap.encoders.blend import Blend
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import read_video, write_video
from rewardwrap.rewards.scores import projected
from rewardwrap.simulators import suite

WORDINGS = {
    "cartpole-swingup": ["a pole balanced upright on a cart", "a pole standing upright on a cart"],
    "walker-stand": ["a robot standing upright", "a two-legged figure standing tall and still"],
    "ball_in_cup-catch": ["a ball inside a cup", "a ball landing in a cup"],
    "Pendulum-v1": ["a pendulum pointing up", "a red rod standing straight up"],
    "point_mass-easy": ["a ball resting on a target in the middle", "a dot in the centre"],
    "walker-walk": ["a robot walking", "a two-legged figure striding forwards"],
}
SCENES = {
    "cartpole-swingup": "a pole and a cart",
    "walker-stand": "a robot",
    "ball_in_cup-catch": "a ball and a cup",
    "Pendulum-v1": "a pendulum",
    "point_mass-easy": "a ball and a target",
    "walker-walk": "a robot",
}
NEUTRAL = "a picture"


def leg_up(task: Task) -> np.ndarray:
    """Six still clips of a walker that lies with one leg raised, in poses that differ by task."""
    if not (path := FOLDER / task.env / "leg-up.mp4").exists():
        physics, frames = suite.load("walker", "stand").physics, []
        for number, hip in enumerate(np.linspace(1.0, 1.7, 6)):
            legs = [hip, -0.1, 0, 0.1, -0.2, 0]
            if task in HELD_OUT:
                legs = [0.5, -1.0, 0.3, hip, -0.2 * (number % 3), -0.4]
            physics.data.qpos[:] = -1.2, number / 3, -np.pi / 2, *legs
            physics.forward()
            frames.append(physics.render(120, 160, 0))
        write_video(path, frames)
    return read_video(path, View())[:, None].repeat(8, 1)


@functools.cache
def encoder_for(name: str) -> encoders.Encoder:
    return Blend() if name == "default" else encoders.load(name)


def clips_of(task: Task) -> dict[str, np.ndarray]:
    failed = failures(task, "random") + failures(task, "still")
    clips = {
        "goal": np.array([demo[end - 8 : end] for demo in experts(task) for end in (90, 126)]),
        "failures": np.array([video[end - 8 : end] for video in failed for end in (28, 49)]),
    }
    return clips | ({"leg up": leg_up(task)} if "walker" in task.env else {})


def embedded(name: str, task: Task, clips: np.ndarray) -> list[torch.Tensor]:
    """The clips (B, D), and the wordings, the scene and `NEUTRAL` for each of them, (B, N, D)."""
    if not (path := FOLDER / task.env / f"{name}.npz").exists():
        encoder = encoder_for(name)
        frames = [
            [resize(f, encoder.size, encoder.crop) for f in c[-encoder.frames :]] for c in clips
        ]
        texts = encoder.embed_text([*WORDINGS[task.env], SCENES[task.env], NEUTRAL])
        np.savez(path, *encoder.embed_with_text(np.array(frames), texts))
    return [torch.tensor(array) for array in np.load(path).values()]


def similarities(task: Task, clips: np.ndarray) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each candidate's scores for each wording."""
    for name in ("default", "xclip", "siglip"):
        seen, texts = embedded(name, task, clips)
        *goals, scene, neutral = texts.split(1, 1)
        yield name, [F.cosine_similarity(seen, goal[:, 0]).numpy() for goal in goals]
        for label, baseline in {f'"{NEUTRAL}"': neutral, "the scene": scene}.items():
            scores = [projected(seen, goal, baseline, 0.5).numpy() for goal in goals]
            yield f"{name}, baseline {label}", scores


def main() -> None:
    torch.set_num_threads(1)
    rows: dict[str, list[str]] = {}
    headings = []
    for task in TASKS + HELD_OUT:
        groups = clips_of(task)
        ends = np.cumsum([len(clips) for clips in groups.values()])[:-1]
        headings += [f"{task.env}, {name}" for name in list(groups)[1:]]
        for name, each in similarities(task, np.concatenate(list(groups.values()))):
            split = [np.split(scores, ends) for scores in each]
            for group in range(1, len(groups)):
                cell = ", ".join(f"{auroc(parts[0], parts[group]):.2f}" for parts in split)
                rows.setdefault(name, []).append(cell)
    print(f"| Reward | {' | '.join(headings)} |\n|{'---|' * (len(headings) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
