"""Selects a goal frame from a video, by its index or by a sentence."""

import itertools

import numpy as np

from rewardwrap.checks import check_int
from rewardwrap.encoders import Encoder
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video, count_frames, iter_frames, read_frames
from rewardwrap.rewards.scores import average, compare

_CHUNK = 16


def numbered_frame(video: Video, view: View, index: int) -> np.ndarray:
    """A negative index counts from the end."""
    count = count_frames(video)
    if check_int("frame", index, minimum=-count) >= count:
        raise ValueError(f"frame={index}, but the goal video has only {count} frames.")
    return read_frames(video, view, [int(index) % count])[0]


def best_match(video: Video, texts: list[str], encoder: Encoder) -> int:
    """The number of the frame that has the highest cosine with the mean of `texts`."""
    goal, cosines = average(encoder.embed_text(texts)), []
    frames = (resize(frame, encoder.size, encoder.crop) for frame in iter_frames(video))
    while chunk := list(itertools.islice(frames, _CHUNK)):
        cosines += compare("cosine", encoder.embed(np.array(chunk)[:, None]), goal)[:, 0].tolist()
    return int(np.argmax(cosines))
