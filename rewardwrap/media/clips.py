"""A video that is not a file of its own: an episode of a dataset, or a part of another video."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from rewardwrap.media.decoding import Picture


@dataclass(frozen=True, eq=False)
class Clip:
    """A lazy reference to frames. It holds no frames and no open file, and it can be pickled.

    Attributes:
        name: A name for messages, such as "/data/lift.hdf5, episode 3".
        pictures: Decodes the frames, each time that it is called.
        length: The number of frames, if that is known without decoding.
        fps, task, success, terminated, rewards: The source's metadata for the episode, or None.
        is_episode: Whether the source marks this as one episode, so that it is never split.
        is_checked: Whether it is compared with the env when it is used as a demo.
    """

    name: str
    pictures: Callable[[], Iterator[Picture]] = field(repr=False)
    length: int | None = None
    fps: float | None = None
    task: str | None = None
    success: bool | None = None
    terminated: bool | None = None
    rewards: np.ndarray | None = field(default=None, repr=False)
    is_episode: bool = True
    is_checked: bool = True

    def __str__(self) -> str:
        return self.name
