"""Episodes of a Minari dataset. Minari reads them, as it has several ways to store images."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from rewardwrap.demos.hdf5 import image_arrays
from rewardwrap.demos.selection import Selection
from rewardwrap.extras import require
from rewardwrap.media.clips import Clip
from rewardwrap.media.decoding import Picture
from rewardwrap.media.images import as_frame

ID = re.compile(r"[\w/-]+-v\d+")


def is_dataset(path: Path) -> bool:
    return (_data(path) / "metadata.json").is_file() and (
        (_data(path) / "main_data.hdf5").is_file() or (_data(path) / "0" / "metadata.json").exists()
    )


def folder_of(dataset_id: str) -> Path:
    """Where Minari keeps a dataset that was made or downloaded on this machine."""
    return Path(
        os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets"), dataset_id
    ).expanduser()


def read(path: Path, selection: Selection) -> list[Clip]:
    dataset = _open(path)
    numbers = selection.pick_episodes(range(len(dataset)), path)
    cameras = list(_images(dataset[numbers[0]]))
    if not cameras:
        raise ValueError(f"{path} has no images in its observations or its infos.")
    camera = selection.pick_camera(cameras, path)
    return [
        Clip(
            f"{path}, episode {episode.id}",
            partial(_pictures, path, int(episode.id), camera),
            length=len(_images(episode)[camera]),
            task=dataset.env_spec and dataset.env_spec.id,
            success=_success(episode.infos or {}),
            terminated=bool(episode.terminations[-1]),
        )
        for episode in dataset.iterate_episodes(numbers)
    ]


def _data(path: Path) -> Path:
    return path / "data" if (path / "data").is_dir() else path


def _open(path: Path) -> Any:
    return require("minari", "datasets").MinariDataset(_data(path))


def _images(episode: Any) -> dict[str, Any]:
    return image_arrays({"observations": episode.observations, "infos": episode.infos})


def _success(infos: dict[str, Any]) -> bool | None:
    key = next((key for key in ("success", "is_success") if key in infos), None)
    return None if key is None else bool(infos[key][1:].any())  # Row 0 is the reset's.


def _pictures(path: Path, number: int, camera: str) -> Iterator[Picture]:
    return (partial(as_frame, frame) for frame in _images(_open(path)[number])[camera])
