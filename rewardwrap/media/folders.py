"""The order of the files in a folder, and a folder of numbered images as one video."""

import itertools
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from rewardwrap.media.decoding import IMAGE_SUFFIXES

NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")


def images_in(folder: Path) -> list[Path]:
    images = [entry for entry in entries_of(folder) if entry.suffix.lower() in IMAGE_SUFFIXES]
    check_numbering(images)
    return images


def check_numbering(images: Sequence[Path]) -> None:
    """Raises unless the names differ only in numbers, as a stray image would become a frame."""
    for before, image in itertools.pairwise(images):
        first, second = name_parts(before), name_parts(image)
        if first[::2] != second[::2] or first == second:
            raise ValueError(
                f"The images in {image.parent} must differ only in their numbers, but it holds "
                f"{before.name!r} and {image.name!r}. Move what is not a frame elsewhere."
            )


def entries_of(folder: Path) -> list[Path]:
    """Lists a folder's visible entries in natural order, with 2 before 10."""
    shown = sorted(path for path in folder.iterdir() if path.name[0] != ".")
    return sorted(shown, key=name_parts)


def name_parts(path: Path) -> list[Any]:
    """Splits a file's name into alternating text and numbers."""
    parts = NUMBER.split(path.stem.lower())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]
