"""Videos in whatever form people have them, read one frame at a time."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image

from rewardwrap.media import decoding, folders
from rewardwrap.media.files import PathLike, existing, replacing
from rewardwrap.media.images import View, resize
from rewardwrap.media.recordings import Recording

Video = PathLike | np.ndarray | Sequence[np.ndarray] | Recording
Videos = Video | Sequence[Video]


def find_videos(source: Any) -> list[Video]:
    """Lists the videos in a path, a folder, an array or a list of these, without decoding them.

    A folder stands for the videos and folders in it. If it holds only images, it is one video.
    """
    found: list[Any]
    if isinstance(source, Recording | Image.Image):
        found = [source]
    elif isinstance(source, str | os.PathLike):
        found = [*folders.videos_at(existing(source))]
    elif not isinstance(source, Sequence) and not hasattr(source, "shape"):
        raise TypeError(f"A video is a path or an array of frames, got {source!r}.")
    elif len(source) and _is_frames(source):
        found = [source]
    else:
        found = [video for part in source for video in find_videos(part)]
    if not found:
        suffixes = ", ".join(sorted(decoding.VIDEO_SUFFIXES | decoding.ARRAY_SUFFIXES))
        raise ValueError(f"Found no video in {source!r}. Expected numbered images or {suffixes}.")
    return found


def iter_frames(video: Video) -> Iterator[np.ndarray]:
    """Yields a video's frames as uint8 (H, W, 3). There is at least one."""
    return (picture() for picture in _pictures(video))


def count_frames(video: Video) -> int:
    return sum(1 for _ in _pictures(video))


def read_frames(video: Video, view: View, indices: Iterable[int] | None = None) -> np.ndarray:
    """Reads uint8 (T, H, W, 3) at the view's size, never holding the video at its own size."""
    wanted = None if indices is None else set(indices)
    pictures = (p for index, p in enumerate(_pictures(video)) if wanted is None or index in wanted)
    return np.stack([resize(picture(), view.size, view.crop) for picture in pictures])


def read_video(video: Video, view: View, limit: int | None = None) -> np.ndarray:
    """All of its frames or, if it has more, `limit` evenly spread from its first to its last."""
    return read_frames(video, view, spread(count_frames(video), limit) if limit else None)


def read_images(source: Any, view: View) -> np.ndarray:
    """Reads an image or a list of them as uint8 (N, H, W, 3). A video file gives its last frame."""
    images = []
    for part in source if isinstance(source, list | tuple) else [source]:
        for video in find_videos(part):
            count = count_frames(video)
            is_file = isinstance(video, str | os.PathLike) and os.path.isfile(video)
            if count > 1 and not (is_file or isinstance(video, Recording)):
                raise ValueError(
                    "Several images in a folder or an array could be goals or one video. "
                    "Pass a list of the goal images, or only the video's last frame."
                )
            images.append(read_frames(video, view, [count - 1])[0])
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
    with replacing(path) as draft, av.open(draft, "w") as container:
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001))
        stream.cctx.height, stream.cctx.width = height, width
        # Every player reads 4:2:0, but it cannot hold an odd side.
        stream.cctx.pix_fmt = "yuv444p" if height % 2 or width % 2 else "yuv420p"
        for frame in itertools.chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def _is_frames(source: Any) -> bool:
    """Whether a list or an array holds the frames of one video, rather than videos."""
    first = source[0]
    if isinstance(first, str | os.PathLike):
        return len(source) > 1 and all(map(decoding.is_still, source))
    return isinstance(first, Image.Image) or getattr(first, "ndim", 4) < 4


def _pictures(video: Any) -> Iterator[decoding.Picture]:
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
