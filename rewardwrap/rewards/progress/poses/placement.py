"""Finds where a reset placed things in a demo, where following the picture's gradients cannot."""

import numpy as np
from scipy.ndimage import median_filter

from rewardwrap.rewards.progress.config import TRACKING
from rewardwrap.rewards.progress.poses.scene import Scene

_BACKGROUND_DRAWS = 15
_LIGHT_PATCHES = 6  # Along the picture's height. A patch must be larger than what moves in it.
_STILL = 1e-3  # In views. A shape that resets move by less is not placed at random.


def mismatch_cost(gaps: np.ndarray) -> np.ndarray:
    """The Cauchy loss of differences between colours, (..., 3) to (...)."""
    return np.log1p(np.einsum("...c,...c", gaps, gaps) / TRACKING.outlier**2)


def background_of(scene: Scene) -> np.ndarray:
    """The picture without the things that resets move about."""
    return np.median([scene.studio.picture(x) for x in _draws(scene)[:_BACKGROUND_DRAWS]], axis=0)


def relit(video: np.ndarray, background: np.ndarray) -> np.ndarray:
    """With its background shaded as the replica's, if most of it is far brighter or darker."""
    gaps = video[0] - background
    if np.median(np.linalg.norm(gaps, axis=2)) < TRACKING.outlier:
        return video
    light = median_filter(gaps, (len(gaps) // _LIGHT_PATCHES,) * 2 + (1,))
    shows_background = np.exp(-mismatch_cost((video - background - light) / 2))[..., None]
    return (video - shows_background * light).clip(0, 255).astype(np.uint8)


def guess_starts(
    scene: Scene, frames: np.ndarray, background: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """A configuration for each of `frames`, and the shapes that the cameras saw in any placement.

    Shapes that the same entries place form a group. Each group takes its entries from the draw in
    which it best explains its own pixels, so a few hundred draws serve any number of objects.
    """
    studio, spread = scene.studio, np.sqrt(np.diag(scene.covariance))
    draws = _draws(scene)
    placed_by = np.abs(studio.twists(draws[0])).max((0, 2)) * spread > _STILL * scene.view
    # The added last row is for the pixels that show no shape.
    groups, group_of = np.unique(np.pad(placed_by, ((0, 1), (0, 0))), axis=0, return_inverse=True)
    group_of, pixels = group_of.ravel(), frames.reshape(len(frames), -1, 3).astype(np.float32)
    unexplained = mismatch_cost(pixels - background.reshape(-1, 3))

    seen, gains = np.zeros(len(group_of), bool), []
    for draw in draws:
        shapes = studio.shapes(draw)[0].ravel()
        seen[shapes] = True
        at = np.flatnonzero(groups.sum(1)[group_of[shapes]])
        cost = mismatch_cost(pixels[:, at] - studio.picture(draw).reshape(-1, 3)[at])
        gain = unexplained[:, at] - cost
        gains.append(np.array([gain, gain.clip(0)]) @ np.eye(len(groups))[group_of[shapes[at]]])

    guesses = []
    for net, overlap in np.transpose(gains, (2, 1, 3, 0)):  # (groups, draws) for one frame.
        # At the edge of its range, no draw may cover most of a small marker. A part of it will do.
        gain = np.where(net.max(1, keepdims=True) > 0, net, overlap)
        weights = groups * gain.max(1).clip(0)[:, None]
        found = (weights * draws[gain.argmax(1)]).sum(0) / (weights.sum(0) + 1e-12)
        # Conditioning the resets' Gaussian on those entries also places what is hidden.
        pull = scene.covariance * (weights.sum(0) / (spread**2 + 1e-12))
        change = np.linalg.solve(np.eye(len(pull)) + pull, pull @ (found - scene.mean))
        guesses.append(scene.mean + change)
    return guesses, np.flatnonzero(seen[:-1])


def landmarks(scene: Scene, seen: np.ndarray) -> np.ndarray:
    """Those of the `seen` points that resets place, and that then stay where they are."""
    is_placed = scene.placed[:, seen].std(0).max(1) > _STILL * scene.view
    return seen[is_placed & (scene.anatomy.link_of[seen] == 0)]


def settle_markers(scene: Scene, poses: np.ndarray, marks: np.ndarray, ends: np.ndarray) -> None:
    """Slides a marker along its line of sight to the one of `ends` (E, 3) that covers it.

    One camera hardly shows the depth of a small thing that is placed on its own. What ends in line
    with it most likely ends on it. The marker moves only as far as resets and other cameras allow.
    """
    cameras, exact = scene.studio.replica.data.cam_xpos[scene.studio.cameras], _STILL * scene.view
    for mark in marks:
        others = scene.placed[:, marks[marks != mark]] - scene.placed[:, [mark]]
        if (others.std(0).max(1) < exact).any():
            continue  # It is part of a larger thing, whose outline tells its depth.
        rays = poses[-1, mark] - cameras
        across = sum(np.eye(3) - np.outer(ray, ray) / (ray @ ray) for ray in rays)
        prior = np.cov(scene.placed[:, mark].T)
        doubt = np.linalg.solve(np.eye(3) + prior @ across / exact**2, prior)
        gaps = ends - poses[-1, mark]
        slides = gaps @ np.linalg.solve(doubt + (5 * exact) ** 2 * np.eye(3), doubt)
        misses = np.linalg.norm(gaps - slides, axis=1)
        if misses.min() < TRACKING.on_marker * scene.view:
            poses[:, mark] += slides[misses.argmin()]


def _draws(scene: Scene) -> np.ndarray:
    draws = np.random.default_rng(0).multivariate_normal(
        scene.mean, scene.covariance, TRACKING.draws, check_valid="ignore", method="eigh"
    )
    return scene.bounded(draws)
