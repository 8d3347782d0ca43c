"""The comparison of `rendering`, on Meta-World and Fetch. It runs in .venv-robots."""

from collections.abc import Iterator

import rewardwrap as rw
from benchmarks.speed import Row
from benchmarks.speed.rendering import compared

CAMERAS = ["corner", "corner2", "corner3", "corner4", "topview", "behindGripper", "gripperPOV"]


def rows() -> Iterator[Row]:
    door = rw.make("metaworld:Meta-World/MT1", env_kwargs={"env_name": "door-open-v3"})
    yield from compared("Meta-World door-open", door, CAMERAS)
    push = rw.make("gymnasium_robotics:FetchPush-v4")
    yield from compared("FetchPush", push, [-1, "external_camera_0", "head_camera_rgb"])
