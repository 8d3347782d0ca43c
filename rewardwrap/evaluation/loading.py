"""Finds the labelled episodes in a manifest, in labelled folders or among recordings."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from rewardwrap.demos.folders import sources_at
from rewardwrap.evaluation.episodes import LABELS, Dataset, Episode, ordered_labels
from rewardwrap.evaluation.films import recorded
from rewardwrap.evaluation.manifests import read_manifest
from rewardwrap.media.files import PathLike, existing

Data = PathLike | Iterable[Episode]

_ALIKE = 0.1  # Returns within this share of one another are one policy's noise, not an order.


def load(data: Data, labels: Sequence[str] = LABELS, by: str | None = None) -> Dataset:
    """Reads no frames. For `labels` and `by`, see `Dataset`.

    Args:
        data: A manifest; a folder of LABEL/VIDEO or TASK/LABEL/VIDEO; a folder of recordings,
            which are labelled by their true return; or `Episode`s.
    """
    if not isinstance(data, str | os.PathLike):
        return Dataset(data, labels, by)
    path, labels = existing(data), ordered_labels(labels)
    if path.is_dir():
        (episodes, notes), by = _read_folder(path, labels), by or "quality_label"
    else:
        episodes, notes = read_manifest(path, labels)
    return Dataset(episodes, labels, by, notes)


def _read_folder(folder: Path, labels: Sequence[str]) -> tuple[list[Episode], list[str]]:
    root = folder.resolve()
    videos = sources_at(root)
    layout = ", ".join(f"{label}/" for label in labels)
    if not videos:
        raise ValueError(f"Found no video in {folder}. Put them in the folders {layout}.")
    episodes = {video: _in_folder(video, root, labels) for video in videos}
    loose = [video for video, episode in episodes.items() if episode is None]
    if not loose:
        return [episode for episode in episodes.values() if episode], []
    returns = {}
    for video in loose:
        if len(loose) < len(videos) or (steps := recorded(video)) is None:
            raise ValueError(
                f"{video} has no label. Put it in one of the folders {layout}, or give a manifest."
            )
        returns[video] = float(steps.rewards.sum())
    return _by_return(returns, root, labels)


def _in_folder(video: Path, root: Path, labels: Sequence[str]) -> Episode | None:
    parts = [root.name, *video.relative_to(root).parts]
    for depth in reversed(range(len(parts))):
        if (label := parts[depth].strip().casefold()) in labels:
            task = "/".join(parts[1:depth]) or root.name
            return Episode("/".join(parts[depth:]), task, video, label)
    return None


def _by_return(
    returns: dict[Path, float], root: Path, labels: Sequence[str]
) -> tuple[list[Episode], list[str]]:
    """Cuts the range from the lowest return to the highest into an equal part for each label."""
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
        name, label = video.relative_to(root).as_posix(), labels[(cuts <= value).sum()]
        episodes.append(Episode(name, root.name, video, label, (value - low) / (high - low)))
    starts = (f"{label} from {cut:.4g}" for label, cut in zip(labels[1:], cuts, strict=True))
    return episodes, [f"Labelled by true return ({low:.4g} to {high:.4g}): {', '.join(starts)}."]
