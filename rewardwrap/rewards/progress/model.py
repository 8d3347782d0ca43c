"""Two kernel ridge regressions, with the demos' progress as targets and the agent's frames as 0.

The sharp regression falls to 0 wherever the agent has been. It thus leads the agent on to the next
part of the demos, and no halfway pose stays rewarding. Alone, it would also fall at the goal. The
smooth regression ignores the agent's frames near the goal, so the goal keeps its value.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from rewardwrap.rewards.progress.config import PIXELS
from rewardwrap.rewards.progress.demos import Examples


class Model(NamedTuple):
    """The fitted regressions. A point is a step's features, normalised by `place`.

    Attributes:
        points, norms: The points that were fitted, (N, D), and their squared lengths.
        weights: The weight of each point in each regression, (2, N).
        tops: Each regression's value at the demos' goal, (2,).
        starts, ends: The points of the demos' first and last frames.
        floors: Each regression's value at each start, (2, S).
    """

    centre: np.ndarray
    scale: np.ndarray
    points: np.ndarray
    norms: np.ndarray
    weights: np.ndarray
    tops: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    floors: np.ndarray

    def place(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) * self.scale

    def value(self, features: np.ndarray) -> float:
        """Returns a value from 0 to 1. Resting at a demo's start gets 0, so no move is worse."""
        point = self.place(features)
        squares = np.maximum(self.norms + point @ point - 2 * (self.points @ point), 0)
        to_starts = np.square(self.starts - point).sum(1)
        return float(self._combined(_dots(_kernels(squares), self.weights), to_starts))

    def values(self, features: np.ndarray) -> np.ndarray:
        """Returns the `value` of each of many rows, up to rounding."""
        points = self.place(features)
        raw = _dots(_kernels(_squares(points, self.points)), self.weights[:, None])
        return self._combined(raw.T, _squares(points, self.starts)[:, None])

    def _combined(self, raw: np.ndarray, to_starts: np.ndarray) -> np.ndarray:
        """Combines the regressions' values (..., 2), given the squared distances to the starts."""
        at_start = np.exp(-to_starts / PIXELS.near_start)
        floor = (self.floors * np.minimum(1, PIXELS.floor_reach * at_start)).max(-1)
        parts = PIXELS.shares * ((raw - floor) / (self.tops - floor)).clip(0, 1) ** PIXELS.bends
        return 1 - (1 - parts).prod(-1)


def fit(demos: Examples, past: np.ndarray, motion: slice) -> Model:
    """Fits both regressions. `past` holds features of the agent's frames, and may be empty."""
    pose, centre = slice(motion.start), demos.features.mean(0)
    shown = np.concatenate([demos.features, demos.negatives]) - centre
    past = past - centre
    # Half of the negatives are put at rest. Otherwise, if the demos end at rest, resting anywhere
    # would look like progress.
    past[::2, motion] = 0
    offset = np.zeros_like(centre)
    if len(past):
        offset[pose] = _offset(past[:, pose], shown[: len(demos.features), pose])
    points = np.concatenate([shown, past - offset])
    scale = np.empty_like(centre)
    moving = PIXELS.motion_in_a_cycle if demos.are_cyclic else PIXELS.motion_to_a_goal
    for part, share in ((pose, 1 - moving), (motion, moving)):
        scale[part] = np.sqrt(share / (2 * points[:, part].var(0).sum() + 1e-9))
    points *= scale

    count, late = len(demos.labels), np.flatnonzero(demos.labels > PIXELS.at_goal)
    starts, ends = ((rim - centre) * scale for rim in (demos.starts, demos.ends))
    goal = np.concatenate([ends, points[late]])
    trust = np.ones((2, len(points)))
    trust[:, count : len(shown)] = PIXELS.trust_in_negatives
    trust[1, count:] *= 1.001 - np.exp(-_squares(points[count:], goal).min(1) / PIXELS.near_goal)
    labels = np.pad(demos.labels, (0, len(points) - count))
    grams = _kernels(_squares(points, points))
    weights = np.array([_solve(grams[i], PIXELS.ridges[i] / trust[i], labels) for i in range(2)])

    def values(at: np.ndarray) -> np.ndarray:
        return _dots(_kernels(_squares(at, points)), weights[:, None])

    tops = np.maximum(values(goal).mean(1), 1e-3)
    floors = tops[:, None] * (values(starts) / tops[:, None] + PIXELS.floor_margin).clip(
        PIXELS.floor_margin, PIXELS.highest_floor
    )
    norms = _dots(points, points)
    return Model(centre + offset, scale, points, norms, weights, tops, starts, ends, floors)


def _offset(past: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Estimates the domain gap from the demos to the agent's frames, such as shadows or gamma.

    The estimate is the median difference over the closest pairs of frames. No two pairs show the
    same pose on either side. Otherwise a pose that the agent or a demo holds would be taken for a
    gap.
    """
    offset = np.zeros(past.shape[1], np.float32)
    radii = [PIXELS.same_pose * 2 * side.var(0).sum() for side in (past, shown)]
    for _ in range(2):
        squares = _squares(past - offset, shown)
        gaps: list[np.ndarray] = []
        while len(gaps) < PIXELS.offset_pairs and np.isfinite(
            squares.flat[closest := squares.argmin()]
        ):
            i, j = divmod(closest, len(shown))
            gaps.append(past[i] - shown[j])
            squares[_squares(past[[i]], past)[0] <= radii[0]] = np.inf
            squares[:, _squares(shown[[j]], shown)[0] <= radii[1]] = np.inf
            squares[i] = squares[:, j] = np.inf  # Rounding may exceed the radius of a still agent.
        offset = np.median(gaps, axis=0)
    return offset


def _solve(gram: np.ndarray, ridges: np.ndarray, labels: np.ndarray) -> np.ndarray:
    gram[np.diag_indices_from(gram)] += ridges
    factor = scipy.linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, labels.astype(gram.dtype), check_finite=False)


def _kernels(squares: np.ndarray) -> np.ndarray:
    """Laplacian and Gaussian, stacked. The cap keeps far points clear of slow denormals."""
    exponents = np.multiply.outer(np.array([1, 0.5], np.float32), squares)
    np.sqrt(squares + 1e-4, out=exponents[0])
    exponents.clip(max=20, out=exponents)
    return np.exp(np.negative(exponents, out=exponents), out=exponents)


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Dot products along the last axis, as `np.vecdot` gives from NumPy 2 on."""
    return (a[..., None, :] @ b[..., None])[..., 0, 0]


def _squares(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Squared distances between the rows of `a` and of `b`."""
    squares = a @ b.T
    squares *= -2
    squares += _dots(a, a)[:, None]
    squares += _dots(b, b)
    return squares.clip(min=0, out=squares)
