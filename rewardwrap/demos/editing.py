"""Trims, crops and transforms videos lazily. No frame is decoded here."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rewardwrap.demos.selection import Crop, Selection
from rewardwrap.demos.transforms import transform
from rewardwrap.media import decoding
from rewardwrap.media.clips import Clip
from rewardwrap.media.files import existing, naming
from rewardwrap.media.recordings import Recording, is_recording
from rewardwrap.media.videos import Video, name_of, pictures_of

Change = Callable[[np.ndarray], np.ndarray]


def as_clip(video: Video) -> Clip:
    """Returns any video as a `Clip`, with its episode's labels. No frame is loaded."""
    if isinstance(video, Clip):
        return video
    clip = Clip(name_of(video), partial(pictures_of, video), is_episode=False)
    if isinstance(video, Recording):
        stored = vars(video)
    elif isinstance(video, str | os.PathLike) and is_recording(video):
        with naming(video), np.load(existing(video)) as file:
            stored = {
                key: file[key] for key in ("fps", "terminated", "success", "rewards") if key in file
            }
    else:
        return clip
    labels = {key: stored.get(key) for key in ("terminated", "success")}
    terminated, success = (None if value is None else bool(value) for value in labels.values())
    fps = float(stored["fps"]) if "fps" in stored else None
    return replace(
        clip,
        fps=fps,
        terminated=terminated,
        success=success,
        rewards=stored["rewards"],
        is_episode=True,
    )


def edited(video: Video, selection: Selection) -> Video:
    """The video with the selection's time range, crop and transforms."""
    if selection.start is not None or selection.end is not None:
        video = _between_times(video, selection.start or 0, selection.end, selection.fps)
    if selection.crop is not None:
        video = changed(video, partial(_crop, selection.crop, name_of(video)))
    if selection.transform:
        video = changed(video, partial(transform, selection.transform))
    return video if selection.check else replace(as_clip(video), is_checked=False)


def changed(video: Video, change: Change) -> Clip:
    """The video with `change` applied to each frame."""
    clip = as_clip(video)
    return replace(clip, pictures=partial(_changed_pictures, clip, change))


def between_frames(video: Video, first: int, stop: int | None) -> Clip:
    """The frames from `first` up to but not including `stop`."""
    clip = as_clip(video)
    keeps_the_end = stop is None or (clip.length is not None and stop >= clip.length)
    return replace(
        clip,
        name=f"{clip}, frames {first} to {'the end' if stop is None else stop - 1}",
        pictures=partial(_sliced_pictures, clip, first, stop),
        length=None,
        terminated=clip.terminated if keeps_the_end else None,
    )


def _between_times(video: Video, start: float, end: float | None, fps: float | None) -> Clip:
    clip = as_clip(video)
    if isinstance(video, str | os.PathLike) and decoding.is_container(existing(video)):
        name = f"{clip}, {start:g} s to {'the end' if end is None else f'{end:g} s'}"
        pictures = partial(decoding.in_file, existing(video), start, end or math.inf)
        return replace(clip, name=name, pictures=pictures)
    if (fps := fps or clip.fps) is None:
        raise ValueError(
            f"{clip} states no frame rate, so a time range needs 'fps' as well. "
            "With 'fps': 1, start and end count frames."
        )
    first, stop = (math.ceil(round(time * fps, 6)) for time in (start, end or 0))
    return between_frames(clip, first, stop or None)


def _sliced_pictures(clip: Clip, first: int, stop: int | None) -> Iterator[decoding.Picture]:
    picture = None
    for picture in itertools.islice(clip.pictures(), first, stop):
        yield picture
    if picture is None:
        raise ValueError(f"{clip} has no frame in the time range, which starts at frame {first}.")


def _changed_pictures(clip: Clip, change: Change) -> Iterator[decoding.Picture]:
    return (partial(lambda decode: change(decode()), picture) for picture in clip.pictures())


def _crop(box: Crop, name: str, frame: np.ndarray) -> np.ndarray:
    part = frame[box.top : box.top + box.height, box.left : box.left + box.width]
    if part.shape[:2] != (box.height, box.width):
        height, width = frame.shape[:2]
        raise ValueError(f"{name} is {width} wide and {height} high, so {box} does not fit in it.")
    return part
