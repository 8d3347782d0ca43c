"""Turns whatever a user gives, such as a path or a dataset's id, into a list of videos."""

import glob
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from rewardwrap.demos import folders, hdf5, lerobot, minari
from rewardwrap.demos.editing import as_clip, edited
from rewardwrap.demos.selection import Selection, listed
from rewardwrap.demos.splitting import split_episodes
from rewardwrap.media import decoding
from rewardwrap.media.clips import Clip
from rewardwrap.media.files import existing
from rewardwrap.media.folders import name_parts
from rewardwrap.media.recordings import Recording
from rewardwrap.media.videos import Video, count_frames, name_of

_FILE_SUFFIXES = decoding.VIDEO_SUFFIXES | decoding.ARRAY_SUFFIXES


def find_videos(source: Any) -> list[Video]:
    """Lists every video in a path, a dataset, an array, a dict or a list of these.

    A folder stands for the videos and folders in it, and a dataset for its episodes. A dict has a
    "path" and the fields of `Selection`. Frames are decoded only to split a video on request.
    """
    return _find(source, as_demos=False, one_task=False)


def find_demos(source: Any, *, one_task: bool = True) -> list[Video]:
    """Lists the successful episodes in a source, as `find_videos` lists its videos.

    Episodes that are labelled as failures are left out, and a video of several episodes is split.

    Args:
        source: A path, a dataset, an array, a dict with a "path" and a selection, or a list.
        one_task: Refuse a dataset of several tasks, unless a task or episodes are selected.

    Raises:
        FileNotFoundError: If a path or a dataset's id names nothing.
        ValueError: If no demo is found, or the selection does not fit the source.

    Example:
        >>> from rewardwrap.demos import find_demos
        >>> len(find_demos("docs/examples/pendulum.mp4"))
        1
    """
    return _find(source, as_demos=True, one_task=one_task)


def find_images(source: Any) -> list[Video]:
    """Lists an image or several, each as a video whose last frame is the image."""
    parts = source if isinstance(source, list | tuple) else [source]
    if not (videos := [video for part in parts for video in find_demos(part)]):
        raise ValueError("The list of images is empty.")
    for video in videos:
        is_file = isinstance(video, str | os.PathLike) and os.path.isfile(video)
        if not (is_file or isinstance(video, Recording | Clip)) and count_frames(video) > 1:
            raise ValueError(
                "Several images in a folder or an array could be goals or one video. "
                "Pass a list of the goal images, or only the video's last frame."
            )
    return videos


def _find(source: Any, as_demos: bool, one_task: bool) -> list[Video]:
    found = []
    for part, selection in _parts(source, Selection()):
        videos, failures = _open(part, selection)
        name = name_of(part, "The source")
        if selection.task is not None:
            task = selection.pick_task(map(_task, videos), name)
            videos = [video for video in videos if _task(video) == task]
        if one_task and selection.episodes is None:
            _check_one_task(videos, name)
        if as_demos and not selection.failures and not _is_one_video(part, videos):
            videos = _successes(videos, failures, name)
        videos = [edited(video, selection) for video in videos]
        if as_demos if selection.split is None else selection.split:
            videos = [episode for video in videos for episode in split_episodes(video)]
        # The mark keeps the video whole if it is passed to `find_demos` again.
        elif selection.split is False:
            videos = list(map(_kept_whole, videos))
        found += videos
    if not found:
        raise ValueError(
            f"Found no video in {source!r}. Expected numbered images, a dataset or "
            f"{', '.join(sorted(_FILE_SUFFIXES))}."
        )
    return found


def _parts(source: Any, selection: Selection) -> Iterator[tuple[Any, Selection]]:
    """Flattens dicts and lists into paths and in-memory videos, each with its selection."""
    if isinstance(source, Mapping):
        selection = Selection.parse(source)
        yield from _parts(source["path"], selection)
    elif isinstance(source, str | os.PathLike | Recording | Clip | Image.Image):
        yield source, selection
    elif isinstance(source, Iterator):
        raise TypeError(f"Videos are read more than once, so put {source!r} in a list.")
    elif not isinstance(source, Sequence) and not hasattr(source, "shape"):
        raise TypeError(f"A video is a path, a dataset or an array of frames, got {source!r}.")
    elif len(source) and _is_frames(source):
        yield source, selection
    else:
        for part in source:
            yield from _parts(part, selection)


def _is_frames(source: Any) -> bool:
    """Whether a list or an array holds the frames of one video, rather than videos."""
    first = source[0]
    if isinstance(first, str | os.PathLike):
        return len(source) > 1 and all(map(decoding.is_still, source))
    return isinstance(first, Image.Image) or getattr(first, "ndim", 4) < 4


def _open(source: Any, selection: Selection) -> tuple[list[Video], list[Video]]:
    """Returns the selected videos, and those of them that are in a folder such as failed/."""
    videos: list[Video] = []
    failures: list[Video] = []
    has_cameras = is_numbered = False
    if not isinstance(source, str | os.PathLike):
        videos.append(source)
    elif _is_id(os.fspath(source)):
        return [*_open_id(os.fspath(source), selection)], []
    else:
        root, matches = _matches(source)
        for match in matches:
            for path in folders.sources_at(match):
                in_path: Sequence[Video] = [path]
                if (episodes := _open_dataset(path, selection)) is not None:
                    in_path, has_cameras, is_numbered = episodes, True, True
                elif path.is_dir():
                    in_path, is_named = folders.image_sequences(path, selection)
                    has_cameras |= is_named
                videos += in_path
                failures += in_path if folders.is_under_failures(path, root) else []
    name = name_of(source, "The source")
    if videos and selection.camera is not None and not has_cameras:
        raise ValueError(f"{name} has no cameras, so camera={selection.camera!r} chooses nothing.")
    if videos and not is_numbered:
        videos = [videos[place] for place in selection.pick_episodes(range(len(videos)), name)]
    return videos, failures


def _open_dataset(path: Path, selection: Selection) -> list[Clip] | None:
    if hdf5.is_dataset(path):
        return hdf5.read(path, selection)
    if lerobot.is_dataset(path):
        return lerobot.read(lerobot.Dataset(path), selection)
    if (root := lerobot.dataset_containing(path)) is not None:
        return lerobot.read(lerobot.Dataset(root), selection, path)
    return minari.read(path, selection) if minari.is_dataset(path) else None


def _is_id(name: str) -> bool:
    """A mistyped path must not be sent to the hub, so file names and known folders are not ids."""
    is_file = Path(name).suffix.lower() in _FILE_SUFFIXES | decoding.IMAGE_SUFFIXES | hdf5.SUFFIXES
    is_like_id = lerobot.ID.fullmatch(name) or minari.ID.fullmatch(name)
    return bool(is_like_id) and not is_file and not os.path.exists(Path(name).parts[0])


def _open_id(name: str, selection: Selection) -> list[Clip]:
    if minari.is_dataset(folder := minari.folder_of(name)):
        return minari.read(folder, selection)
    missing = f"There is no file or folder {name!r} (at {Path(name).absolute()})"
    if minari.ID.fullmatch(name):
        missing += f", and no such Minari dataset (to get one, run: minari download {name})"
    if not lerobot.ID.fullmatch(name):
        raise FileNotFoundError(f"{missing}.")
    try:
        dataset = lerobot.Dataset.from_id(name)
    except (OSError, ValueError, ModuleNotFoundError) as error:
        raise FileNotFoundError(f"{missing}. It did not open as a hub id: {error}") from error
    return lerobot.read(dataset, selection)


def _matches(source: Any) -> tuple[Path, list[Path]]:
    """Returns the part of the path before any wildcard, and the paths that it matches.

    A path that exists is never read as a pattern.
    """
    pattern = os.path.expanduser(source)
    paths = [] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    if not paths:
        return existing(source), [existing(source)]
    if all(map(decoding.is_still, paths)):
        raise ValueError(f"{source} matches still images. Give their folder, or a list of them.")
    named = itertools.takewhile(lambda part: glob.escape(part) == part, Path(pattern).parts)
    matches = sorted(map(existing, paths), key=lambda path: (path.parent, name_parts(path)))
    return Path(*named).absolute(), folders.like_a_folder(matches)


def _is_one_video(source: Any, videos: list[Video]) -> bool:
    """A video that the user names itself is a demo, whatever its label says."""
    is_path = isinstance(source, str | os.PathLike)
    return not is_path or videos == [Path(source).expanduser().absolute()]


def _kept_whole(video: Video) -> Video:
    clip = as_clip(video)
    return video if clip.is_episode else replace(clip, is_episode=True)


def _task(video: Video) -> str | None:
    return video.task if isinstance(video, Clip) else None


def _check_one_task(videos: list[Video], name: str) -> None:
    tasks = [task for task in dict.fromkeys(map(_task, videos)) if task is not None]
    if len(tasks) > 1:
        raise ValueError(
            f"{name} holds {len(tasks)} tasks: {listed(tasks)}. Choose one, as in "
            f"{{'path': {name!r}, 'task': {tasks[0]!r}}}, or choose 'episodes'."
        )


def _successes(videos: list[Video], failures: list[Video], name: str) -> list[Video]:
    failed = set(map(id, failures))
    kept = [v for v in videos if id(v) not in failed and as_clip(v).success is not False]
    if videos and not kept:
        raise ValueError(
            f"All {len(videos)} episodes of {name} are labelled as failures. If the labels are "
            f"wrong, use {{'path': {name!r}, 'failures': True}}."
        )
    if left_out := len(videos) - len(kept):
        message = f"{name}: {left_out} of {len(videos)} episodes are failures, and are left out."
        warnings.warn(message, stacklevel=2)
    return kept
