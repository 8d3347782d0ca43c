"""`rewardwrap evaluate`: checks rewards on labelled episodes, and writes a report."""

from contextlib import nullcontext
from pathlib import Path
from typing import Literal

import tyro

from rewardwrap import evaluation
from rewardwrap.cli.arguments import parse_options, parse_rewards, parse_spec
from rewardwrap.evaluation.episodes import LABELS
from rewardwrap.registry import make


def evaluate(
    reward: tyro.conf.UseAppendAction[list[str]],
    data: tyro.conf.Positional[str | None] = None,
    env: str | None = None,
    action_repeat: int | None = None,
    options: str = "{}",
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
    """Measures how well rewards rank labelled episodes, tests for exploits, and gives a verdict.

    Args:
        data: A folder that holds successful/, suboptimal/ and failure/, a folder of recordings, a
            dataset, or a CSV or JSON-lines manifest. JSON such as {"path": ..., "camera": ...}
            selects from a dataset.
        env: A gymnasium id. The env is used to generate failures: random episodes, a recorded
            success's actions replayed from other starts, and a success that is cut short. With
            --env, DATA may be left out.
        action_repeat: The env's action repeat. Use the one that the data was recorded with.
        options: Any other options of rw.make for the env, as JSON.
        reward: A demo video or a folder of them, a spec as JSON, or a .json or .yaml file. In a
            spec's text, {task} is replaced by each episode's task.
        out: The folder for metrics.json and report.html. Earlier ones are replaced.
        load: The saved state of the first reward: a folder from rw.save, such as train's
            OUT/reward.
        stride: Frames per step, as action_repeat would give.
        labels: The quality labels, from worst to best.
        by: The field that ranks episodes. By default, partial_success if every row has it.
        per_label: The most episodes of each quality label in a task. By default, all.
        per_task: The most episodes with a partial_success in a task. By default, all.
        max_tasks: The most tasks to evaluate. By default, all.
        frame_step: The "mean" and "sum" aggregates use one frame in this many, and the last frame.
        seed: The seed for sampling episodes and for the bootstrap intervals.
    """
    settings = parse_options(options, action_repeat=action_repeat)
    if settings and env is None:
        raise ValueError("--options and --action-repeat are for the env, so they need --env.")
    # A .json file is a manifest here, and not a spec.
    source = parse_spec(data) if data and data.lstrip().startswith("{") else data
    with nullcontext() if env is None else make(env, **settings) as made:
        results = evaluation.evaluate(
            source,
            *parse_rewards(reward, load),
            env=made,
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
