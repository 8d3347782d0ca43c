"""Finds where one episode of a video ends and the next begins.

A reset shows as a jump: one step that changes the image much more than the steps around it. A
title, a pop-up, dropped frames and a light that comes on are jumps too. A jump is therefore a reset
only if it undoes a gradual change, and the video then repeats that change.
"""

import warnings
from dataclasses import replace

import numpy as np
from PIL import Image

from rewardwrap.demos.editing import as_clip, between_frames
from rewardwrap.media.videos import Video, count_frames, iter_frames

_THUMBNAIL = (20, 20)
# A wide blur makes the distance between two pictures grow with how far a thin object has moved.
_BLUR = np.exp(-0.5 * ((np.linspace(0, 19, 6)[:, None] - np.arange(20)) / 5) ** 2)
_BLUR = (_BLUR / _BLUR.sum(1, keepdims=True)).astype(np.float32)
_NOISE = 0.05  # Steps below this RMS change of the blurred image, in grey levels, are noise.
_NEIGHBOURS = 3  # The steps on each side that a jump is compared with.
# A jump must be this many times the steps on its faster side, and on its slower side. An episode
# may end or start at full speed, but seldom both.
_OVER_FAST, _OVER_SLOW = 1.25, 5
_NEAR = 0.5  # Two frames are alike if they differ by less than this fraction of the jump.
# An episode is at rest if its last frames differ by less than this fraction of the jump.
_AT_REST = 0.1
_SHORTEST = 5  # The fewest frames in an episode.


def split_episodes(video: Video) -> list[Video]:
    """The episodes in a video, or the video itself if it holds one. Decodes it once."""
    clip = as_clip(video)
    if clip.is_episode or (isinstance(video, np.ndarray) and count_frames(video) <= _SHORTEST):
        return [video]
    thumbnails = np.array([thumbnail(frame) for frame in iter_frames(clip)])
    spans = episode_spans(thumbnails)
    if len(spans) == 1:
        return [video]
    starts = [first for first, _ in spans[1:]]
    *lengths, last = (stop - first for first, stop in spans)
    # A recording that was stopped during an episode would give a demo with a false goal.
    is_unfinished = last < min(lengths) / 2
    spans = spans[:-1] if is_unfinished else spans
    rest = f" The unfinished one at its end ({last} frames) is left out." if is_unfinished else ""
    warnings.warn(
        f"{clip} jumps back to the start at frame {', '.join(map(str, starts))}, so it is read as "
        f"{len(spans)} episode{'s' * (len(spans) > 1)}.{rest} 'split': False keeps it whole.",
        stacklevel=2,
    )
    return [
        replace(between_frames(clip, first, stop), length=stop - first, is_episode=True)
        for first, stop in spans
    ]


def episode_spans(thumbnails: np.ndarray) -> list[tuple[int, int]]:
    """For blurred frames (T, D), each episode's first frame and the frame after its last."""
    steps = np.append(0, _distance(thumbnails[1:], thumbnails[:-1]))
    jumps = np.flatnonzero([step > _NOISE and _is_jump(steps, t) for t, step in enumerate(steps)])
    jumps = jumps[steps[jumps] > _OVER_FAST * np.quantile(steps, 0.9)]
    resets: list[int] = []
    others: list[int] = []
    for t in jumps.tolist():
        # The runs on each side reach to the next jump of about this size.
        peers = jumps[steps[jumps] > _NEAR * steps[t]]
        first, stop = peers[peers < t].max(initial=0), peers[peers > t].min(initial=len(steps))
        if t - first < _SHORTEST or (stop - t < _SHORTEST and stop < len(steps)):
            continue
        is_reset = _is_reset(thumbnails[first:t], thumbnails[t:stop])
        (resets if is_reset else others).append(t)
    if not resets:
        return [(0, len(steps))]
    # In a video that is known to hold several episodes, other jumps of a reset's size are resets
    # too, unless they would cut out a much shorter episode.
    size, shortest = steps[resets].mean(), np.diff([0, *resets]).min() / 3
    for t in sorted(others, key=lambda t: -steps[t]):
        is_apart = np.abs(np.array([0, *resets]) - t).min() > shortest
        resets += [t] if is_apart and _NEAR < steps[t] / size < 1 / _NEAR else []
    # A frame between two jumps in a row could belong to either episode, so it goes to neither.
    least = {t: max(_OVER_SLOW * steps[t - 4 : t - 1].max(), steps[t] / 3) for t in sorted(resets)}
    stops = [t - int(steps[t - 1] > least[t]) for t in least]
    return list(zip([0, *least], [*stops, len(steps)], strict=True))


def thumbnail(frame: np.ndarray) -> np.ndarray:
    image = Image.fromarray(frame).resize(_THUMBNAIL, Image.Resampling.BILINEAR, reducing_gap=1)
    return (_BLUR @ np.asarray(image).transpose(2, 0, 1) @ _BLUR.T).ravel()


def _distance(frames: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(frames - others).mean(-1))


def _is_jump(steps: np.ndarray, t: int) -> bool:
    before = steps[max(0, t - _NEIGHBOURS) : t].max()
    after = steps[t + 1 : t + _NEIGHBOURS]
    slow, fast = sorted([before, after.max() if len(after) else before])
    return bool(steps[t] > max(_OVER_FAST * fast, _OVER_SLOW * slow))


def _is_reset(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the jump between two runs of frames, each of which changes gradually, is a reset."""
    jump = _distance(before[-1], after[0])
    has_travelled = _distance(before[0], before[-1]) > jump / 4
    is_large = jump > _distance(before, before[-1]).max() / 4
    is_unusual = jump > _OVER_FAST * np.quantile(_distance(before[1:], before[:-1]), 0.9)
    is_back = _distance(before[0], after[0]) < _NEAR * jump
    is_cut_off = len(after) < len(before) / 2
    repeats = is_back and (is_cut_off or _distance(after, before[-1]).min() < _NEAR * jump)
    # Where starts are random, the next episode begins elsewhere but ends at the same goal.
    rests = _distance(before[-_SHORTEST:], before[-1]).max() < _AT_REST * jump
    ends_alike = len(after) >= _SHORTEST and _distance(before[-1], after[-1]) < _NEAR * jump
    return bool(has_travelled and is_large and is_unusual and (repeats or (rests and ends_alike)))
