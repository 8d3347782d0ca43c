"""The pictures in one file. Each comes as a function, so that those not wanted cost less."""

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
from rewardwrap.media.files import check_version, existing, naming
from rewardwrap.media.images import as_frame

Picture = Callable[[], np.ndarray]
"""Gives uint8 (H, W, 3). Call it before asking for the next picture, or not at all."""

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".avif", ".tif", ".tiff"}
ARRAY_SUFFIXES = {".npy", ".npz"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", ".mpg", ".mpeg", ".ogv"}


def in_file(path: Path) -> Iterator[Picture]:
    """Whatever goes wrong, the error names the file."""
    import av

    named = functools.partial(naming, path, av.FFmpegError, Image.DecompressionBombError)
    suffix = path.suffix.lower()
    read = _in_video
    if suffix in ARRAY_SUFFIXES:
        read = _in_arrays
    elif suffix in IMAGE_SUFFIXES | {".gif", ".apng"}:
        read = _in_image
    with named():
        if suffix in (".heic", ".heif"):  # FFmpeg would give one tile of the photo.
            raise ValueError("HEIC is not supported. Export it as JPEG or PNG.")
        picture = None
        for picture in read(path):
            yield named()(picture)
        if picture is None:
            raise ValueError("it has no frames.")


def is_still(source: Any) -> bool:
    """Whether `source` is the path of an image that does not move."""
    if (
        not isinstance(source, str | os.PathLike)
        or Path(source).suffix.lower() not in IMAGE_SUFFIXES
    ):
        return False
    return len(list(itertools.islice(in_file(existing(source)), 2))) == 1


def in_memory(video: Any) -> Iterator[Picture]:
    """A colour image is one frame, not a grey video that is three pixels wide or long."""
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
    """An animation is read as it plays: writers merge equal frames into one that lasts longer."""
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
    """NumPy would unpack the whole video at once."""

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


def _in_video(path: Path) -> Iterator[Picture]:
    import av

    with av.open(path) as container:
        video: Any = container.streams.best("video")
        if video is None or container.format.name == "tty":  # FFmpeg can draw a text file.
            raise ValueError("it holds no video.")
        end = 0.0
        for packet in container.demux():
            if packet.pts is not None:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index == video.index:
                for frame in packet.decode():
                    yield functools.partial(_upright, frame, video.sample_aspect_ratio or 1)
        # FFmpeg ends quietly where a file was cut off, which would make a wrong frame the goal.
        promised = (container.duration or 0) / av.time_base
        if end and promised - end > max(0.2, 0.02 * promised):
            raise ValueError(f"it is cut off after {end:.1f} of {promised:.1f} s. Copy it again.")


def _upright(frame: Any, pixel_shape: float) -> np.ndarray:
    pixels = frame.to_ndarray(format="rgb24", width=round(frame.width * pixel_shape))
    return np.rot90(pixels, round(frame.rotation / 90))
