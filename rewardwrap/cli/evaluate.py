"""`rewardwrap evaluate`: checks rewards on labelled episodes, and writes a report."""

from pathlib import Path
from typing import Literal

import tyro

from rewardwrap import evaluation
from rewardwrap.cli.arguments import parse_rewards
from rewardwrap.evaluation.episodes import LABELS


def evaluate(
    data: tyro.conf.Positional[Path],
    reward: tyro.conf.UseAppendAction[list[str]],
    out: Path = Path("runs/evaluation"),
    load: Path | None = None,
    stride: int = 1,
    labels: tuple[str, ...] = LABELS,
    by: Literal["quality_label", "partial_success"] | None = None,
    per_label: int | None = None,
    per_task: int | None = None,
    max_tasks: int | None = None,
    frame_step: int = 1,
    seed: int = 42,
) -> None:
    """Measures rewards on labelled episodes, tries to cheat them, and gives each a verdict.

    Args:
        data: A folder that holds successful/, suboptimal/ and failure/, a folder of recordings,
            or a CSV or JSON-lines manifest.
        reward: A demo video or a folder of them, a spec as JSON, or a .json file. In a spec's
            text, {task} stands for each episode's task.
        out: The folder for metrics.json and report.html, which replace any that are there.
        load: What the first reward has learned: a folder from rw.save, such as train's OUT/reward.
        stride: Frames per step, as action_repeat would give.
        labels: The quality labels, from worst to best.
        by: The field that ranks episodes. By default, partial_success if every row has it.
        per_label: The most episodes of each quality label in a task. By default, all.
        per_task: The most graded episodes in a task. By default, all.
        max_tasks: The most tasks. By default, all.
        frame_step: "mean" and "sum" take the value of one frame in this many, and of the last.
        seed: For sampling episodes, and for the intervals.
    """
    results = evaluation.evaluate(
        data,
        *parse_rewards(reward, load),
        out=out,
        stride=stride,
        labels=labels,
        by=by,
        per_label=per_label,
        per_task=per_task,
        max_tasks=max_tasks,
        frame_step=frame_step,
        seed=seed,
    )
    print(f"{evaluation.table(results)}\n\nWrote {out / 'report.html'} and {out / 'metrics.json'}.")
