"""Corrects demos that are rotated, flipped or BGR, and refuses those of another camera or scene."""

import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rewardwrap.demos.comparison import Comparison, compare
from rewardwrap.demos.editing import as_clip, changed
from rewardwrap.demos.transforms import SYMPTOMS, transform
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video, count_frames, iter_frames, name_of, read_frames, spread


class Shot(NamedTuple):
    """A frame of an env, and whether its camera stays in one place in every episode."""

    frame: np.ndarray
    is_fixed: bool = True


class Still(gym.Env[Any, Any]):
    """Stands in for an env that cannot be reached, such as a row of a batched simulator."""

    def __init__(self, frame: np.ndarray) -> None:
        self._frame = frame

    def run(self, function: Callable[[Any], Any]) -> Any:
        return function(self)

    def frame(self, view: View) -> np.ndarray:
        return self._frame

    def has_fixed_camera(self, view: View) -> bool:
        return True


Cameras = Mapping[str | int, Shot]
Correction = tuple[str, ...]

_FRAMES, _SIDE = 16, 128  # The number and the size of the frames that are read from each demo.
_SAMPLE = 12  # If this many demos need the same correction, the others are assumed to need it too.
_BLANK = 1  # A frame whose standard deviation is under this many grey levels is blank.
_BLACK = 16  # The grey level up to which a border is a black bar.


def match_env(
    videos: Sequence[Video],
    view: View,
    run: Callable[[Any], Any],
    *,
    strict: bool = True,
    is_same_task: bool = True,
) -> list[Video]:
    """Compares demos with the env's present frame. It neither steps nor resets the env.

    Args:
        run: Calls a function on the env, as in `Reward.setup`.
        strict: Whether the reward needs demos of exactly this scene, as a reward on pixels does.
        is_same_task: False if the frame may show another task, whose objects have other colours.
    """
    view = view._replace(sees_context=False, quality=None)  # Demos are filmed as the env renders.
    shot, cameras = run(partial(shot_of, view)), partial(run, partial(other_cameras, view))
    return match_shot(videos, shot, cameras, strict=strict and is_same_task, swaps=is_same_task)


def match_shot(
    videos: Sequence[Video],
    shot: Shot,
    cameras: Callable[[], Cameras | None] = lambda: None,
    *,
    strict: bool = True,
    swaps: bool = True,
) -> list[Video]:
    """Returns the videos, with a corrected copy in place of each one that needs a correction.

    Args:
        cameras: Renders a MuJoCo env's cameras. It is called only if a demo is in doubt.
        swaps: Whether red and blue may be swapped.
    """
    indices = [i for i, video in enumerate(videos) if as_clip(video).is_checked]
    if not indices or shot.frame.std() < _BLANK:  # Some games and simulators begin with no picture.
        return list(videos)
    sample = {indices[index] for index in spread(len(indices), min(_SAMPLE, len(indices)))}
    judge = partial(_judge, shot=shot, cameras=cache(cameras), strict=strict)
    found = {i: judge(videos[i]) for i in sorted(sample)}
    if len({tuple(each.corrections) for each in found.values()}) > 1:
        found |= {i: judge(videos[i]) for i in indices if i not in sample}
    chosen = _resolve_ambiguity({i: found.get(i, found[indices[0]]) for i in indices})
    for i in indices:
        if len(chosen[i]) > 1:
            _report_ambiguity(videos[i], chosen[i], strict)
    corrections = {
        i: options[0] for i, options in chosen.items() if len(options) == 1 and options[0]
    }
    if not swaps:
        turns = {i: tuple(n for n in options if n != "bgr") for i, options in corrections.items()}
        corrections = {i: options for i, options in turns.items() if options}
    for correction in dict.fromkeys(corrections.values()):
        first, *rest = (videos[i] for i in corrections if corrections[i] == correction)
        subject = name_of(first, "The demo") + (f" and {len(rest)} more are" if rest else " is")
        symptoms = " and ".join(SYMPTOMS[name] for name in correction)
        warnings.warn(f"{subject} {symptoms}, compared with the env. Corrected.", stacklevel=2)
    return [
        changed(video, partial(transform, corrections[i])) if i in corrections else video
        for i, video in enumerate(videos)
    ]


def sample_frames(video: Video) -> np.ndarray:
    """Returns a few small frames, spread over the video, with its aspect ratio."""
    height, width = next(iter_frames(video)).shape[:2]
    scale = min(1, _SIDE / math.sqrt(height * width))
    size = (max(1, round(height * scale)), max(1, round(width * scale)))
    return read_frames(video, View(size), spread(count_frames(video), _FRAMES))


def _compare(demo: np.ndarray, shot: Shot) -> Comparison:
    """Compares the demo and the frame in each possible framing, and returns the best fit."""
    comparisons = [compare(*pair, shot.is_fixed) for pair in _framings(demo, shot.frame)]
    return min(
        comparisons,
        key=lambda comparison: (comparison.is_mismatch, comparison.is_doubtful, comparison.error),
    )


def _framings(demo: np.ndarray, frame: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the pair unchanged, without black bars, and cropped to each other's aspect ratio."""
    yield demo, frame
    if (inner := _without_bars(demo)).shape != demo.shape:
        yield inner, frame
        yield inner, _without_bars(frame[None])[0]
    (height, width), shape = demo.shape[1:3], (frame.shape[0], frame.shape[1])
    if not math.isclose(height / width, shape[0] / shape[1], rel_tol=0.03):
        yield np.array([resize(each, shape, crop=True) for each in demo]), frame
        yield demo, resize(frame, (height, width), crop=True)


def _without_bars(frames: np.ndarray) -> np.ndarray:
    is_lit = np.median(frames.max(-1), axis=0) > _BLACK
    rows, columns = np.flatnonzero(is_lit.any(1)), np.flatnonzero(is_lit.any(0))
    if 4 * len(rows) * len(columns) < is_lit.size:  # This is an object on a black background.
        return frames
    if not is_lit[np.ix_(rows[[0, -1]], columns[[0, -1]])].any():  # Bars leave square corners.
        return frames
    return frames[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _judge(
    video: Video, shot: Shot, cameras: Callable[[], Cameras | None], strict: bool
) -> Comparison:
    demo = sample_frames(video)
    comparison = _compare(demo, shot)
    if strict and (comparison.is_mismatch or comparison.is_doubtful):
        pictures = cameras()
        camera = _better_camera(demo, pictures or {}, comparison)
        if camera or comparison.is_mismatch:
            # A game may lay out each level anew, which from one frame looks like another scene.
            is_sure = pictures is not None or comparison.other_colours
            _refuse(name_of(video, "The demo"), demo[len(demo) // 4], shot.frame, camera, is_sure)
    return (
        comparison._replace(corrections=[()], closest=()) if comparison.is_mismatch else comparison
    )


def _better_camera(demo: np.ndarray, cameras: Cameras, current: Comparison) -> Cameras:
    """Returns the best camera for the demo, if that fits clearly better than the reward's own."""
    fits = {camera: _compare(demo, picture) for camera, picture in cameras.items()}
    better = [
        camera
        for camera, fit in fits.items()
        if not (fit.is_mismatch or fit.is_doubtful) and fit.error < current.error / 2
    ]
    return {camera: cameras[camera] for camera in sorted(better, key=lambda c: fits[c].error)[:1]}


def _resolve_ambiguity(found: dict[int, Comparison]) -> dict[int, list[Correction]]:
    """Gives an ambiguous demo the correction of the unambiguous demos, if that one fits it."""
    certain = {
        comparison.corrections[0]
        for comparison in found.values()
        if len(comparison.corrections) == 1
    } - {()}
    return {
        i: [c for c in (*comparison.corrections, comparison.closest) if c in certain][:1]
        or comparison.corrections
        for i, comparison in found.items()
    }


def _report_ambiguity(video: Video, corrections: list[Correction], strict: bool) -> None:
    symptoms = " or ".join(SYMPTOMS[correction[0]] for correction in corrections)
    choices = " or ".join(str(list(correction)) for correction in corrections)
    message = (
        f"{name_of(video, 'The demo')} is {symptoms}, compared with the env. The scene is too "
        f"symmetric to tell which, so give the demo as {{'path': ..., 'transform': {choices}}}."
    )
    if strict:
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)


def _refuse(
    name: str, shown: np.ndarray, frame: np.ndarray, camera: Cameras, is_sure: bool
) -> None:
    import imageio.v3 as iio

    pictures = [shown, frame, *(shot.frame for shot in camera.values())]
    tiles = [resize(each, (256, max(1, 256 * each.shape[1] // each.shape[0]))) for each in pictures]
    with tempfile.NamedTemporaryFile(prefix="demo-and-env-", suffix=".png", delete=False) as file:
        file.write(iio.imwrite("<bytes>", np.hstack(tiles), extension=".png"))
    cause = "It is from another camera or scene."
    for match in camera:
        cause = f"It matches the env's camera {match!r}, so set camera={match!r}."
    message = (
        f"{name} does not show what the env shows. {cause} The demo and the env are side by side "
        f"in {file.name}. If the demo is right, give it as {{'path': ..., 'check': False}}."
    )
    if is_sure:
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)


def shot_of(view: View, env: Any) -> Shot:
    draw, is_fixed = map(env.get_wrapper_attr, ("frame", "has_fixed_camera"))
    return Shot(draw(view), is_fixed(view))


def other_cameras(view: View, env: Any) -> Cameras | None:
    if (renderer := getattr(env.unwrapped, "view_renderer", None)) is None:
        return None
    names = [renderer.model.camera(number).name or number for number in range(renderer.model.ncam)]
    return {name: shot_of(view._replace(camera=name), env) for name in names}
