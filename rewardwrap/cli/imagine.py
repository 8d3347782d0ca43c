"""`rewardwrap imagine`: shows what a prompt means to a GenRL model."""

from pathlib import Path
from typing import Any

import tyro

from rewardwrap import rewards
from rewardwrap.cli.arguments import parse_options
from rewardwrap.media.images import resize
from rewardwrap.media.videos import write_video


def imagine(
    model: tyro.conf.Positional[Path],
    out: Path,
    text: str | None = None,
    video: Path | None = None,
    task: str | None = None,
    options: str = "{}",
) -> None:
    """Writes a video of the target sequence that a genrl reward infers from its prompt.

    Args:
        model: A folder from `rewardwrap fit genrl`.
        out: The .mp4 file to write. An existing file is refused.
        text: The prompt, as a sentence.
        video: The prompt, as a video.
        task: A dm_control task, such as walker-walk, whose built-in sentence is the prompt.
        options: Any other arguments of the reward, as JSON.
    """
    if out.suffix.lower() != ".mp4" or out.exists():
        raise ValueError(f"--out must name an .mp4 file that does not exist yet, got {out}.")
    spec = parse_options(options, type="genrl", model=model, video=video, task=task)
    spec |= {} if text is None else {"text": text}
    reward: Any = rewards.build(spec)[0]
    write_video(out, (resize(frame, (256, 256)) for frame in reward.imagine()), fps=8)
    print(f"Wrote {out}.")
