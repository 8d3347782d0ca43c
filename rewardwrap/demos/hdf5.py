"""Episodes in the HDF5 files of robomimic, LIBERO and ManiSkill."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rewardwrap.demos.selection import Selection
from rewardwrap.extras import require
from rewardwrap.media.clips import Clip
from rewardwrap.media.decoding import Picture, check_downloaded
from rewardwrap.media.files import naming
from rewardwrap.media.images import as_frame

SUFFIXES = {".hdf5", ".h5", ".hdf"}

_EPISODE = re.compile(r"(?:demo|traj)_(\d+)")
_LIBERO_CAMERAS = ("agentview_rgb", "eye_in_hand_rgb")
_BLOCK_BYTES = 32 * 2**20  # Compressed chunks span many frames, so frames are read in blocks.
_SMALLEST_SIDE = 8


def is_dataset(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def read(path: Path, selection: Selection) -> list[Clip]:
    h5py = require("h5py", "datasets")
    with naming(path):
        check_downloaded(path)
        file = h5py.File(path, "r")
    with file:
        root = file["data"] if isinstance(file.get("data"), Mapping) else file
        names = {int(found[1]): name for name in root if (found := _EPISODE.fullmatch(name))}
        if not names:
            raise ValueError(
                f"{path} has neither data/demo_0, as robomimic and LIBERO write, nor traj_0, as "
                "ManiSkill writes. Pass its frames as an array."
            )
        numbers = selection.pick_episodes(names, path)
        cameras = list(image_arrays(root[names[numbers[0]]].get("obs")))
        if not cameras:
            raise ValueError(
                f"{path} holds states but no images. Render them with robomimic's "
                "dataset_states_to_obs.py --camera_names, or ManiSkill's replay_trajectory -o rgb."
            )
        camera = selection.pick_camera(cameras, path)
        with naming(path):
            task, fps = _task_and_fps(path, root.attrs)
            # LIBERO stores rows from the bottom up, as OpenGL does. robomimic flips them.
            convention = root.attrs.get("macros_image_convention", "opengl")
            is_flipped = camera in _LIBERO_CAMERAS and convention == "opengl"
            episodes = {number: root[names[number]] for number in numbers}
            return [
                Clip(
                    f"{path}, episode {number}",
                    partial(_pictures, path, episode.name, camera, is_flipped),
                    length=len(episode[f"obs/{camera}"]) + (f"next_obs/{camera}" in episode),
                    fps=fps,
                    task=task,
                    success=_success(episode),
                    terminated=_last(episode, "terminated"),
                )
                for number, episode in episodes.items()
            ]


def image_arrays(tree: Any, name: str = "") -> dict[str, Any]:
    """The sequences of images among nested arrays, by their keys joined with "/"."""
    if isinstance(tree, Mapping | tuple):
        parts = tree.items() if isinstance(tree, Mapping) else enumerate(tree)
        found = (image_arrays(part, f"{name}/{key}".lstrip("/")) for key, part in parts)
        return {key: array for arrays in found for key, array in arrays.items()}
    shape = getattr(tree, "shape", ())
    sides = sorted(shape[1:])[-2:]
    is_images = len(shape) in (3, 4) and tree.dtype == np.uint8 and sides[0] >= _SMALLEST_SIDE
    return {name: tree} if is_images and not re.search("depth|segmentation", name) else {}


def _task_and_fps(path: Path, attributes: Mapping[str, Any]) -> tuple[str | None, float | None]:
    if "env_args" in attributes:
        env = json.loads(attributes["env_args"])
        text = json.loads(attributes.get("problem_info", "{}")).get("language_instruction")
        task = "".join(text).strip('"') if text else env.get("env_name")
        return task, env.get("env_kwargs", {}).get("control_freq")
    sidecar = path.with_suffix(".json")  # ManiSkill's.
    env = json.loads(sidecar.read_bytes()).get("env_info") if sidecar.is_file() else None
    return (env or {}).get("env_id"), None


def _success(episode: Any) -> bool | None:
    """ManiSkill stores success. The sparse reward of robomimic and LIBERO is 1 on success."""
    if "success" in episode or "terminated" in episode or "rewards" not in episode:
        return _last(episode, "success")
    rewards = episode["rewards"][()]
    return bool(rewards.any()) if np.isin(rewards, (0, 1)).all() else None


def _last(episode: Any, key: str) -> bool | None:
    return bool(episode[key][-1]) if key in episode else None


def _pictures(path: Path, name: str, camera: str, is_flipped: bool) -> Iterator[Picture]:
    with naming(path), require("h5py", "datasets").File(path, "r") as file:
        frames, following = file[f"{name}/obs/{camera}"], file.get(f"{name}/next_obs/{camera}")
        count = max(1, _BLOCK_BYTES * len(frames) // max(1, frames.size))
        blocks = [(frames, slice(start, start + count)) for start in range(0, len(frames), count)]
        # robomimic's obs stops before the last action, whose result only next_obs has.
        blocks += [] if following is None else [(following, slice(len(following) - 1, None))]
        for array, rows in blocks:
            for frame in array[rows]:
                yield partial(as_frame, frame[::-1] if is_flipped else frame)
