"""Fits Diffusion Reward's denoiser to the tokens of expert videos."""

import copy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rewardwrap.media.files import PathLike
from rewardwrap.media.videos import Videos
from rewardwrap.networks.denoiser import VideoDiffusion
from rewardwrap.rewards.diffusion import SCORES, Chain
from rewardwrap.rewards.diffusion.noise import schedule
from rewardwrap.rewards.tokens.fitting import Predict, fit_predictor
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.recipes import Recipe

_BOTH = {"context": 2, "skip": 1, "levels": 100, "expansion": 2}
_AVERAGE_EVERY, _AVERAGE_DECAY, _DRAWS_BEFORE_WEIGHTING = 25, 0.99, 10
PRESETS = {
    "small": Recipe(
        network={**_BOTH, "layers": 2, "heads": 2, "width": 48, "context_width": 64},
        steps=2500,
        batch=16,
        learning_rate=3e-3,
    ),
    "published": Recipe(
        network={**_BOTH, "layers": 16, "heads": 16, "width": 128, "context_width": 1024},
        steps=125_000,
        batch=4,
        learning_rate=4.5e-4,
    ),
}


class Denoise(Predict):
    """Trains `learner`. Its moving average, `net`, is the network that is validated and saved."""

    betas, decay, max_norm = (0.9, 0.96), 0.045, 0.5
    squares: Tensor
    draws: Tensor

    def __init__(self, net: nn.Module, tokens: Episodes, batch: int) -> None:
        super().__init__(copy.deepcopy(net).requires_grad_(False), tokens, batch)
        self.learner: Any = net
        self.register_buffer("squares", torch.zeros(self.net.levels))
        self.register_buffer("draws", torch.zeros(self.net.levels))

    def stepped(self, step: int) -> None:
        # The decay starts low. Otherwise a short fit would stay near its initial weights.
        if step < _AVERAGE_EVERY or step % _AVERAGE_EVERY == 0:
            count = step // _AVERAGE_EVERY
            decay = min(_AVERAGE_DECAY, count / (count + 20))
            for slow, fast in zip(self.net.parameters(), self.learner.parameters(), strict=True):
                slow.lerp_(fast, 1 - decay)

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        net = self.learner if self.training else self.net
        noise = schedule(self.net.levels, self.net.vqgan.codes, self.device)
        windows, chances = self.windows(episodes, random), self._chances()
        clean, level = windows[:, -1], torch.multinomial(chances, self.batch, replacement=True)
        noisy = noise.corrupt(clean, level)
        logits = net.guess(net(noisy, net.remember(windows[:, :-1].flatten(1)), level))
        guessed = noise.posterior(logits.softmax(2), noisy, level)
        bound = noise.divergence(clean, noisy, level, guessed)
        direct = F.cross_entropy(logits.flatten(0, 1), clean.flatten(), reduction="none")
        direct = 1e-3 * (2 - level / self.net.levels) * direct.view_as(clean).sum(1)
        if self.training:
            for one, square in zip(level.tolist(), bound.detach().square(), strict=True):
                self.squares[one].lerp_(square, 0.1)
                self.draws[one] += 1
        return ((bound + direct) / chances[level]).mean() / clean.shape[1]

    def _chances(self) -> Tensor:
        """Importance sampling: once every level has a history, larger losses are drawn more."""
        if not self.training or self.draws.min() <= _DRAWS_BEFORE_WEIGHTING:
            return torch.full_like(self.draws, 1 / len(self.draws))
        weights = self.squares.sqrt() + 1e-4
        weights[0] = weights[1]
        return weights / weights.sum()


def fit(data: Videos, out: PathLike, **settings: Any) -> None:
    scorings = [Chain(score) for score in SCORES]
    fit_predictor("diffusion", VideoDiffusion, Denoise, PRESETS, scorings, data, out, settings)
