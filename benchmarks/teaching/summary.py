"""The results as scores: 0 is a random policy's return, and 1 the true-reward agents' mean."""

import json
from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

from benchmarks.teaching.run import result_path
from benchmarks.teaching.tasks import FOLDER, TASKS, Task, runs

REWARDS = list(dict.fromkeys(reward for _, reward, _ in runs()))
PLOT = FOLDER.parents[1] / "docs" / "pictures" / "teaching.png"


def results() -> dict[tuple[Task, str], list[dict]]:
    found = defaultdict(list)
    for task, reward, seed in runs():
        if (path := result_path(task, reward, seed)).exists():
            found[task, reward].append(json.loads(path.read_text()))
    return found


def anchors(true_runs: list[dict]) -> tuple[float, float]:
    """The returns that score 0 and 1."""
    return tuple(np.mean([[run["random"], run["return"]] for run in true_runs], axis=0))


def table() -> str:
    found, means = results(), defaultdict(list)
    rows = [["Task", "Steps", "Random", "True reward", *REWARDS[1:]]]
    rows.append(["---"] * len(rows[0]))
    for task in (task for task in TASKS if found[task, "true"]):
        low, high = anchors(found[task, "true"])
        name = task.name + ("" if task.listed else ", held out" if task.held_out else ", extra")
        rows.append([name, f"{task.steps:,}", f"{low:.0f}", f"{high:.0f}"])
        for reward in REWARDS[1:]:
            scores = [(run["return"] - low) / (high - low) for run in found[task, reward]]
            rows[-1].append(", ".join(f"{score:.2f}" for score in scores))
            if scores and task.listed:
                means[reward].append(np.mean(scores))
    totals = [f"**{np.mean(means[r]):.2f}** of {len(means[r])}" for r in REWARDS[1:] if means[r]]
    cells = iter(totals)
    rows.append(["Mean", "", "", "", *(next(cells) if means[r] else "" for r in REWARDS[1:])])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def plot() -> None:
    found = results()
    figure, lines = Figure(figsize=(12, 10), layout="constrained"), {}
    for task, axes in zip(TASKS, figure.subplots(4, 4).flat, strict=False):
        axes.set_title(task.name, fontsize=10)
        for number, reward in enumerate(REWARDS):
            for run in found[task, reward]:
                steps, returns = np.transpose(run["curve"])
                colour = f"C{number - 1}" if number else "black"
                (lines[reward],) = axes.plot(steps / 1000, returns, color=colour, linewidth=1)
    for axes in figure.axes[len(TASKS) :]:
        axes.remove()
    figure.supxlabel("thousands of agent steps")
    figure.supylabel("true return while training")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=len(REWARDS))
    figure.savefig(PLOT, dpi=80)
