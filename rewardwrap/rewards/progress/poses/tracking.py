"""Follows a video with the simulator: an iterated Kalman filter that measures the picture."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from rewardwrap.checks import Size
from rewardwrap.rewards.progress.config import TRACKING
from rewardwrap.rewards.progress.poses.placement import mismatch_cost
from rewardwrap.rewards.progress.poses.scene import Scene

_COARSE, _FINE = TRACKING.coarse_cell, TRACKING.fine_cell
_CELLS = (_COARSE, _COARSE // 2, _FINE)
_FEW_PIXELS = 20  # A thing that shows in fewer cannot fail the self-check.
_LOOK_BACK = (1, 3)  # Frames since which an object may have been carried unnoticed.


class Tracker:
    """Estimates a configuration for each frame. `x` is always a configuration."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._studio = scene, scene.studio
        height, width = self._studio.size
        size = (height, width * len(self._studio.cameras))
        self._pools = {cell: _pool(size, cell) for cell in _CELLS}
        # For each entry, the change that moves a point by a step, or less if that is too much.
        steps = TRACKING.robot_step * scene.view / np.maximum(scene.levers, 1e-9)
        largest = TRACKING.largest_turn * np.minimum(scene.ranges, 1)
        self._steps = np.minimum(steps, largest) * (scene.link_of > 0)

    def follow(self, frames: Iterable[np.ndarray], start: np.ndarray) -> np.ndarray:
        """Configurations (T, D) for uint8 frames, from a guess at the first."""
        scene, frames = self._scene, iter(frames)
        covariance = scene.covariance + np.diag((self._steps * scene.in_robot) ** 2)
        caution = (TRACKING.noise / TRACKING.first_noise) ** 2
        x, covariance = self._fit(next(frames), start, scene.mean, caution * covariance, _CELLS)
        # The placement is now settled. Later frames, in which the arm covers it, would mislead.
        covariance *= np.outer(scene.link_of > 0, scene.link_of > 0) / caution
        track, moving = [x], dict.fromkeys(scene.anatomy.objects.tolist(), False)
        for frame in frames:
            expected = x + TRACKING.momentum * scene.in_robot * (x - track[-2:][0])
            for link in filter(moving.get, moving):
                expected = scene.carried(expected, x, link)
            covariance = covariance + np.diag(self._uncertainty(x) ** 2)
            x, _ = self._fit(frame, expected, expected, covariance, _CELLS[:-1])
            for link in moving:
                x, moving[link], doubt = self._move(frame, x, track, link, moving[link])
                covariance += np.outer(doubt, doubt)
            expected = np.where(scene.in_robot, expected, x)
            x, covariance = self._fit(frame, x, expected, covariance, [_FINE])
            for link in moving:
                x = scene.lifted_out(x, link)
            track.append(x)
        return np.array(track)

    def mismatch(self, frames: np.ndarray, track: np.ndarray) -> float:
        """Renders the track again. Returns the part of wrong pixels on the thing that has most."""
        anatomy = self._scene.anatomy
        # The robot is one thing, each object is one, and so is all that is fixed.
        thing_of = np.where(
            np.isin(anatomy.link_of, anatomy.robot), anatomy.robot[0], anatomy.link_of
        )
        times = np.linspace(0, len(track) - 1, TRACKING.checked_frames).astype(int)
        things = np.append(thing_of, 0)[[self._studio.shapes(x)[0] for x in track[times]]]
        pictures, shown = [self._studio.picture(x) for x in track[times]], frames[times]
        wrong = np.linalg.norm(shown - np.array(pictures), axis=-1) > TRACKING.mismatch
        # What moves in the video where the render shows nothing moving is a lost part of the robot.
        moves = np.linalg.norm(shown - np.median(shown, axis=0), axis=-1) > TRACKING.mismatch
        things[wrong & moves & (things == 0)] = anatomy.robot[0]
        counts = np.bincount(things.ravel()) + _FEW_PIXELS
        return float((np.bincount(things.ravel(), wrong.ravel()) / counts).max())

    def _uncertainty(self, x: np.ndarray) -> np.ndarray:
        """How far each entry may be from its expected value in the frame after `x`."""
        scene, steps = self._scene, self._steps.copy()
        for link in scene.anatomy.objects:
            position, contacts = scene.position_entries(link), scene.contacts(x, link)
            if len(position) and (contacts.touched or contacts.supported):
                steps[scene.link_of == link] *= TRACKING.object_step
                steps[position[2]] *= not contacts.supported  # Only the hand can lift it.
        return steps

    def _move(
        self, frame: np.ndarray, x: np.ndarray, track: list[np.ndarray], link: int, moving: bool
    ) -> tuple[np.ndarray, bool, np.ndarray]:
        """Tries an object left where it was, carried by the hand, and where the pixels drew it.

        The hand hides what it holds, and gradients cannot find what is hidden.

        Returns:
            The best configuration, whether it has the object carried, and how far off it may be.
        """
        scene, own = self._scene, self._scene.link_of == link
        left = np.where(own, track[-1], x)
        if not (moving or any(scene.contacts(at, link).touched for at in (left, track[-1]))):
            return scene.lifted_out(x, link), False, np.zeros_like(x)
        options = [left, *(scene.carried(x, track[-back:][0], link) for back in _LOOK_BACK), x]
        pictures = map(self._studio.picture, options)
        costs = [mismatch_cost(self._gaps(frame, picture, _FINE)).sum() for picture in pictures]
        costs[int(moving)] -= TRACKING.stickiness
        best = options[np.argmin(costs)]
        to_left, to_carried = (np.abs((best - other) * scene.levers).sum() for other in options[:2])
        return best, to_carried < to_left, (options[1] - left) / 2

    def _gaps(self, frame: np.ndarray, picture: np.ndarray, cell: int) -> np.ndarray:
        return self._pools[cell] @ (frame - picture).reshape(-1, 3)

    def _fit(
        self,
        frame: np.ndarray,
        x: np.ndarray,
        prior: np.ndarray,
        covariance: np.ndarray,
        cells: Iterable[int],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton from coarse cells to fine. Returns the posterior's mode and covariance."""
        pixel = self._scene.view / self._studio.size[0]
        for cell in cells:
            for _ in range(TRACKING.most_iterations):
                change, posterior = self._step(frame, x, prior, covariance, cell)
                before, x = self._scene.points(x), self._scene.bounded(x + change)
                moved = np.abs(self._scene.points(x) - before).max()
                if moved < max(1, TRACKING.settled * cell) * pixel:
                    break
        return x, (posterior + posterior.T) / 2

    def _step(
        self, frame: np.ndarray, x: np.ndarray, prior: np.ndarray, covariance: np.ndarray, cell: int
    ) -> tuple[np.ndarray, np.ndarray]:
        picture = self._studio.picture(x)
        pixels, slopes = self._studio.slopes(x, picture)
        pool = self._pools[cell][:, pixels].tocsr()
        used = np.flatnonzero(np.diff(pool.indptr))
        jacobian = (pool[used] @ slopes.reshape(len(pixels), 3 * len(x))).reshape(-1, len(x))
        gaps = unexplained = self._gaps(frame, picture, cell)[used]
        for _ in range(2):  # Outliers are what the first solution leaves unexplained.
            weights = np.exp(-mismatch_cost(unexplained)) * (cell / _FINE / TRACKING.noise**2)
            weighted = jacobian.T * np.repeat(weights, 3)
            information = weighted @ jacobian
            posterior = np.linalg.solve(np.eye(len(x)) + covariance @ information, covariance)
            change = prior - x + posterior @ (weighted @ gaps.ravel() - information @ (prior - x))
            unexplained = gaps - (jacobian @ change.astype(np.float32)).reshape(-1, 3)
        return change, posterior


def _pool(size: Size, cell: int) -> Any:
    """A sparse matrix that averages a flat picture over overlapping cells, with tent weights."""

    def tents(length: int) -> Any:
        centres = np.arange(cell / 2, length, cell)[:, None]
        weights = (1 - np.abs(np.arange(length) + 0.5 - centres) / cell).clip(0)
        return scipy.sparse.csr_array(weights / weights.sum(1, keepdims=True), dtype=np.float32)

    return scipy.sparse.kron(tents(size[0]), tents(size[1]), "csc")
