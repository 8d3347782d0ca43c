"""Videos in whatever form people have them, read one frame at a time."""

import itertools
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from rewardwrap.media.files import PathLike, replacing
from rewardwrap.media.images import View, as_frame, resize
from rewardwrap.media.recordings import Recording

Video = PathLike | np.ndarray | Sequence[np.ndarray] | Recording
Videos = Video | Sequence[Video]

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff"}
ARRAY_SUFFIXES = {".npy", ".npz"}
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", ".mpg", ".mpeg", ".ogv"}


def find_videos(source: Any) -> list[Video]:
    """Lists the videos in a path, a folder, an array or a list of these, without decoding them.

    A folder stands for the videos and folders in it. If it holds only images, it is one video.
    """
    if isinstance(source, Recording):
        return [source]
    if isinstance(source, str | os.PathLike):
        found = _videos_at(_existing(source))
    elif not isinstance(source, Sequence) and not hasattr(source, "shape"):
        raise TypeError(f"A video is a path or an array of frames, got {source!r}.")
    elif len(source) and getattr(source[0], "ndim", 4) < 4:
        found = [source]
    else:
        found = [video for part in source for video in find_videos(part)]
    if not found:
        suffixes = ", ".join(sorted(VIDEO_SUFFIXES | ARRAY_SUFFIXES))
        raise ValueError(f"Found no video in {source!r}. Expected numbered images or {suffixes}.")
    return found


def iter_frames(video: Video) -> Iterator[np.ndarray]:
    """Yields a video's frames as uint8 (H, W, 3). There is at least one."""
    import av

    is_path = isinstance(video, str | os.PathLike)
    frame = None
    try:
        for image in _images(video):
            yield (frame := as_frame(image))
    except FileNotFoundError:
        raise
    except (av.FFmpegError, OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"Cannot read {video if is_path else 'the video'}: {error}") from error
    if frame is None:
        raise ValueError(f"{video if is_path else 'The video'} has no frames.")


def read_video(video: Video, view: View, limit: int | None = None) -> np.ndarray:
    """Reads uint8 (T, H, W, 3) at the view's size, never holding the video at its own size.

    With `limit`, a longer video gives that many frames, evenly spread from its first to its last.
    """
    frames: Iterable[np.ndarray] = iter_frames(video)
    if limit is not None:
        count = sum(1 for _ in iter_frames(video))
        wanted = set(spread(count, min(count, limit)))
        frames = (frame for index, frame in enumerate(frames) if index in wanted)
    return np.stack([resize(frame, view.size, view.crop) for frame in frames])


def read_images(source: Any, view: View) -> np.ndarray:
    """Reads an image or a list of them as uint8 (N, H, W, 3). A video file gives its last frame."""
    images = []
    for part in source if isinstance(source, list | tuple) else [source]:
        for video in find_videos(part):
            frames = read_video(video, view, limit=2)
            is_file = isinstance(video, str | os.PathLike) and os.path.isfile(video)
            if len(frames) > 1 and not (is_file or isinstance(video, Recording)):
                raise ValueError(
                    "Several images in a folder or an array could be goals or one video. "
                    "Pass a list of the goal images, or only the video's last frame."
                )
            images.append(frames[-1])
    if not images:
        raise ValueError("The list of images is empty.")
    return np.stack(images)


def spread(count: int, picks: int) -> list[int]:
    """Evenly spaced indices into `count` items, from first to last. One pick is the last."""
    return np.linspace(count - 1, 0, picks)[::-1].round().astype(int).tolist()


def write_video(path: PathLike, frames: Iterable[np.ndarray], fps: float = 30) -> None:
    """Writes uint8 (H, W, 3) frames as H.264."""
    import av

    frames = iter(frames)
    first = next(frames)
    height, width = first.shape[:2]
    with replacing(path) as draft, av.open(str(draft.absolute()), "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001))
        stream.height, stream.width = height, width
        # Every player reads 4:2:0, but it cannot hold an odd side.
        stream.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        for frame in itertools.chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def _existing(path: PathLike) -> Path:
    found = Path(path).expanduser().absolute()
    if not os.fspath(path) or not found.exists():
        raise FileNotFoundError(f"There is no file or folder {os.fspath(path)!r} (at {found}).")
    return found


def _entries(folder: Path) -> list[Path]:
    """What a folder shows, with 2 before 10."""

    def order(path: Path) -> list[Any]:
        parts = re.split(r"([0-9]+)", path.name.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted((path for path in folder.iterdir() if path.name[0] != "."), key=order)


def _images_in(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in IMAGE_SUFFIXES]


def _videos_at(path: Path) -> list[Video]:
    if not path.is_dir():
        return [path]
    entries = _entries(path)
    # `rewardwrap record` saves each episode twice, and the arrays are the lossless copy.
    lossless = {entry.stem for entry in entries if entry.suffix.lower() in ARRAY_SUFFIXES}
    found: list[Video] = []
    for entry in entries:
        suffix = entry.suffix.lower()
        is_video = suffix in VIDEO_SUFFIXES and entry.stem not in lossless
        if is_video or suffix in ARRAY_SUFFIXES or entry.is_dir():
            found += _videos_at(entry)
    return found or ([path] if _images_in(path) else [])


def _images(video: Video) -> Iterable[Any]:
    if isinstance(video, Recording):
        return video.frames
    if not isinstance(video, str | os.PathLike):
        return _frames_in(video)
    path = _existing(video)
    suffix = path.suffix.lower()
    if path.is_dir():
        return map(_read_image, _images_in(path))
    if suffix in IMAGE_SUFFIXES:
        return [_read_image(path)]
    if suffix in ARRAY_SUFFIXES:
        return _frames_in(_read_array(path))
    return _decode(path)


def _frames_in(array: Any) -> Iterable[Any]:
    """A colour image is one frame, not a grey video that is three pixels wide."""
    shape = getattr(array, "shape", ())
    return [array] if len(shape) == 2 or (len(shape) == 3 and shape[-1] in (1, 3, 4)) else array


def _read_image(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def _read_array(path: Path) -> np.ndarray:
    stored = np.load(path, mmap_mode="r")
    if isinstance(stored, np.ndarray):
        return stored
    with stored:
        if "frames" not in stored and len(stored) != 1:
            raise ValueError(f"it holds {', '.join(stored)}, and none is named 'frames'.")
        return stored["frames" if "frames" in stored else stored.files[0]]


def _decode(path: Path) -> Iterator[np.ndarray]:
    import av

    with av.open(str(path)) as container:
        for stream in container.streams.video[:1]:
            for frame in container.decode(stream):
                yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
