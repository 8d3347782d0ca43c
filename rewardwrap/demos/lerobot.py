"""Episodes of a LeRobot dataset, version 2 or 3, in a folder or on the Hugging Face hub."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from rewardwrap.demos.selection import Selection
from rewardwrap.extras import require
from rewardwrap.media import decoding
from rewardwrap.media.clips import Clip
from rewardwrap.media.files import existing, naming

ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")

_INFO = "meta/info.json"
_SUCCESS = ("next.success", "success", "is_success")
_ROWS = 64  # Images that are read from a table at once.

Row = dict[str, Any]


def is_dataset(path: Path) -> bool:
    episodes = (path / "meta/episodes", path / "meta/episodes.jsonl")
    return (path / _INFO).is_file() and any(map(Path.exists, episodes))


def dataset_containing(video: Path) -> Path | None:
    """Returns the version 3 dataset that holds a file videos/CAMERA/CHUNK/FILE, if there is one."""
    root = video.parents[3] if len(video.parents) > 3 else video
    is_inside = video.is_relative_to(root / "videos") and (root / "meta/episodes").is_dir()
    return root if is_inside and is_dataset(root) and video.is_file() else None


@dataclass(frozen=True)
class Dataset:
    """The folder of a dataset. With a `repo_id`, a file is downloaded when it is first read."""

    root: Path
    repo_id: str | None = None

    @classmethod
    def from_id(cls, repo_id: str) -> Self:
        """The dataset that LeRobot recorded or downloaded here, or else the hub's."""
        hub = require("huggingface_hub", "datasets")
        home = os.environ.get("HF_LEROBOT_HOME", Path(hub.constants.HF_HOME, "lerobot"))
        if is_dataset(local := Path(home, repo_id).expanduser()):
            return cls(local)
        root = Path(hub.snapshot_download(repo_id, repo_type="dataset", allow_patterns="meta/*"))
        if not is_dataset(root):
            raise ValueError(
                f"The repository has no {_INFO} and list of episodes, so it is not LeRobot's "
                "format."
            )
        return cls(root, repo_id)

    def __str__(self) -> str:
        return self.repo_id or str(self.root)

    def file(self, name: str) -> Path:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{self} names a file outside its own folder: {name!r}.")
        if self.repo_id is not None and not (self.root / name).exists():
            hub, commit = require("huggingface_hub", "datasets"), self.root.name
            hub.hf_hub_download(self.repo_id, name, repo_type="dataset", revision=commit)
        return existing(self.root / name)


def read(dataset: Dataset, selection: Selection, video: Path | None = None) -> list[Clip]:
    """Reads only metadata and success labels. With `video`, gives the episodes in that file."""
    with naming(dataset.root / _INFO):
        info = json.loads(dataset.file(_INFO).read_bytes())
        version, features, fps = info["codebase_version"], info["features"], float(info["fps"])
        if not re.match(r"v[23]\.", version):
            raise ValueError(f"it has version {version}, and rewardwrap reads versions 2 and 3.")
    cameras = [key for key, feature in features.items() if _is_camera(feature)]
    if not cameras:
        raise ValueError(f"{dataset} has no camera. Its features are: {', '.join(features)}.")
    if video is not None:
        selection = replace(selection, camera=selection.camera or video.parents[1].name)
    camera = selection.pick_camera(cameras, dataset)
    rows = _episode_rows(dataset, camera)
    if video is not None:
        rows = [row for row in rows if dataset.root / _video_file(info, row, camera) == video]
    by_number = {row["episode_index"]: row for row in rows}
    rows = [by_number[number] for number in selection.pick_episodes(by_number, video or dataset)]
    successes = _successes(dataset, info, rows)
    is_video = features[camera]["dtype"] == "video"
    return [
        Clip(
            f"{dataset}, episode {row['episode_index']}",
            partial(_video_pictures if is_video else _table_pictures, dataset, info, row, camera),
            length=row["length"],
            fps=fps,
            task="; ".join(sorted(row["tasks"])) or None,
            success=successes.get(row["episode_index"]),
        )
        for row in rows
    ]


def _is_camera(feature: Row) -> bool:
    details = {**(feature.get("info") or {}), **(feature.get("video_info") or {})}
    is_depth = details.get("is_depth_map") or details.get("video.is_depth_map")
    return feature["dtype"] in ("video", "image") and not is_depth


def _episode_rows(dataset: Dataset, camera: str) -> list[Row]:
    if not (dataset.root / "meta/episodes").is_dir():
        with naming(path := dataset.file("meta/episodes.jsonl")):
            return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
    wanted = ("episode_index", "length", "tasks", "data/", f"videos/{camera}/")
    rows = []
    for path in sorted(dataset.root.glob("meta/episodes/*/[!.]*.parquet")):
        with naming(path), _table(path) as table:
            columns = [name for name in table.schema_arrow.names if name.startswith(wanted)]
            rows += table.read(columns).to_pylist()
    return rows


def _table(path: Path) -> Any:
    decoding.check_downloaded(path)
    return require("pyarrow.parquet", "datasets").ParquetFile(path, buffer_size=2**20)


def _fields(info: Row, row: Row, prefix: str) -> Row:
    """Returns the fields of the file name templates, for both version 2 and version 3."""
    return {
        "episode_index": row["episode_index"],
        "episode_chunk": row["episode_index"] // info["chunks_size"],
        "chunk_index": row.get(f"{prefix}/chunk_index"),
        "file_index": row.get(f"{prefix}/file_index"),
    }


def _data_file(info: Row, row: Row) -> str:
    return info["data_path"].format(**_fields(info, row, "data"))


def _video_file(info: Row, row: Row, camera: str) -> str:
    return info["video_path"].format(video_key=camera, **_fields(info, row, f"videos/{camera}"))


def _successes(dataset: Dataset, info: Row, rows: list[Row]) -> dict[int, bool]:
    """Whether any step of each episode is marked as a success. Empty if there are no marks."""
    key = next((key for key in _SUCCESS if key in info["features"]), None)
    found: dict[int, bool] = {}
    for name in {_data_file(info, row) for row in rows} if key else ():
        with naming(path := dataset.file(name)), _table(path) as table:
            steps = table.read(["episode_index", key])
        numbers, marks = steps["episode_index"].to_numpy(), np.ravel(steps[key].to_pylist())
        found |= dict.fromkeys(np.unique(numbers).tolist(), False)
        found |= dict.fromkeys(np.unique(numbers[marks.astype(bool)]).tolist(), True)
    return found


def _video_pictures(
    dataset: Dataset, info: Row, row: Row, camera: str
) -> Iterator[decoding.Picture]:
    path, start = dataset.file(_video_file(info, row, camera)), f"videos/{camera}/from_timestamp"
    # Half a frame of slack absorbs the rounding in timestamps that are sums of durations.
    first = row.get(start, 0) - 0.5 / info["fps"]
    pictures = decoding.in_file(path, max(0, first), first + row["length"] / info["fps"])
    return _counted(pictures, row, path)


def _table_pictures(
    dataset: Dataset, info: Row, row: Row, camera: str
) -> Iterator[decoding.Picture]:
    path, number = dataset.file(_data_file(info, row)), row["episode_index"]

    def pictures() -> Iterator[decoding.Picture]:
        with naming(path), _table(path) as table:
            for group in range(table.num_row_groups):
                numbers = table.read_row_group(group, ["episode_index"])["episode_index"]
                if number not in numbers.to_numpy():
                    continue
                for batch in table.iter_batches(_ROWS, [group], ["episode_index", camera]):
                    for index in np.flatnonzero(batch["episode_index"].to_numpy() == number):
                        yield partial(decoding.in_bytes, batch[camera][index]["bytes"].as_py())

    return _counted(pictures(), row, path)


def _counted(
    pictures: Iterator[decoding.Picture], row: Row, path: Path
) -> Iterator[decoding.Picture]:
    count = 0
    for picture in pictures:
        count += 1
        yield picture
    if count != row["length"]:
        raise ValueError(
            f"{path} has {count} frames of episode {row['episode_index']}, but the dataset's "
            f"metadata says {row['length']}. Download it again, or choose other episodes."
        )
