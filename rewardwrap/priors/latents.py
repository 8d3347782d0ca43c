"""The spaces in which an agent can act, and their maps to the flow's standard normal."""

from typing import Any

import gymnasium as gym
import numpy as np

from rewardwrap.checks import check_choice, check_finite

_BOUNDS = {"quantile": 1.0, "bounded": 1.0, "gaussian": 1.0, "scaled": 3.0, "unbounded": np.inf}


class NormalBox(gym.spaces.Box):
    """A box whose samples are standard normal, clipped to it."""

    def sample(self, mask: None = None, probability: None = None) -> Any:
        return self.np_random.standard_normal(self.shape, np.float32).clip(self.low, self.high)


class Latents:
    """One kind of latent space. Only "quantile" transforms a latent; the others just clip it."""

    def __init__(self, kind: str, margin: float) -> None:
        from scipy import special

        self._kind = check_choice("latent", kind, _BOUNDS)
        self._bound, self._special = _BOUNDS[kind], special
        if not 0 < check_finite("margin", margin) < 0.5:
            raise ValueError(f"margin must be above 0 and below 0.5, got {margin!r}.")
        self._half_width = 0.5 - margin

    def space(self, *shape: int) -> gym.spaces.Box:
        kind = NormalBox if self._kind in ("gaussian", "scaled") else gym.spaces.Box
        return kind(-self._bound, self._bound, shape, np.float32)

    def to_normal(self, latents: np.ndarray) -> np.ndarray:
        inside = np.minimum(np.maximum(latents, -self._bound), self._bound)
        if self._kind == "quantile":
            inside = self._special.ndtri(0.5 + self._half_width * inside.astype(float))
        return inside.astype(np.float32)

    def from_normal(self, normal: np.ndarray) -> np.ndarray:
        if self._kind == "quantile":
            normal = (self._special.ndtr(normal.astype(float)) - 0.5) / self._half_width
        return normal.astype(np.float32)
