"""Finds the labelled episodes in a manifest, in labelled folders or among recordings."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rewardwrap.demos import find_videos
from rewardwrap.demos.editing import as_clip
from rewardwrap.demos.folders import is_dataset
from rewardwrap.evaluation.decoded import Steps, recorded
from rewardwrap.evaluation.episodes import LABELS, Dataset, Episode, ordered_labels
from rewardwrap.evaluation.manifests import read_manifest
from rewardwrap.media.files import PathLike
from rewardwrap.media.videos import Video

Data = PathLike | Mapping[str, Any] | Iterable[Episode] | Dataset

_ALIKE = 0.1  # Returns within this fraction of each other are taken for one policy's noise.


def load(data: Data, labels: Sequence[str] = LABELS, by: str | None = None) -> Dataset:
    """Lists the labelled episodes in `data`, without decoding their frames.

    Args:
        data: A manifest; a folder of LABEL/VIDEO or TASK/LABEL/VIDEO; a robot dataset; a folder of
            recordings; a dict with the "path" of one of these and a selection; `Episode` objects;
            or a `Dataset`, which keeps its own labels.
        labels: The quality labels, from worst to best.
        by: The field that ranks episodes: "quality_label" or "partial_success". See `Dataset`.

    Raises:
        TypeError: If `data` is a list of anything but `Episode` objects.
        ValueError: If an episode has no label, and none follows from its success or true return.
    """
    if isinstance(data, Dataset):
        return Dataset(data.episodes, data.labels, by or data.by, data.notes)
    if not isinstance(data, str | os.PathLike | Mapping):
        episodes = list(data)
        if wrong := [type(each).__name__ for each in episodes if not isinstance(each, Episode)]:
            raise TypeError(
                f"A list of data must hold evaluation.Episode objects, got {wrong[0]}. For video "
                "files, give a folder that holds successful/ and failure/, or a manifest."
            )
        return Dataset(episodes, labels, by)
    labels, given = ordered_labels(labels), data.get("path") if isinstance(data, Mapping) else data
    path = Path(given if isinstance(given, str | os.PathLike) else "").expanduser().absolute()
    if path.is_file() and not isinstance(data, Mapping) and not is_dataset(path):
        episodes, notes = read_manifest(path, labels)
        return Dataset(episodes, labels, by, notes)
    episodes, notes = _labelled(find_videos(data), path, labels)
    return Dataset(episodes, labels, by or "quality_label", notes)


def _labelled(
    videos: list[Video], root: Path, labels: Sequence[str]
) -> tuple[list[Episode], list[str]]:
    """Labels videos by their folders, or else by their success, or else by their true return."""
    in_folders = [_in_folder(video, root, labels) for video in videos]
    if all(in_folders):
        return [episode for episode in in_folders if episode], []
    clips, steps = list(map(as_clip, videos)), list(map(recorded, videos))
    for video, clip, episode in zip(videos, clips, in_folders, strict=True):
        if episode is None and (any(in_folders) or not clip.is_episode):
            layout = ", ".join(f"{label}/" for label in labels)
            raise ValueError(
                f"{video} has no label. Put it in one of the folders {layout}, or give a manifest."
            )
    successes, notes = [clip.success for clip in clips], []
    if None in successes and all(steps):
        if not all(recording and recording.looks_random for recording in steps):
            recordings = {
                Path(str(v)): recording
                for v, recording in zip(videos, steps, strict=True)
                if recording
            }
            return _by_return(recordings, root, labels)
        successes, notes = [False] * len(clips), ["All are random episodes, so none is a success."]
    elif unknown := successes.count(None):
        notes = [f"Taken for successes, as they have no label: {unknown} of {len(clips)}."]
    episodes = []
    for video, clip, success in zip(videos, clips, successes, strict=True):
        label = labels[0] if success is False else labels[-1]
        episodes.append(Episode(_name(video, root), clip.task or _task(root), video, label))
    return episodes, notes


def _task(root: Path) -> str:
    return root.resolve().name


def _name(video: Video, root: Path) -> str:
    """Returns the video's path relative to `root`. A clip's name also begins with `root`."""
    return str(video).removeprefix(str(root)).lstrip(f"{os.sep}, ").replace(os.sep, "/")


def _in_folder(video: Video, root: Path, labels: Sequence[str]) -> Episode | None:
    parts = [_task(root), *_name(video, root).split("/")]
    for depth in reversed(range(len(parts))):
        if (label := parts[depth].strip().casefold()) in labels:
            task = "/".join(parts[1:depth]) or _task(root)
            return Episode("/".join(parts[depth:]), task, video, label)
    return None


def _by_return(
    recordings: dict[Path, Steps], root: Path, labels: Sequence[str]
) -> tuple[list[Episode], list[str]]:
    """Labels recordings by dividing the range of their returns into one equal bin per label."""
    returns = {video: float(steps.rewards.sum()) for video, steps in recordings.items()}
    low, high = min(returns.values()), max(returns.values())
    if not high - low > _ALIKE * max(abs(low), abs(high)):
        raise ValueError(
            f"The true returns in {root} run from {low:.4g} to {high:.4g}, too alike to tell good "
            "from bad. Record a good policy and a random one into it, or move the recordings into "
            f"a folder named {labels[-1]} or {labels[0]}."
        )
    cuts = np.linspace(low, high, len(labels) + 1)[1:-1]
    episodes = []
    for video, value in returns.items():
        label = labels[0 if recordings[video].looks_random else (cuts <= value).sum()]
        grade = (value - low) / (high - low)
        episodes.append(Episode(_name(video, root), _task(root), video, label, grade))
    starts = (f"{label} from {cut:.4g}" for label, cut in zip(labels[1:], cuts, strict=True))
    return episodes, [f"Labelled by true return ({low:.4g} to {high:.4g}): {', '.join(starts)}."]
