"""Fits VIPER's transformer to the tokens of expert videos."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.media.files import PathLike
from rewardwrap.media.videos import Videos
from rewardwrap.networks.videogpt import VideoGPT
from rewardwrap.rewards.tokens.fitting import Predict, fit_predictor
from rewardwrap.rewards.viper import SCORES, ViperScoring
from rewardwrap.training.recipes import Recipe

_WINDOW = {"context": 2, "skip": 1}
_HIDDEN_INPUTS = 0.2
PRESETS = {
    "small": Recipe(
        network={**_WINDOW, "layers": 2, "heads": 2, "width": 64, "vectors": False},
        steps=2000,
        batch=8,
        learning_rate=3e-3,
    ),
    "published": Recipe(
        network={**_WINDOW, "layers": 8, "heads": 8, "width": 512, "vectors": True},
        steps=780_000,
        learning_rate=4.5e-6,
    ),
}


class NextToken(Predict):
    betas, decay = (0.9, 0.95), 0.01

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        tokens = self.windows(episodes, random).flatten(1)
        hidden = torch.rand(tokens.shape, device=self.device) < _HIDDEN_INPUTS * self.training
        return F.nll_loss(self.net(tokens, tokens.shape[1], hidden).flatten(0, 1), tokens.flatten())


def fit(data: Videos, out: PathLike, **settings: Any) -> None:
    scorings = [ViperScoring(score) for score in SCORES]
    fit_predictor("viper", VideoGPT, NextToken, PRESETS, scorings, data, out, settings)
