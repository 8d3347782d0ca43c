"""`python -m benchmarks.animation` makes the README's animation from a run of the arm tutorial.

It shows the first demos beside the first test episodes, whether or not those succeeded.
"""

from pathlib import Path

import numpy as np
import tyro
from PIL import Image, ImageDraw, ImageFont

from rewardwrap.demos import find_demos, find_videos
from rewardwrap.media.images import View
from rewardwrap.media.videos import Video, read_video

SIDE, CAPTION, EPISODES, FRAMES = 208, 24, 2, 14


def frames(videos: list[Video]) -> np.ndarray:
    clips = [read_video(video, View((SIDE, SIDE)), FRAMES) for video in videos[:EPISODES]]
    return np.concatenate(clips)[:, ::-1, ::-1]  # This camera renders upside down.


def side_by_side(demo: np.ndarray, agent: np.ndarray) -> Image.Image:
    image = Image.new("RGB", (2 * SIDE + 4, SIDE + CAPTION), "white")
    for left, frame, caption in ((0, demo, "Demo video"), (SIDE + 4, agent, "Trained agent")):
        image.paste(Image.fromarray(frame), (left, CAPTION))
        centre = (left + SIDE / 2, CAPTION / 2)
        ImageDraw.Draw(image).text(centre, caption, "black", ImageFont.load_default(14), "mm")
    return image


def main(
    dataset: Path = Path("runs/door.hdf5"),
    test: Path = Path("runs/door/test"),
    out: Path = Path("docs/pictures/demo-and-agent.gif"),
) -> None:
    images = list(map(side_by_side, frames(find_demos(dataset)), frames(find_videos(test))))
    # With one palette and no dithering, the file stores only the pixels that change.
    palette = images[FRAMES // 2].quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    first.save(out, save_all=True, append_images=rest, duration=140, loop=0)


if __name__ == "__main__":
    tyro.cli(main)
