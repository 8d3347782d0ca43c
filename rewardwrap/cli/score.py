"""`rewardwrap score`: what rewards pay for each step of one video."""

import csv
import io
import json
from pathlib import Path

import tyro

from rewardwrap import offline
from rewardwrap.checks import check_choice, check_positive
from rewardwrap.cli.arguments import check_not_input, parse_options, parse_rewards, parse_spec
from rewardwrap.demos import find_videos
from rewardwrap.engine.reward import Reward
from rewardwrap.evaluation.curves import unused_name
from rewardwrap.evaluation.pictures import Curves, annotated, write_plot
from rewardwrap.extras import require
from rewardwrap.media.files import replacing
from rewardwrap.media.videos import write_video

_PLOTS = (".png", ".svg", ".pdf")


def score(
    video: tyro.conf.Positional[str],
    reward: tyro.conf.UseAppendAction[list[str]],
    out: tyro.conf.UseAppendAction[tuple[Path, ...]] = (),
    load: Path | None = None,
    stride: int = 1,
    terminated: bool | None = None,
    options: str = "{}",
    fps: float = 30,
) -> None:
    """Prints each step's reward as CSV. Frame 0 is the reset, and step t is scored on frame t.

    Args:
        video: A video file, a folder of images, a recording, or a dataset's episode as JSON.
        reward: A demo video or a folder of them, a spec as JSON, or a .json or .yaml file.
        out: Also write a .csv, a plot (.png, .svg or .pdf), or the video with its curves (.mp4).
        load: The first reward's saved state: a folder from rw.save, such as train's OUT/reward.
        stride: Frames per step, as action_repeat would give.
        terminated: Whether the episode terminated. By default False, or what a recording says.
        options: The options of reset, as JSON. They give the goal if the reward has a goal_key.
        fps: Steps per second in the .mp4.
    """
    source, fps = parse_spec(video), check_positive("fps", fps)
    for path in out:
        if check_choice("kind of --out", path.suffix.lower(), (".csv", *_PLOTS, ".mp4")) in _PLOTS:
            require("matplotlib", "report")
        check_not_input(path, [source, *map(parse_spec, reward)])
    rewards: dict[str, list[Reward]] = {}
    for terms in map(offline.terms_of, parse_rewards(reward, load)):
        rewards[unused_name(terms, rewards)] = terms
    reset = parse_options(options)
    for key in (
        key for terms in rewards.values() for term in terms for key in term.needs.reset_info
    ):
        if key not in reset:
            example = json.dumps({key: "NAME"})
            raise ValueError(
                "The reward takes its goal from the reset's options. Pick one with --options "
                f"'{example}'."
            )
    curves = {
        name: offline.score(
            terms, source, stride=stride, terminated=terminated, options=reset, per_step=True
        )
        for name, terms in rewards.items()
    }
    print(text := _as_csv(curves), end="")
    for path in out:
        if path.suffix.lower() in _PLOTS:
            write_plot(path, curves)
        elif path.suffix.lower() == ".mp4":
            frames = (step[0] for step in offline.steps_of(find_videos(source)[0], stride, None))
            write_video(path, annotated(frames, curves), fps)
        else:
            with replacing(path) as draft:
                draft.write_text(text, encoding="utf-8")


def _as_csv(curves: Curves) -> str:
    """Columns are named reward/NAME, as in `info`, so a spreadsheet never sees a formula."""
    rows = enumerate(zip(*(values.tolist() for values in curves.values()), strict=True), 1)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["step", *(f"reward/{name}" for name in curves)])
    writer.writerows([step, *values] for step, values in rows)
    return text.getvalue()
