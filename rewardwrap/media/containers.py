"""Decodes video files with PyAV, which gives timestamps, seeking and the rotation flag."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

_TOLERANCE = 1e-3  # Seconds. Matroska rounds its timestamps to milliseconds.
_TRANSPORT_PACKETS = (188, 192, 204)  # The sizes in bytes that an MPEG-TS packet can have.
_ITU601 = 5


def in_container(
    path: Path, start: float = 0.0, end: float = math.inf
) -> Iterator[Callable[[], np.ndarray]]:
    """Yields the frames from `start` up to but not including `end`, in seconds from the first."""
    import av

    with _open(path) as container:
        video = container.streams.best("video")
        # FFmpeg can render a text file as a video.
        if video is None or container.format.name == "tty":
            raise ValueError("it holds no video.")
        origin = float((video.start_time or 0) * video.time_base)
        # Other containers lack an index or true timestamps, so their frames are counted.
        is_timed = container.format.name.startswith(("mov", "matroska"))
        counted = (index / (video.guessed_rate or 1) for index in itertools.count())
        if start and is_timed:
            container.seek(int((origin + start) / video.time_base), stream=video)
        reached = 0.0
        for packet in container.demux():
            if packet.pts is not None:
                stop = (packet.pts + (packet.duration or 0)) * packet.time_base
                reached = max(reached, float(stop))
            for frame in packet.decode() if packet.stream_index == video.index else []:
                time = _TOLERANCE + ((frame.time or 0) - origin if is_timed else next(counted))
                if time >= end:
                    return
                if time >= start or not start:
                    yield functools.partial(_upright, frame, video.sample_aspect_ratio or 1)
        # FFmpeg stops silently at the end of a truncated file, so a wrong frame would be the goal.
        promised = (container.duration or 0) / av.time_base
        if reached and promised - reached > max(0.2, 0.02 * promised):
            raise ValueError(
                f"it is cut off after {reached:.1f} of {promised:.1f} s. Copy it again."
            )
        if _ends_inside_a_packet(path, container):
            raise ValueError(
                "it is cut off in the middle of a frame. Copy it again or, to use the part that "
                "is there, give a time range: {'path': ..., 'end': seconds}."
            )


def _open(path: Path) -> Any:
    import av

    try:
        return av.open(path)
    except UnicodeDecodeError:  # Older PyAV refuses a title that is not UTF-8.
        return av.open(path, metadata_errors="replace")  # type: ignore[call-overload,unused-ignore]
    except (av.error.InvalidDataError, av.error.EOFError) as error:
        raise ValueError(
            "it is not a video, or it is cut off. An mp4 has its index at the end, so it cannot be "
            "read if its recorder was not closed or its copy did not finish."
        ) from error


def _ends_inside_a_packet(path: Path, container: Any) -> bool:
    """Detects a truncated MPEG-TS or Matroska stream, whose header may state no duration."""
    import av

    if container.format.name == "mpegts":
        return all(path.stat().st_size % size for size in _TRANSPORT_PACKETS)
    if "matroska" not in container.format.name or container.duration:
        return False
    # FFmpeg reports this only in its log, whose settings belong to the whole process.
    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as lines, _open(path) as again:
            for _ in again.demux():
                pass
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)
    return any("ended prematurely" in text for _, _, text in lines)


def _upright(frame: Any, pixel_shape: float) -> np.ndarray:
    # Older PyAV applies the frame's colour space and range only if the target's are different.
    pixels = frame.to_ndarray(
        format="rgb24",
        width=round(frame.width * pixel_shape),
        dst_colorspace=_ITU601,
        src_color_range=frame.color_range,
    )
    return np.rot90(pixels, round(frame.rotation / 90))
