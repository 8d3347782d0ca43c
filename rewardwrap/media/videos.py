"""Reads videos of every supported form, one frame at a time, and writes them."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image

from rewardwrap.media import decoding, folders
from rewardwrap.media.clips import Clip
from rewardwrap.media.files import PathLike, existing, replacing
from rewardwrap.media.images import View, resize
from rewardwrap.media.recordings import Recording

Video = PathLike | np.ndarray | Sequence[np.ndarray] | Recording | Clip
Videos = Video | Mapping[str, Any] | Sequence[Video | Mapping[str, Any]]
"""A dict chooses among the videos at its "path". See `rewardwrap.demos.Selection`."""


def name_of(video: Video, otherwise: str = "The video") -> str:
    """Returns a video's name for messages. An array has no name, and gets `otherwise`."""
    return str(video) if isinstance(video, str | os.PathLike | Clip) else otherwise


def iter_frames(video: Video) -> Iterator[np.ndarray]:
    """Yields a video's frames as uint8 (H, W, 3). There is at least one."""
    return (picture() for picture in pictures_of(video))


def count_frames(video: Video) -> int:
    if isinstance(video, Clip) and video.length is not None:
        return video.length
    return sum(1 for _ in pictures_of(video))


def read_frames(video: Video, view: View, indices: Iterable[int] | None = None) -> np.ndarray:
    """Reads uint8 (T, H, W, 3). Each frame is resized to the view as soon as it is decoded."""
    wanted = None if indices is None else set(indices)
    pictures = (
        p for index, p in enumerate(pictures_of(video)) if wanted is None or index in wanted
    )
    return np.stack([resize(picture(), view.size, view.crop) for picture in pictures])


def read_video(video: Video, view: View, limit: int | None = None) -> np.ndarray:
    """Reads all frames or, if there are more, `limit` evenly spaced from first to last."""
    return read_frames(video, view, spread(count_frames(video), limit) if limit else None)


def last_frames(videos: Sequence[Video], view: View) -> np.ndarray:
    return np.concatenate([read_frames(video, view, [count_frames(video) - 1]) for video in videos])


def spread(count: int, picks: int) -> list[int]:
    """Evenly spaced indices into `count` items, from first to last. One pick is the last."""
    return np.linspace(count - 1, 0, picks)[::-1].round().astype(int).tolist()


def write_video(path: PathLike, frames: Iterable[np.ndarray], fps: float = 30) -> None:
    """Writes uint8 (H, W, 3) frames as H.264."""
    import av

    frames = iter(frames)
    first = next(frames)
    height, width = first.shape[:2]
    with replacing(path) as draft, av.open(draft, "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001))
        context = stream.codec_context
        context.height, context.width = height, width
        # Every player reads 4:2:0, but it cannot hold an odd side.
        context.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        for frame in itertools.chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def pictures_of(video: Any) -> Iterator[decoding.Picture]:
    """Yields a function for each frame, so that a frame that is not wanted is not converted."""
    if isinstance(video, Clip):
        return video.pictures()
    if isinstance(video, str | os.PathLike):
        path = existing(video)
        video = folders.images_in(path) if path.is_dir() else [path]
    elif isinstance(video, Recording):
        video = video.frames
    if not isinstance(video, Image.Image) and not len(video):
        raise ValueError("The video has no frames.")
    if isinstance(video, Sequence) and isinstance(video[0], str | os.PathLike):
        return itertools.chain.from_iterable(decoding.in_file(existing(path)) for path in video)
    return decoding.in_memory(video)
