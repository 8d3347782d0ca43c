"""A user's selection from a dataset or a video: camera, episodes, task, time range and crop."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

from rewardwrap.checks import check_bool, check_choice, check_finite, check_int, check_positive
from rewardwrap.demos.transforms import TRANSFORMS

_LISTED = 12  # The most tasks that a message lists.


class Crop(NamedTuple):
    """A box in pixels, counted from the top left corner of the upright frame."""

    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True)
class Selection:
    """The keys that a dict may have beside "path".

    Attributes:
        camera: One of a dataset's cameras: its name, or a unique part of its name.
        episodes: A dataset's own episode numbers, or else indices into the list of videos.
        task: A dataset's task text, or a unique part of it.
        start, end: A time range, in seconds from the start of each video.
        fps: The frame rate that the time range assumes, where the source states none.
        crop: {"left": ..., "top": ..., "width": ..., "height": ...}.
        transform: One or a list of "flip", "mirror", "rotate_left", "rotate_right", "rotate_180",
            "transpose", "transverse" and "bgr". They are applied in order, after the crop.
        check: Whether a demo is compared with the env, and then corrected or refused.
        split: Whether a video is split where it jumps back to the start. By default, demos are.
        failures: Whether episodes that are labelled as failures count as demos.
    """

    camera: str | None = None
    episodes: tuple[int, ...] | None = None
    task: str | None = None
    start: float | None = None
    end: float | None = None
    fps: float | None = None
    crop: Crop | None = None
    transform: tuple[str, ...] = ()
    check: bool = True
    split: bool | None = None
    failures: bool = False

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        if "path" not in given:
            raise ValueError(
                f'A dict of videos needs a "path", but it has the keys {list(given)}. '
                "A dict with a goal for each episode needs goal_key."
            )
        for key in given:
            check_choice("video option", key, ["path", *(field.name for field in fields(cls))])
        known = {key: value for key, value in given.items() if key != "path" and value is not None}
        selection = cls(**{key: _PARSERS[key](key, value) for key, value in known.items()})
        start, end = selection.start or 0, selection.end
        if start < 0 or (end is not None and end <= start):
            raise ValueError(f"A time range needs 0 <= start < end, got {start=} and {end=}.")
        return selection

    def pick_camera(self, cameras: Sequence[str], source: object) -> str:
        if self.camera is not None:
            return _pick("camera", self.camera, cameras, source)
        if len(cameras) > 1:
            raise ValueError(
                f"{source} has {len(cameras)} cameras: {', '.join(cameras)}. Choose one, as in "
                f"{{'path': {str(source)!r}, 'camera': {cameras[0]!r}}}."
            )
        return cameras[0]

    def pick_episodes(self, numbers: Collection[int], source: object) -> list[int]:
        if not numbers:
            raise ValueError(f"{source} holds no episode.")
        if missing := sorted(set(self.episodes or ()) - set(numbers)):
            raise ValueError(
                f"{source} has no episode {missing[0]}. Its {len(numbers)} episodes are numbered "
                f"from {min(numbers)} to {max(numbers)}."
            )
        return sorted(numbers) if self.episodes is None else list(self.episodes)

    def pick_task(self, tasks: Iterable[str | None], source: object) -> str:
        known = [task for task in dict.fromkeys(tasks) if task is not None]
        if not known:
            raise ValueError(f"{source} names no tasks, so task={self.task!r} chooses nothing.")
        return _pick("task", self.task or "", known, source)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(map(repr, names[:_LISTED])) + more


def _pick(kind: str, wanted: str, names: Sequence[str], source: object) -> str:
    """The name that equals `wanted`, or else ends with it, or else contains it."""
    if wanted in names:
        return wanted
    part, found = _folded(wanted), []
    for matches in (str.__eq__, lambda name, end: name.endswith(f".{end}"), str.__contains__):
        if found := [name for name in names if matches(_folded(name), part)]:
            break
    if len(found) != 1:
        count = len(found) or "none"
        raise ValueError(
            f"{kind}={wanted!r} matches {count} of the {kind}s of {source}. "
            f"Choose from: {listed(found or names)}."
        )
    return found[0]


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split()).removesuffix(".")


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{name} must be a name, got {value!r}.")
    return value


def _numbers(name: str, value: Any) -> tuple[int, ...]:
    is_list = isinstance(value, Collection) and not isinstance(value, str | Mapping)
    if not is_list or not len(value):
        raise ValueError(f"{name} must be a list of numbers, such as [0, 1, 2], got {value!r}.")
    return tuple(dict.fromkeys(check_int("An episode", number, minimum=0) for number in value))


def _crop(name: str, value: Any) -> Crop:
    if not isinstance(value, Mapping) or set(value) != set(Crop._fields):
        raise ValueError(
            f"{name} must be a dict of left, top, width and height in pixels, got {value!r}."
        )
    least = Crop(0, 0, 1, 1)._asdict()
    return Crop(*(check_int(f"The crop's {key}", value[key], least[key]) for key in Crop._fields))


def _transforms(name: str, value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    return tuple(check_choice(name, each, TRANSFORMS) for each in names)


_PARSERS: dict[str, Any] = {
    "camera": _text,
    "episodes": _numbers,
    "task": _text,
    "start": check_finite,
    "end": check_finite,
    "fps": check_positive,
    "crop": _crop,
    "transform": _transforms,
    "check": check_bool,
    "split": check_bool,
    "failures": check_bool,
}
