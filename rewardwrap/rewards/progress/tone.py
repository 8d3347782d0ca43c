"""Matches a video's brightness and colours to the demos', for a reward that has not trained."""

import numpy as np

_LEVELS = np.arange(256)
_SAME = 4  # Compression changes the median pixel by at most this many grey levels.


def tone_curves(frame: np.ndarray, references: list[np.ndarray]) -> np.ndarray | None:
    """Returns tone curves, uint8 (3, 256), that match a frame to one of `references`.

    Returns None unless the frame differs from all of them, and mostly in its tone.
    """
    gap = min(_gap(frame, reference) for reference in references)
    if gap <= _SAME:
        return None
    matched = [(_matching(frame, reference), reference) for reference in references]
    gaps = [_gap(toned(frame, curves), reference) for curves, reference in matched]
    return matched[np.argmin(gaps)][0] if min(gaps) < gap / 2 else None


def toned(frame: np.ndarray, curves: np.ndarray) -> np.ndarray:
    return curves[np.arange(3), frame]


def _matching(frame: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Histogram matching, which does not depend on where things are in the picture."""
    curves = []
    for channel, wanted in zip(frame.reshape(-1, 3).T, reference.reshape(-1, 3).T, strict=True):
        levels, counts = np.unique(channel, return_counts=True)
        targets = np.quantile(wanted, (counts.cumsum() - counts / 2) / len(channel))
        curves.append(_LEVELS + np.interp(_LEVELS, levels, targets - levels))
    return np.round(curves).clip(0, 255).astype(np.uint8)


def _gap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.median(np.abs(a.astype(np.int16) - b).max(-1)))
