"""The reward on poses: bring the hand to each object as the demos do, then the object to its goal.

A pose is the world positions of a scene's points, (N, 3). Every path is measured from an anchor,
such as a goal marker, so that it moves with each episode's placement.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rewardwrap.rewards.progress.config import STAGES

HAND, ORIGIN = -2, -1  # The two points that `_extended` adds to a pose.


class Thing(NamedTuple):
    """An object that the demos touch.

    Attributes:
        points, anchors: Its own points, and those that its goal may be measured from.
        untouched: For each demo, the last frame before anything touches it.
    """

    points: np.ndarray
    anchors: np.ndarray
    untouched: Sequence[int] = ()


class Parts(NamedTuple):
    """Which points of a pose are what. The hand's goal may be measured from one of `anchors`."""

    fingers: np.ndarray
    things: list[Thing]
    anchors: np.ndarray


class Stages(NamedTuple):
    """A stage for each object that the demos move, in their order, or else one for the hand.

    A grip is the hand's offset from the object, and its opening.

    Attributes:
        fingers: The points whose mean is the hand.
        points, anchors: The point that moves in each stage, and the one it is measured from, (S,).
        paths: The mean path of that difference, (S, K, 3).
        grips: The mean grip at each of the path's waypoints, (S, K, 4).
        approaches: The mean path of the grip until the object moves, less its end, (S, K, 4).
    """

    fingers: np.ndarray
    points: np.ndarray
    anchors: np.ndarray
    paths: np.ndarray
    grips: np.ndarray
    approaches: np.ndarray

    def values(self, poses: np.ndarray) -> np.ndarray:
        """From 0 to 1 for each of `poses`, (B, N, 3). Earlier stages gate later ones."""
        poses, opening = _extended(poses, self.fingers)
        total, reached = np.zeros(len(poses)), np.ones(len(poses))
        for point, anchor, path, grips, approach in zip(*self[1:], strict=True):
            left, at = _left_to_goal(path, poses[:, point] - poses[:, anchor])
            if point == HAND:
                return _closeness(left, STAGES.hand_slope)
            done = _closeness(left, STAGES.object_slope)
            left = _left_to_grip(approach, _grips(poses, opening, point) - grips[at])
            reached *= done + (1 - done) * STAGES.hand_share * _closeness(left, STAGES.hand_slope)
            total += reached
        return total / len(self.points)

    def has_arrived(self, pose: np.ndarray) -> bool:
        poses, _ = _extended(pose[None], self.fingers)
        return all(
            _left_to_goal(path, poses[:, point] - poses[:, anchor])[0] < STAGES.arrived
            for point, anchor, path in zip(self.points, self.anchors, self.paths, strict=True)
        )


class NoCommonGoal(Exception):
    """The demos end in different places, whatever those are measured from."""


def fit(demos: Sequence[np.ndarray], parts: Parts) -> Stages:
    """The stages that `demos` show. Each demo is its poses, (T, N, 3)."""
    demos, openings = zip(*(_extended(demo, parts.fingers) for demo in demos), strict=True)
    reach = _travel(demos, HAND)
    stages = []
    for thing in parts.things:
        _skip_settling(demos, thing)
        travels = np.array([_travel(demos, point) for point in thing.points])
        if travels.max() > STAGES.moved * reach:
            point = _handle(demos, thing.points[travels > travels.max() / 2])
            stages.append(_stage(demos, openings, point, thing.anchors))
    stages = stages or [_stage(demos, openings, HAND, parts.anchors)]
    _, *fields = zip(*sorted(stages, key=lambda stage: stage[0]), strict=True)
    return Stages(parts.fingers, *map(np.array, fields))


def _stage(
    demos: Sequence[np.ndarray], openings: Sequence[np.ndarray], point: int, anchors: np.ndarray
) -> tuple[float, int, int, np.ndarray, np.ndarray, np.ndarray]:
    """When the stage begins, as a part of the demos' length, and then its fields of `Stages`."""
    travel = _travel(demos, point)
    ends = np.array([demo[-1, point] - demo[-1, anchors] for demo in demos])
    misses = np.linalg.norm(ends - np.median(ends, axis=0), axis=2)
    scatters = np.median(misses, axis=0)
    # The anchor is where the ends scatter least. With few demos, nearness counts for more.
    distances = np.where(anchors == ORIGIN, travel, np.median(np.linalg.norm(ends, axis=2), axis=0))
    best = (scatters + distances / len(demos)).argmin()
    if scatters[best] > STAGES.most_scatter * travel:
        raise NoCommonGoal

    onsets, moves, approaches = [], [], []
    for demo, opening, miss in zip(demos, openings, misses[:, best], strict=True):
        if miss <= max(STAGES.stray * scatters[best], STAGES.close * travel):
            onset, grips = _onset(demo[:, point]), _grips(demo, opening, point)
            onsets.append(onset / len(demo))
            moves.append(_resampled(np.c_[demo[:, point] - demo[:, anchors[best]], grips][onset:]))
            approaches.append(_resampled(grips[: onset + 1]))
    (path, grips), approach = np.split(np.mean(moves, 0), [3], axis=1), np.mean(approaches, 0)
    stretch = STAGES.shortest * travel / _covered(path)[-1]
    path = path[-1] + stretch * (path - path[-1]) if stretch > 1 else path
    return float(np.mean(onsets)), point, anchors[best], path, grips, approach - approach[-1]


def _skip_settling(demos: Sequence[np.ndarray], thing: Thing) -> None:
    """Holds an object still until it is touched, if it mostly drops or tilts long before that."""
    pairs = list(zip(demos, thing.untouched, strict=False))
    if sum(_onset(demo[:, thing.points[0]]) < frame / 2 for demo, frame in pairs) > len(pairs) / 2:
        for demo, frame in pairs:
            demo[:frame, thing.points] = demo[frame, thing.points]


def _handle(demos: Sequence[np.ndarray], points: np.ndarray) -> int:
    """Of an object's points, the one nearest to the hand while the object moves."""
    moving = np.concatenate([demo[_onset(demo[:, points[0]]) :] for demo in demos])
    return int(
        points[np.linalg.norm(moving[:, points] - moving[:, [HAND]], axis=2).mean(0).argmin()]
    )


def _travel(demos: Sequence[np.ndarray], point: int) -> float:
    """How far a point gets from where it starts, in the median demo."""
    return float(
        np.median([np.linalg.norm(d[:, point] - d[0, point], axis=1).max() for d in demos])
    )


def _onset(track: np.ndarray) -> int:
    """The last frame before a point is under way."""
    moved = np.linalg.norm(track - track[0], axis=1)
    return max(0, int(np.argmax(moved > STAGES.onset * moved.max())) - 1)


def _resampled(path: np.ndarray) -> np.ndarray:
    """Waypoints at equal distances, which are measured in the first three coordinates."""
    covered = _covered(path[:, :3])
    at = np.linspace(0, covered[-1], STAGES.waypoints)
    return np.transpose([np.interp(at, covered, column) for column in path.T])


def _covered(path: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1) + 1e-9))


def _extended(poses: np.ndarray, fingers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Poses (B, N, 3) with the hand and the origin as two more points, and the hand's opening."""
    hand = poses[:, fingers].mean(1, keepdims=True)
    opening = 2 * np.linalg.norm(poses[:, fingers] - hand, axis=2).mean(1)
    return np.concatenate([poses, hand, 0 * hand], axis=1), opening


def _grips(poses: np.ndarray, opening: np.ndarray, point: int) -> np.ndarray:
    return np.column_stack([poses[:, HAND] - poses[:, point], opening])


def _left_to_goal(path: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cheapest way to the path and on to its end, in path lengths, and the nearest waypoint."""
    covered, gaps = _covered(path), np.linalg.norm(places[:, None] - path, axis=2)
    return 1 + (STAGES.object_detour * gaps - covered).min(1) / covered[-1], gaps.argmin(1)


def _left_to_grip(approach: np.ndarray, grips: np.ndarray) -> np.ndarray:
    """The same for the hand. Its opening may lag behind the demos', but not run ahead of it.

    Otherwise a hand could only near an object by closing at just the demos' rate.
    """
    covered, openings, opening = _covered(approach[:, :3]), approach[:, 3], grips[:, 3:]
    so_far = np.minimum.accumulate(openings), np.maximum.accumulate(openings)
    ahead = np.abs(opening - opening.clip(*so_far))
    gaps = np.hypot(np.linalg.norm(grips[:, None, :3] - approach[:, :3], axis=2), ahead)
    way = (STAGES.hand_detour * gaps - covered).min(1) + STAGES.opening * np.abs(grips[:, 3])
    return 1 + way / covered[-1]


def _closeness(left: np.ndarray, slope: float) -> np.ndarray:
    """1 when nothing is left. It falls sharply at first, then evenly, and never reaches 0."""
    even = np.where(left < 1, 1 - left / 2, 0.5 / np.maximum(left, 1))
    return slope * even + (1 - slope) / (1 + left / STAGES.sharpness)
