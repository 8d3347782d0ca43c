"""The mask-and-replace noise of VQ-Diffusion (arXiv 2111.14822), and its posterior in closed form.

Tokens are integers, and the mask token follows the last code. Levels have shape (B,) or (1,).
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_FLOOR = math.exp(-70)


class Noise(NamedTuple):
    """The probabilities that a token is kept, replaced by a given code, or masked: (3, levels).

    Attributes:
        total: From the clean frame to each level.
        before: From the clean frame to the level below each level.
        step: From the level below to each level.
    """

    codes: int
    total: Tensor
    before: Tensor
    step: Tensor

    def corrupt(self, clean: Tensor, level: Tensor) -> Tensor:
        kept, _, masked = self.total[:, level, None]
        draw = torch.rand(clean.shape, device=clean.device)
        other = torch.where(draw < kept + masked, self.codes, torch.randint_like(clean, self.codes))
        return torch.where(draw < kept, clean, other)

    def posterior(self, clean: Tensor, noisy: Tensor, level: Tensor) -> Tensor:
        """The log-probabilities (B, N, codes) of each code one level down.

        Args:
            clean: The probabilities (B, N, codes) of the clean tokens.
            noisy: The tokens (B, N) at `level`.
        """
        masked, index = noisy[..., None] == self.codes, noisy[..., None].clamp(max=self.codes - 1)

        def through(values: Tensor, chances: Tensor, power: int) -> Tensor:
            """Multiplies or divides by the probability that each code becomes the noisy token."""
            kept, replaced, hidden = chances[:, level, None, None]
            same, other = (
                torch.where(masked, hidden, c) ** power for c in (kept + replaced, replaced)
            )
            return (values * other).scatter_(2, index, values.gather(2, index) * same)

        weights = through(clean, self.total, -1)
        kept, replaced, _ = self.before[:, level, None, None]
        spread = torch.addcmul(replaced * weights.sum(2, keepdim=True), kept, weights)
        return through(spread, self.step, 1).clamp(_FLOOR, 1).log()

    def divergence(self, clean: Tensor, noisy: Tensor, level: Tensor, guessed: Tensor) -> Tensor:
        """The KL (B,) from the posterior of the tokens `clean` to the log-posterior `guessed`.

        Both posteriors give the mask the same probability, so the mask adds nothing. At level 0,
        the result is the negative log-likelihood of `clean`.
        """
        certain = torch.zeros_like(guessed).scatter_(2, clean[..., None], 1)
        true = self.posterior(certain, noisy, level)
        return (true.exp() * (true - guessed)).sum((1, 2))

    def sample(
        self, logs: Tensor, noisy: Tensor, level: Tensor, scale: float, draws: Tensor
    ) -> Tensor:
        """Samples tokens from a log-posterior at temperature `scale`, given uniform `draws`."""
        stays = (noisy == self.codes) * (self.before[2] / self.total[2])[level, None]
        logs = torch.cat([logs, stays.log()[..., None]], 2)
        if scale == 0:
            return logs.argmax(2)
        totals = (logs / scale).softmax(2).cumsum(2)
        return torch.searchsorted(totals, (1 - draws[..., None]) * totals[..., -1:])[..., 0]


@functools.cache
@torch.inference_mode(False)
def schedule(levels: int, codes: int, device: torch.device) -> Noise:
    kept = np.r_[1, np.linspace(0.99999, 9e-6, levels)]
    masked = np.r_[0, np.linspace(9e-6, 0.99999, levels)]

    def chances(kept: np.ndarray, masked: np.ndarray) -> Tensor:
        rows = np.array([kept, (1 - kept - masked) / codes, masked])
        return torch.tensor(rows, dtype=torch.float32, device=device)

    total = chances(kept, masked)
    step = chances(kept[1:] / kept[:-1], 1 - (1 - masked[1:]) / (1 - masked[:-1]))
    return Noise(codes, total[:, 1:], total[:, :-1], step)
