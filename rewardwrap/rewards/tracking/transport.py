"""Entropic optimal transport between an episode's steps and a demo's frames."""

import numpy as np
import scipy.sparse

_LARGEST_SCALING = 1e60


def transport_costs(
    cost: np.ndarray, epsilon: float, iterations: int, band: int | None = None
) -> np.ndarray:
    """Returns each step's cost (T,) under Sinkhorn's plan for `cost` (T, M) and uniform marginals.

    This is stabilised Sinkhorn. The iterations are matrix-vector products, and scalings that grow
    too large are absorbed into the kernel. The result equals that of the log-domain algorithm.

    Args:
        band: Mass moves only this near the diagonal, in steps of the shorter side.
    """
    steps, frames = cost.shape
    allowed = None if band is None else in_band(steps, frames, band)
    logits = cost / -epsilon if allowed is None else np.where(allowed, cost / -epsilon, -np.inf)
    columns = -logits.max(0)
    rows = -(logits + columns).max(1)
    kernel, left = _kernel(logits, rows, columns, allowed), np.exp(-rows)
    transposed, right = kernel.T, np.ones(frames)
    for _ in range(iterations):
        if max(left.max(), right.max()) > _LARGEST_SCALING:
            rows, columns = rows + np.log(left), columns + np.log(right)
            kernel, left = _kernel(logits, rows, columns, allowed), np.ones(steps)
            transposed = kernel.T
        right = (1 / frames) / (transposed @ left)
        left = (1 / steps) / (kernel @ right)
    return left * ((kernel * cost) @ right)


def in_band(steps: int, frames: int, band: int) -> np.ndarray:
    """The mask |t - j| <= band, stretched to unequal lengths. A plan exists for any band >= 1."""
    middles = (2 * np.arange(steps)[:, None] + 1) * frames
    others, reach = (2 * np.arange(frames) + 1) * steps, 2 * band * max(steps, frames)
    return (others >= middles - reach) & (others <= middles + reach)


def _kernel(
    logits: np.ndarray, rows: np.ndarray, columns: np.ndarray, allowed: np.ndarray | None
) -> np.ndarray | scipy.sparse.csr_array:
    if allowed is None:
        shifted = logits + columns
        shifted += rows[:, None]
        return np.exp(shifted, out=shifted)
    t, j = np.divmod(np.flatnonzero(allowed), len(columns))
    values = np.exp(logits[t, j] + rows[t] + columns[j])
    return scipy.sparse.csr_array((values, (t, j)), logits.shape)
