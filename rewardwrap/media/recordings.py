"""One episode, stored losslessly: its frames, observations, actions and rewards."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from rewardwrap.media.files import PathLike, check_version, existing, naming, replacing

VERSION = 1


@dataclass
class Recording:
    """One episode of T steps, stored losslessly. Action t - 1 led to frame and observation t.

    Attributes:
        frames: uint8 (T + 1, H, W, 3), starting with the reset frame.
        observations: (T + 1, ...), or a dict of such arrays, with nested keys joined by "/".
        actions: The executed actions, (T, ...).
        rewards: The env's own rewards, (T,).
        terminated: Whether the last step terminated the episode.
        truncated: Whether the last step truncated the episode.
        fps: Steps per second of simulated time.
        action_bounds: The low and high of the action space, (2, ...), if that is a bounded box.
        success: Whether the env reported success on any step. None if it does not report success.
        seed: The seed of the reset.
        is_random: Whether the actions were drawn at random. None if that is not known.

    Example:
        >>> import rewardwrap as rw
        >>> from rewardwrap.integrations.rollouts import random_policy, record_episode
        >>> env = rw.make("Pendulum-v1", episode_length=5)
        >>> record_episode(env, random_policy(env, 0), seed=0, size=(64, 64)).save("episode.npz")
        >>> rw.Recording.load("episode.npz").frames.shape
        (6, 64, 64, 3)
    """

    frames: np.ndarray
    observations: np.ndarray | dict[str, np.ndarray]
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool
    truncated: bool
    fps: float
    action_bounds: np.ndarray | None = None
    success: bool | None = None
    seed: int | None = None
    is_random: bool | None = None

    def save(self, path: PathLike) -> None:
        """Writes the episode to a compressed .npz file."""
        known = {key: value for key, value in vars(self).items() if value is not None}
        arrays: dict[str, Any] = {"format_version": VERSION, **known}
        if isinstance(self.observations, dict):
            arrays |= {f"observations/{k}": v for k, v in arrays.pop("observations").items()}
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Reads a file that `save` or `rewardwrap record` wrote.

        Raises:
            ValueError: If the file is not a recording, or is from a newer release.
        """
        if not is_recording(existing(path)):
            raise ValueError(f"{path} is not a recording. Make one with `rewardwrap record`.")
        with naming(path), np.load(existing(path)) as file:
            check_version(path, int(file["format_version"]), VERSION)
            parts = {k.split("/", 1)[1]: file[k] for k in file if k.startswith("observations/")}
            return cls(
                frames=file["frames"],
                observations=parts or file["observations"],
                actions=file["actions"],
                rewards=file["rewards"],
                terminated=bool(file["terminated"]),
                truncated=bool(file["truncated"]),
                fps=float(file["fps"]),
                action_bounds=file.get("action_bounds"),
                **{
                    key: file[key].item() for key in ("success", "seed", "is_random") if key in file
                },
            )


def is_recording(source: object) -> bool:
    """Whether `source` is the path of a saved `Recording`."""
    if not isinstance(source, str | Path) or not zipfile.is_zipfile(Path(source).expanduser()):
        return False
    with zipfile.ZipFile(Path(source).expanduser()) as file:
        return {"format_version.npy", "frames.npy"} <= set(file.namelist())
