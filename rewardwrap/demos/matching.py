"""Corrects demos that are turned or BGR, and refuses those from another camera or scene."""

import math
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from rewardwrap.demos.comparison import Comparison, compare
from rewardwrap.demos.editing import as_clip, changed
from rewardwrap.demos.transforms import SYMPTOMS, transform
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import Video, count_frames, iter_frames, name_of, read_frames, spread

Cameras = Mapping[str | int, np.ndarray]
Correction = tuple[str, ...]

_FRAMES, _SIDE = 16, 128  # What is read of each demo.
_SAMPLE = 12  # If this many demos need the same correction, the others are taken to need it too.
_BLACK = 16  # The grey level up to which a border is a black bar.


def match_env(
    videos: Sequence[Video], view: View, run: Callable[[Any], Any], *, strict: bool = True
) -> list[Video]:
    """Compares demos with the env's present frame. It neither steps nor resets the env.

    Args:
        run: Calls a function on the env, as `Reward.setup` is given.
        strict: Whether the reward needs demos of this very scene, as one that compares pixels does.
    """
    view = view._replace(sees_context=False)
    frame, cameras = run(partial(_frame, view)), partial(run, partial(_other_cameras, view))
    return match_frame(videos, frame, cameras, strict=strict)


def match_frame(
    videos: Sequence[Video],
    frame: np.ndarray,
    cameras: Callable[[], Cameras | None] = lambda: None,
    *,
    strict: bool = True,
) -> list[Video]:
    """The same videos, except that each one that needs a correction is replaced.

    Args:
        cameras: Draws what a MuJoCo env's cameras show. It is called only if a demo is refused.
    """
    places = [place for place, video in enumerate(videos) if as_clip(video).is_checked]
    if not places or not np.ptp(frame):  # A blank frame, as some games begin with, tells nothing.
        return list(videos)
    sample = {places[index] for index in spread(len(places), min(_SAMPLE, len(places)))}
    judge = partial(_judge, frame=frame, cameras=cameras, strict=strict)
    found = {place: judge(videos[place]) for place in sorted(sample)}
    if len({tuple(each.corrections) for each in found.values()}) > 1:
        found |= {place: judge(videos[place]) for place in places if place not in sample}
    chosen = _settled({place: found.get(place, found[places[0]]) for place in places})
    for place in places:
        if len(chosen[place]) > 1:
            _report_ambiguity(videos[place], chosen[place], strict)
    corrections = {place: own[0] for place, own in chosen.items() if len(own) == 1 and own[0]}
    for correction in dict.fromkeys(corrections.values()):
        first, *rest = (videos[place] for place in corrections if corrections[place] == correction)
        subject = name_of(first, "The demo") + (f" and {len(rest)} more are" if rest else " is")
        symptoms = " and ".join(SYMPTOMS[name] for name in correction)
        warnings.warn(f"{subject} {symptoms}, compared with the env. Corrected.", stacklevel=2)
    return [
        changed(video, partial(transform, corrections[place])) if place in corrections else video
        for place, video in enumerate(videos)
    ]


def sample_frames(video: Video) -> np.ndarray:
    """A few small frames from all along a video, in its own proportions."""
    height, width = next(iter_frames(video)).shape[:2]
    scale = min(1, _SIDE / math.sqrt(height * width))
    size = (max(1, round(height * scale)), max(1, round(width * scale)))
    return read_frames(video, View(size), spread(count_frames(video), _FRAMES))


def best_comparison(demo: np.ndarray, frame: np.ndarray) -> Comparison:
    """Compares them in each way that the two may be framed, and keeps the closest."""
    comparisons = [compare(*pair) for pair in _framings(demo, frame)]
    return min(comparisons, key=lambda comparison: (comparison.is_mismatch, comparison.error))


def _framings(demo: np.ndarray, frame: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """As they are, without black bars, and with the edges of one cut off to fit the other."""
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
    if 4 * len(rows) * len(columns) < is_lit.size:  # This is a thing on a black background.
        return frames
    return frames[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _judge(
    video: Video, frame: np.ndarray, cameras: Callable[[], Cameras | None], strict: bool
) -> Comparison:
    demo = sample_frames(video)
    comparison = best_comparison(demo, frame)
    if not comparison.is_mismatch:
        return comparison
    if strict:
        _refuse(name_of(video, "The demo"), demo, frame, comparison, cameras())
    return comparison._replace(corrections=[()], closest=())


def _settled(found: dict[int, Comparison]) -> dict[int, list[Correction]]:
    """Where one demo is not certain, the demos that are certain decide."""
    certain = {own.corrections[0] for own in found.values() if len(own.corrections) == 1} - {()}
    return {
        place: [c for c in (*own.corrections, own.closest) if c in certain][:1] or own.corrections
        for place, own in found.items()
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
    name: str, demo: np.ndarray, frame: np.ndarray, comparison: Comparison, cameras: Cameras | None
) -> None:
    import imageio.v3 as iio

    pictures = cameras or {}
    others = {camera: best_comparison(demo, picture) for camera, picture in pictures.items()}
    fitting = [camera for camera, own in others.items() if not own.is_mismatch]
    fitting = sorted(fitting, key=lambda camera: others[camera].error)[:1]
    shown = [demo[len(demo) // 4], frame, *(pictures[camera] for camera in fitting)]
    tiles = [resize(each, (256, max(1, 256 * each.shape[1] // each.shape[0]))) for each in shown]
    with tempfile.NamedTemporaryFile(prefix="demo-and-env-", suffix=".png", delete=False) as file:
        file.write(iio.imwrite("<bytes>", np.hstack(tiles), extension=".png"))
    cause = "Its background is not the env's, so it is from another camera or scene."
    if fitting:
        cause = f"It matches the env's camera {fitting[0]!r}, so set camera={fitting[0]!r}."
    elif comparison.other_colours:
        cause = "Its colours are not the env's, so it is from another scene."
    message = (
        f"{name} does not show what the env shows. {cause} The demo and the env are side by side "
        f"in {file.name}. If the demo is right, give it as {{'path': ..., 'check': False}}."
    )
    # A game may lay out each level anew, which from one frame looks like another scene.
    if cameras is not None or comparison.other_colours:
        raise ValueError(message)
    warnings.warn(message, stacklevel=2)


def _frame(view: View, env: Any) -> np.ndarray:
    return env.get_wrapper_attr("frame")(view)


def _other_cameras(view: View, env: Any) -> Cameras | None:
    if (rig := getattr(env.unwrapped, "rig", None)) is None:
        return None
    names = [rig.model.camera(number).name or number for number in range(rig.model.ncam)]
    return {name: _frame(view._replace(camera=name), env) for name in names}
