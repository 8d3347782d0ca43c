"""The runs of the benchmark, and the table of their results. All of them train SAC on Pendulum."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from benchmarks.teaching.summary import anchors
from benchmarks.teaching.tasks import FOLDER, TASKS, Task

SPECS = FOLDER.parents[1] / "docs" / "examples" / "recipes"


class Row(NamedTuple):
    """One recipe in one setting.

    Attributes:
        recipe: The name of a spec in `SPECS`, or "true" for the env's own reward.
        start: "random" is the env's own. From "hanging", exploration rarely reaches the top.
        seeds: Seed 0 is kept for tuning.
    """

    recipe: str
    steps: int
    start: str = "random"
    seeds: tuple[int, ...] = (1, 2)

    @property
    def task(self) -> Task:
        return TASKS[0]._replace(steps=self.steps)

    def spec(self) -> list[dict]:
        if self.recipe == "true":
            return []
        return yaml.safe_load((SPECS / f"{self.recipe}.yaml").read_text())

    def result_path(self, seed: int) -> Path:
        name = f"{self.recipe}_{self.start}_{self.steps}_{seed}.json"
        return FOLDER / "recipes" / "results" / name

    def results(self) -> list[dict]:
        paths = map(self.result_path, self.seeds)
        return [json.loads(path.read_text()) for path in paths if path.exists()]


MORE_SEEDS = (1, 2, 3, 4, 5)
TRUE = {start: Row("true", 12_000, start, seeds=(1,)) for start in ("random", "hanging")}
ROWS = [
    Row("similarity", 8000),
    Row("orca", 8000),
    Row("orca_dinov2", 12_000),
    Row("temporal_ot", 8000),
    Row("viper", 8000),
    Row("contrastive", 8000),
    Row("genrl", 8000, seeds=(1,)),
    Row("genrl", 12_000),
    Row("diffusion", 6000, seeds=MORE_SEEDS),
    Row("forward_backward", 6000, seeds=MORE_SEEDS),
    Row("sparse", 6000, seeds=MORE_SEEDS),
    Row("diffusion", 8000, "hanging", seeds=(1,)),
    Row("sparse", 8000, "hanging"),
]


def table() -> str:
    """A score of 0 is a random policy's return, and 1 is that of the true reward's agent."""
    lines = [["Recipe", "Start", "Steps", "Score of each seed", "CPU ms a step"], ["---"] * 5]
    for row in ROWS:
        if (runs := row.results()) and (true_runs := TRUE[row.start].results()):
            low, high = anchors(true_runs)
            scores = ", ".join(f"{(run['return'] - low) / (high - low):.2f}" for run in runs)
            cost = np.mean([1000 * run["cpu_seconds"] / run["steps"] for run in runs])
            lines.append([f"`{row.recipe}`", row.start, f"{row.steps:,}", scores, f"{cost:.0f}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
