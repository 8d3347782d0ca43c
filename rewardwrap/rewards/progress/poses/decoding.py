"""Reads poses off videos with a copy of an env's simulator. It runs beside that env."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from rewardwrap.checks import Size
from rewardwrap.rewards.progress.config import TRACKING
from rewardwrap.rewards.progress.poses.placement import (
    background_of,
    guess_starts,
    landmarks,
    relit,
    settle_markers,
)
from rewardwrap.rewards.progress.poses.scene import Scene
from rewardwrap.rewards.progress.poses.stages import ORIGIN, Parts, Thing
from rewardwrap.rewards.progress.poses.tracking import Tracker
from rewardwrap.simulators.anatomy import Anatomy, points
from rewardwrap.simulators.renderers import renderer_of
from rewardwrap.simulators.replica import CannotPose, Replica, simulator_of
from rewardwrap.simulators.studio import Studio
from rewardwrap.wrappers.frames import frames_of


class Decoded(NamedTuple):
    """Each video's poses (T, N, 3), or None where they failed the self-check."""

    poses: list[np.ndarray | None]
    parts: Parts
    mismatches: list[float]


def read_pose(env: Any) -> np.ndarray:
    """The sensor of the pose route: where every point of the env's own simulator is now."""
    return points(simulator_of(env)[1]).astype(np.float32)


def fixed_cameras(env: Any, camera: int | str | tuple[int | str, ...] | None) -> list[int]:
    """The cameras that a reward with this `camera` sees the env through.

    Raises:
        CannotPose: Unless the env has a robot on a base, and an object or a goal that moves.
    """
    (model, _), frames, renderer = simulator_of(env), frames_of(env), renderer_of(env.unwrapped)
    anatomy = Anatomy(model)
    if not len(anatomy.robot) or (model.body_dofnum[anatomy.robot] == 6).any():
        raise CannotPose("the env has no robot arm")
    if not len(anatomy.objects) and Replica(env, resets=3).starts.shape[1] == model.nq:
        raise CannotPose("the env has no object, and no goal that moves")
    if frames is None or renderer is None or frames.frames_from is not None:
        raise CannotPose("its frames come from the observation")
    camera = frames._camera if camera is None else camera
    names = camera if isinstance(camera, tuple) else [renderer.aim[1] if camera is None else camera]
    cameras = [renderer.camera_id(name) for name in names]
    if min(cameras) < 0:
        raise CannotPose("the camera is MuJoCo's free one, and not one that camera= names")
    return cameras


def decode(env: Any, videos: Sequence[np.ndarray], cameras: Sequence[int]) -> Decoded:
    """Tracks uint8 videos (T, H, cameras * W, 3). It gives up once most have failed."""
    replica, (height, width) = Replica(env, TRACKING.resets), videos[0].shape[1:3]
    total = sum(map(len, videos))
    with (
        _studio(env, replica, cameras, (height, width // len(cameras))) as studio,
        threadpool_limits(1, "blas"),  # Idle threads would spin, and slow the rendering.
        tqdm(desc="Reading poses", total=total, unit="frame", leave=False, disable=None) as bar,
    ):
        scene = Scene(studio, Anatomy(replica.model))
        tracker, background = Tracker(scene), background_of(scene)
        videos = [relit(video, background) for video in videos]
        starts, seen = guess_starts(scene, np.array([video[0] for video in videos]), background)
        tracks, mismatches = [], []
        poses: list[np.ndarray | None] = [None] * len(videos)
        for number, (video, start) in enumerate(zip(videos, starts, strict=True)):
            track = tracker.follow(_counted(video, bar), start)
            mismatches.append(tracker.mismatch(video, track))
            if mismatches[-1] <= TRACKING.most_mismatched:
                tracks.append(track)
                poses[number] = np.array([scene.points(x) for x in track], np.float32)
            elif number + 1 - len(tracks) > len(videos) / 2:
                break
        marks = landmarks(scene, seen)
        parts = _parts(scene, tracks, seen, marks)
        for demo in (demo for demo in poses if demo is not None):
            ends = [demo[-1, thing.points] for thing in parts.things]
            hand = demo[-1, parts.fingers].mean(0, keepdims=True)
            settle_markers(scene, demo, marks, np.concatenate(ends or [hand]))
        return Decoded(poses, parts, mismatches)


@contextmanager
def _studio(env: Any, replica: Replica, cameras: Sequence[int], size: Size) -> Iterator[Studio]:
    studio = Studio(replica, cameras, size)
    try:
        yield studio
    finally:
        studio.close()
        if renderer := renderer_of(env.unwrapped):
            renderer.ready()  # The env's own GL context is the current one again.


def _counted(frames: np.ndarray, bar: Any) -> Iterator[np.ndarray]:
    for frame in frames:
        yield frame
        bar.update()


def _parts(scene: Scene, tracks: list[np.ndarray], seen: np.ndarray, marks: np.ndarray) -> Parts:
    model, link_of = scene.model, scene.anatomy.link_of
    goals = np.append(marks, seen[np.isin(link_of[seen], scene.anatomy.objects)])
    things = []
    for link in scene.anatomy.objects:
        touches = [[scene.contacts(x, link).touched for x in track] for track in tracks]
        if sum(map(any, touches)) > len(tracks) / 2:
            anchors = np.append(goals[link_of[goals] != link], ORIGIN)
            if model.body_dofnum[link] == 1 and (parent := model.body_parentid[link]):
                anchors = np.array([model.ngeom + model.nsite + parent])  # A door has its frame.
            shapes = np.flatnonzero(link_of[: model.ngeom + model.nsite] == link)
            # A free object's turning is hard to see, and would swing a site that lies far out.
            is_free = len(scene.position_entries(link)) > 0
            own = shapes[shapes < model.ngeom] if is_free else shapes
            things.append(Thing(own, anchors, [max(0, int(np.argmax(t)) - 1) for t in touches]))
    return Parts(scene.anatomy.fingers, things, np.append(goals, ORIGIN))
