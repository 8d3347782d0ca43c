"""Finds the videos, datasets and sequences of numbered images in a folder."""

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from rewardwrap.demos import hdf5, lerobot, minari
from rewardwrap.demos.selection import Selection
from rewardwrap.media import decoding
from rewardwrap.media.clips import Clip
from rewardwrap.media.folders import NUMBER, check_numbering, entries_of, name_parts
from rewardwrap.media.recordings import is_recording
from rewardwrap.media.videos import pictures_of

_MAY_MOVE = {".png", ".webp", ".avif", ".tif", ".tiff"}
_RECORD_VIDEO = re.compile(r"-(episode|step)-\d+$")  # How gymnasium's RecordVideo names its files.
_EPISODE = re.compile(
    r"(?<![a-z])(e|ep|episode|demo|traj|trajectory|rollout|run|trial|seed)[\W_]*$"
)
_CAMERA = re.compile(r"(?<![a-z])(cam|camera|view)[\W_]*$")
_FAILURES = re.compile(
    r"(fail|fails|failed|failures?|unsuccessful|suboptimal)([\W_](demos|episodes|runs|videos))?"
)


def is_dataset(path: Path) -> bool:
    return hdf5.is_dataset(path) or lerobot.is_dataset(path) or minari.is_dataset(path)


def is_under_failures(path: Path, root: Path) -> bool:
    """Whether a folder between `root` and `path` has a name such as failed/."""
    return any(_FAILURES.fullmatch(part.lower()) for part in path.relative_to(root).parts)


def sources_at(path: Path) -> list[Path]:
    """Lists the videos, datasets and image folders at `path`. A linked one is listed once."""
    return list(_walk(path, set()))


def like_a_folder(matches: list[Path]) -> list[Path]:
    """Filters a pattern's matches by the same rules as the entries of a folder."""
    videos = _with(matches, decoding.VIDEO_SUFFIXES)
    stubs = set(videos) - set(_without_stubs(videos))
    recordings = {v: v.with_suffix(".npz") for v in videos if is_recording(v.with_suffix(".npz"))}
    paths = [recordings.get(path, path) for path in matches if path not in stubs]
    real = {path.resolve(): path for path in sorted(paths, key=Path.is_symlink, reverse=True)}
    return [path for path in dict.fromkeys(paths) if real[path.resolve()] == path]


def image_sequences(folder: Path, selection: Selection) -> tuple[list[Path | Clip], bool]:
    """Returns the videos in a folder of numbered images, and whether their names have a camera.

    Beside the frame number, a name may have an episode number and a camera number.
    """
    images = [path for path in entries_of(folder) if path.suffix.lower() in decoding.IMAGE_SUFFIXES]
    check_numbering(images)
    cameras = _groups(images, _CAMERA)
    if cameras:
        images = cameras[selection.pick_camera(list(cameras), folder)]
    episodes = _groups(images, _EPISODE)
    if len(episodes) == len(images):  # In run1.png, run2.png and so on, the number is the frame's.
        episodes = {}
    for frames in episodes.values() or [images]:
        _check_one_sequence(frames)
    if not cameras and not episodes:
        return [folder], False
    named = {f"{folder}, {name}": paths for name, paths in episodes.items()} or {
        str(folder): images
    }
    clips = [Clip(name, partial(pictures_of, paths), len(paths)) for name, paths in named.items()]
    return [*clips], bool(cameras)


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    if not path.is_dir() or is_dataset(path):
        yield path
        return
    entries = entries_of(path)
    # `rewardwrap record` saves each episode twice, and the recording is the lossless copy.
    lossless = {entry.stem for entry in _with(entries, {".npz"}) if is_recording(entry)}
    videos = [e for e in _with(entries, decoding.VIDEO_SUFFIXES) if e.stem not in lossless]
    animated = [e for e in _with(entries, _MAY_MOVE) if not decoding.has_one_frame(e)]
    files = {*_without_stubs(videos), *animated, *_with(entries, decoding.ARRAY_SUFFIXES)}
    sources = [entry for entry in entries if entry in files or entry.is_dir()]
    # Links go last, so that what is found twice keeps its real name.
    walked = {entry: list(_walk(entry, seen)) for entry in sorted(sources, key=Path.is_symlink)}
    found = [source for entry in sources for source in walked[entry]]
    stems = {source.stem for source in [*found, *files]}  # A thumbnail is named after its video.
    images = [e for e in _with(entries, decoding.IMAGE_SUFFIXES) if e.stem not in stems]
    is_numbered = sum(bool(NUMBER.search(image.stem)) for image in images) > 1
    if found and is_numbered:
        raise ValueError(
            f"{path} holds both numbered images and {found[0].relative_to(path)}, and either could "
            "be the video. Name the one you mean, or give the images a folder of their own."
        )
    # Beside videos or frames, an HDF5 file holds the states of the same episodes.
    if not files and not is_numbered and all(map(is_dataset, found)):
        found += [source for e in entries if hdf5.is_dataset(e) for source in _walk(e, seen)]
    yield from found or ([path] if images else [])


def _without_stubs(videos: list[Path]) -> list[Path]:
    """Leaves out the one-frame files that a recorder writes for a reset with no step after it."""
    if len(videos) < 2:
        return videos
    suspects = [video for video in videos if _RECORD_VIDEO.search(video.stem)] or videos[-1:]
    stubs = {video for video in suspects if decoding.has_one_frame(video)}
    rest = [video for video in videos if video not in stubs]
    return rest if stubs and rest and not decoding.has_one_frame(rest[0]) else videos


def _with(entries: list[Path], suffixes: set[str]) -> list[Path]:
    return [entry for entry in entries if entry.suffix.lower() in suffixes and not entry.is_dir()]


def _varying(images: Sequence[Path]) -> list[int]:
    """Returns the indices in `name_parts` of the numbers that differ among the images."""
    columns = enumerate(zip(*map(name_parts, images), strict=True))
    return [place for place, column in columns if len(set(column)) > 1]


def _groups(images: list[Path], label: re.Pattern[str]) -> dict[str, list[Path]]:
    """Groups the images by the numbers that follow `label`, if another number also varies."""
    words, varying = name_parts(images[0]), _varying(images)
    labels = {place: found for place in varying if (found := label.search(words[place - 1]))}
    groups: dict[str, list[Path]] = {}
    for image in images if 0 < len(labels) < len(varying) else []:
        parts = name_parts(image)
        name = " ".join(f"{found[0]}{parts[place]}" for place, found in labels.items())
        groups.setdefault(name, []).append(image)
    return groups


def _check_one_sequence(images: list[Path]) -> None:
    """Raises for names such as 0_00 to 2_59, whose last number restarts as another goes up.

    A timestamp also does that, but it does not restart at its first value, so it is accepted.
    """
    if len(varying := _varying(images)) < 2:
        return
    last = varying[-1]
    runs = [list(run) for _, run in itertools.groupby(images, lambda i: name_parts(i)[:last])]
    if 1 < len(runs) < len(images) and len({name_parts(run[0])[last] for run in runs[:2]}) == 1:
        raise ValueError(
            f"The images in {images[0].parent} count in two numbers, as {runs[0][0].name!r} and "
            f"{runs[1][0].name!r} do, so they may be several episodes or cameras. Give each "
            "video a folder, or say what a number is, as in ep0_cam1_000.png."
        )
