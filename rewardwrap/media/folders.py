"""What a folder stands for: the videos in it, or one video of numbered images."""

import itertools
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

from rewardwrap.media.decoding import ARRAY_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES
from rewardwrap.media.recordings import is_recording

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")


def videos_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    entries = _entries(path)
    # `rewardwrap record` saves each episode twice, and the recording is the lossless copy.
    lossless = {entry.stem for entry in entries if _is(entry, {".npz"}) and is_recording(entry)}
    found = []
    for entry in entries:
        is_video = _is(entry, VIDEO_SUFFIXES) and entry.stem not in lossless
        if is_video or _is(entry, ARRAY_SUFFIXES) or entry.is_dir():
            found += videos_at(entry)
    stems = {video.stem for video in found}  # An image named after a video is its thumbnail.
    images = [entry for entry in entries if _is(entry, IMAGE_SUFFIXES) and entry.stem not in stems]
    if found and sum(bool(_NUMBER.search(image.stem)) for image in images) > 1:
        raise ValueError(
            f"{path} holds both numbered images and {found[0].relative_to(path)}, and either could "
            "be the video. Name the one you mean, or give the images a folder of their own."
        )
    return found or ([path] if images else [])


def images_in(folder: Path) -> list[Path]:
    """The frames in order. A stray image would silently become one, so it is refused."""
    images = [entry for entry in _entries(folder) if _is(entry, IMAGE_SUFFIXES)]
    for before, image in itertools.pairwise(images):
        if _order(before)[::2] != _order(image)[::2] or _order(before) == _order(image):
            raise ValueError(
                f"The images in {folder} must differ only in their numbers, but it holds "
                f"{before.name!r} and {image.name!r}. Move what is not a frame elsewhere."
            )
    return images


def _entries(folder: Path) -> list[Path]:
    """What a folder shows, with 2 before 10."""
    shown = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    return sorted(shown, key=_order)


def _order(path: Path) -> list[Any]:
    """Text and numbers by turns."""
    parts = _NUMBER.split(path.stem.lower())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]


def _is(path: Path, suffixes: set[str]) -> bool:
    return path.suffix.lower() in suffixes
