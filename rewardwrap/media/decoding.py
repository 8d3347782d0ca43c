"""Decodes the frames of one file. Each comes as a function, so skipped frames cost less."""

import functools
import itertools
import math
import os
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from rewardwrap.media import recordings
from rewardwrap.media.containers import in_container
from rewardwrap.media.files import check_version, existing, naming
from rewardwrap.media.images import as_frame

Picture = Callable[[], np.ndarray]
"""A function that returns a uint8 frame (H, W, 3). Call it before taking the next, or never."""

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".avif", ".tif", ".tiff"}
ARRAY_SUFFIXES = {".npy", ".npz"}
ANIMATION_SUFFIXES = {".gif", ".apng"}
VIDEO_SUFFIXES = ANIMATION_SUFFIXES | {
    *(".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".mpg", ".mpeg", ".ogv"),
    *(".ts", ".mts", ".m2ts", ".flv", ".wmv", ".3gp"),
}

_LFS_POINTER = b"version https://git-lfs"


def in_file(path: Path, start: float = 0.0, end: float = math.inf) -> Iterator[Picture]:
    """Yields a file's frames. Every error names the file. Only a container takes a time range."""
    import av

    named = functools.partial(naming, path, av.FFmpegError, Image.DecompressionBombError)
    suffix = path.suffix.lower()
    with named():
        check_downloaded(path)
        if suffix in (".heic", ".heif"):  # FFmpeg would give one tile of the photo.
            raise ValueError("HEIC is not supported. Export it as JPEG or PNG.")
        if is_container(path):
            pictures = in_container(path, start, end)
        else:
            pictures = _in_arrays(path) if suffix in ARRAY_SUFFIXES else _in_image(path)
        picture = None
        for picture in pictures:
            yield named()(picture)
        if picture is None:
            raise ValueError(f"it has no frames{f' from {start:g} s on' if start else ''}.")


def check_downloaded(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ValueError("it is a Git LFS pointer, and not the data. Run `git lfs pull`.")


def is_container(path: Path) -> bool:
    """Whether FFmpeg reads the file, so that its frames have timestamps."""
    others = ARRAY_SUFFIXES | IMAGE_SUFFIXES | ANIMATION_SUFFIXES
    return path.suffix.lower() not in others and not path.is_dir()


def is_still(source: Any) -> bool:
    """Whether `source` is the path of an image that is not animated."""
    if (
        not isinstance(source, str | os.PathLike)
        or Path(source).suffix.lower() not in IMAGE_SUFFIXES
    ):
        return False
    return has_one_frame(existing(source))


def has_one_frame(path: Path) -> bool:
    return len(list(itertools.islice(in_file(path), 2))) == 1


def in_bytes(encoded: bytes) -> np.ndarray:
    """Decodes a frame that a dataset stores as PNG or JPEG."""
    import imageio.v3 as iio

    return iio.imread(encoded, plugin="pillow", index=0, mode="RGB")


def in_memory(video: Any) -> Iterator[Picture]:
    """Yields an array's frames. A colour image is one frame, not a grey video 3 pixels wide."""
    shape: Any = getattr(video, "shape", ())
    is_image = len(shape) == 2 or (len(shape) == 3 and (shape[-1] in (1, 3, 4) or shape[0] == 3))
    frames = [video] if is_image or isinstance(video, Image.Image) else video
    return (functools.partial(_rgb, frame) for frame in frames)


def _rgb(image: Any) -> np.ndarray:
    if not isinstance(image, Image.Image):
        return as_frame(image)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip this to white.
        return as_frame((np.asarray(image) >> 8).astype(np.uint8))
    return as_frame(image if image.mode in ("I", "F") else image.convert("RGB"))


def _in_image(path: Path) -> Iterator[Picture]:
    """Repeats each frame of an animation by its duration, as writers merge equal frames."""
    with Image.open(path) as image:
        # A phone's JPEG may carry a depth or gain map as a second picture.
        if image.format == "MPO" or not getattr(image, "is_animated", False):
            yield functools.partial(_rgb, image)
            return
        durations = [_duration(frame) for frame in ImageSequence.Iterator(image)]
        usual = min(statistics.multimode([time for time in durations if time] or [1]))
        for frame, duration in zip(ImageSequence.Iterator(image), durations, strict=True):
            yield from [functools.partial(_rgb, frame)] * max(1, round(duration / usual))


def _duration(frame: Image.Image) -> float:
    frame.load()
    return frame.info.get("duration", 0)


def _in_arrays(path: Path) -> Iterator[Picture]:
    stored = np.load(path, mmap_mode="r")
    if isinstance(stored, np.ndarray):
        yield from in_memory(stored)
        return
    with stored:
        if "frames" not in stored and len(stored) != 1:
            raise ValueError(f"it holds {', '.join(stored)}, and none is named 'frames'.")
        check_version(path, int(stored.get("format_version", 0)), recordings.VERSION)
        yield from in_memory(_streamed(stored, "frames" if "frames" in stored else stored.files[0]))


def _streamed(stored: Any, key: str) -> Iterable[np.ndarray]:
    """Reads an array of an .npz file frame by frame. NumPy would load the whole video at once."""

    def frames() -> Iterator[np.ndarray]:
        with file:
            for _ in range(shape[0]):
                yield np.frombuffer(file.read(math.prod(shape[1:])), np.uint8).reshape(shape[1:])

    file = stored.zip.open(f"{key}.npy")
    np.lib.format.read_magic(file)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
    if len(shape) == 4 and dtype == np.uint8 and not by_column:
        return frames()
    file.close()
    return stored[key]
