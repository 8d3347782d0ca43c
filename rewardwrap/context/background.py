"""Videos, images or generated patterns in place of the sky."""

import functools
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rewardwrap.checks import Size, check_fraction, check_int
from rewardwrap.context.base import PRESETS, Change
from rewardwrap.demos import find_videos
from rewardwrap.media.decoding import IMAGE_SUFFIXES
from rewardwrap.media.files import existing
from rewardwrap.media.images import resize
from rewardwrap.media.videos import Videos, iter_frames
from rewardwrap.simulators.scenes import Stage

_FLOOR_OPACITY = {b"two-link planar reacher": 0.0, b"planar walker": 1.0, b"cheetah": 1.0}
"""The floor's opacity by model name, as in the Distracting Control Suite. Other floors have 0.3."""


class Background(Change):
    """Replaces a MuJoCo scene's sky with a video, an image or a generated pattern.

    Each episode picks one clip, a start frame and a direction. With `drift`, the clip plays back
    and forth at one frame per step. The strength limits the choice: "easy" picks from the first 4
    clips, "medium" from the first 8 and "hard" from all.

    Args:
        videos: Videos, in any form that a demo may have.
        images: A file, a folder, an array or a list. With `drift`, the view pans across the image.
        floor_opacity: From 0 to 1. By default, as in the Distracting Control Suite.
        side: The size in pixels at which a video is kept in memory.
        frames: The most frames that are kept of each video.
        **options: `strength` and `drift`, as for `Change`.
    """

    def __init__(
        self,
        *,
        videos: Videos | None = None,
        images: Any = None,
        floor_opacity: float | None = None,
        side: int = 128,
        frames: int = 500,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if floor_opacity is not None:
            check_fraction("floor_opacity", floor_opacity)
        self._floor_opacity = floor_opacity
        self._limits = check_int("side", side), check_int("frames", frames)
        self._sources = [
            *([] if videos is None else find_videos(videos)),
            *([] if images is None else _find_images(images)),
        ]
        self._choices = len(self._sources) or 2**62
        if self.strength < PRESETS["hard"]:
            self._choices = min(self._choices, max(1, round(40 * self.strength)))
        for source in self._sources[: self._choices]:
            next(iter_frames(source))  # A damaged file fails now, and not hours into a run.

    def reset(self, random: np.random.Generator, model: Any) -> None:
        number = int(random.integers(self._choices))
        self._clip: Any = self._load(self._sources[number]) if self._sources else _Pattern(number)
        self._time = int(random.integers(2 * len(self._clip)))
        usual = _FLOOR_OPACITY.get(model.names.partition(b"\0")[0], 0.3)
        self._opacity = usual if self._floor_opacity is None else self._floor_opacity

    def step(self) -> None:
        self._time += 1

    def stage(self, stage: Stage) -> None:
        last = len(self._clip) - 1
        index = last - abs(self._time % max(1, 2 * last) - last)
        stage.backdrop = resize(self._clip[index], stage.size, crop=True)
        for floor in stage.floors:
            floor.rgba[3] *= self._opacity

    def _load(self, source: Any) -> list[np.ndarray]:
        if isinstance(source, Path):
            return _read_file(source, source.stat().st_mtime_ns, *self._limits)
        return _read(source, *self._limits)


class _Pattern:
    """A generated clip of moving colour bands. `number` is its seed."""

    def __init__(self, number: int) -> None:
        random = np.random.default_rng(number)
        self._waves = random.normal(0, 7, (2, 6, 1)) * np.linspace(0, 1, 128)
        self._waves += random.uniform(0, 2 * np.pi, (2, 6, 1))
        self._speeds = random.normal(0, 0.04, (2, 6, 1))
        stops = random.uniform(0, 255, (3, 8))
        shades = [np.interp(np.arange(256), np.arange(8) * 32, s, period=256) for s in stops]
        self._palette = np.array(shades, np.uint8).T.copy()

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> np.ndarray:
        rows, columns = np.sin(self._waves + index * self._speeds)
        return self._palette.take((48 * rows.T @ columns).astype(int) % 256, axis=0)


def _find_images(images: Any) -> list[Any]:
    if isinstance(images, str | os.PathLike):
        path = existing(images)
        shown = path.rglob("[!.]*") if path.is_dir() else [path]
        found = sorted(file for file in shown if file.suffix.lower() in IMAGE_SUFFIXES)
    elif isinstance(images, Sequence) or np.ndim(images) == 4:
        found = [image for part in images for image in _find_images(part)]
    else:
        found = [[np.asarray(images)]]  # type: ignore[list-item]
    if not found:
        raise ValueError(f"Found no image in {images!r}. Videos go in videos=.")
    return found


def _read(video: Any, side: int, limit: int) -> list[np.ndarray]:
    square: Size = (side, side)
    frames = itertools.islice(iter_frames(video), limit)
    clip = [resize(frame, square, crop=True) for frame in frames]
    if len(clip) > 1:
        return clip
    shifts = side // 4 + 1
    larger = resize(next(iter_frames(video)), (side + shifts, side + shifts), crop=True)
    return [larger[shift : shift + side, shift : shift + side] for shift in range(shifts)]


@functools.lru_cache(16)
def _read_file(path: Path, modified: int, side: int, limit: int) -> list[np.ndarray]:
    return _read(path, side, limit)
