"""Measures pace from the ground that scrolls past a camera which follows a moving body."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rewardwrap.rewards.progress.config import PIXELS


def fit_scroll(videos: Sequence[np.ndarray]) -> np.ndarray | None:
    """Returns the weights for `pace`, (2, H), or None unless the videos scroll steadily sideways.

    Args:
        videos: Grey frames, (T, H, W) each.
    """
    sums = np.concatenate([_row_sums(video[:-1], video[1:]) for video in videos], axis=1)
    steadiness = sums[0].mean(0) / (sums[0].std(0) + PIXELS.faint_slope)
    rows = (np.sign(steadiness.sum()) * steadiness).clip(0) ** 2
    if not rows.any():
        return None
    shifts = _ratio(sums, np.array([rows, rows]))
    if abs(shifts.mean()) <= max(PIXELS.least_scroll, PIXELS.steady_scroll * shifts.std()):
        return None
    return np.array([rows / shifts.mean(), rows])


def pace(scroll: np.ndarray, before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Returns the shift between grey frames (..., H, W), in the demos' mean shifts per frame."""
    return _ratio(_row_sums(before, now), scroll)


def with_pace(values: np.ndarray, paces: np.ndarray) -> np.ndarray:
    """Scales values from 0 to 1 by pace. If pace were added, crawling would pay as walking does."""
    return values * (1 - PIXELS.pace_share * (1 - np.tanh(paces / PIXELS.high_pace))).clip(0)


def _row_sums(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Returns the area that each row's edges sweep, and the height of those edges: (2, ..., H).

    Their ratio is the shift. Unlike optical flow, it stays linear for shifts of several cells.
    """
    mean = (before + now) / 2
    signs = np.tanh(gaussian_filter1d(mean, 1, order=1) / PIXELS.edge_slope)
    return (signs * [before - now, np.gradient(mean, axis=-1)]).sum(-1)


def _ratio(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    edges = np.maximum(sums[1] @ weights[1], PIXELS.faint_slope * weights[1].sum())
    return sums[0] @ weights[0] / edges
