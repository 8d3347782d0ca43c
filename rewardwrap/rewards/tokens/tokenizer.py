"""Fits the VQGAN that turns frames into tokens."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.checks import check_bool, check_int, check_positive
from rewardwrap.media.files import PathLike
from rewardwrap.media.videos import Videos
from rewardwrap.networks.vqgan import PUBLISHED, VQGAN, discriminator, pixels_of
from rewardwrap.training.episodes import Episodes
from rewardwrap.training.loop import Task, train
from rewardwrap.training.models import save_model, workspace
from rewardwrap.training.recipes import Recipe, check_sizes, choose

_REVIVE_EVERY = 25


@dataclass(frozen=True, kw_only=True)
class TokenizerRecipe(Recipe):
    """The settings for fitting a tokenizer.

    Attributes:
        squared: Whether the pixel loss is L2 and not L1. L2 learns small moving objects sooner.
        adversarial: The weight of the adversarial loss, from step `adversarial_after` on.
        revive: Whether unused codes are reset to outputs of the encoder.
    """

    squared: bool = True
    adversarial: float = 0.0
    adversarial_after: int = 1000
    revive: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_bool("squared", self.squared)
        check_bool("revive", self.revive)
        check_positive("adversarial", self.adversarial or 1)
        check_int("adversarial_after", self.adversarial_after, minimum=0)


_SMALL = {"size": 64, "channels": [32, 32], "depth": 1, "patch": 4, "codes": 256, "code_width": 8}
PRESETS = {
    "small": TokenizerRecipe(network=_SMALL, steps=1200, batch=16, learning_rate=3e-3),
    "published": TokenizerRecipe(
        network=PUBLISHED,
        steps=100_000,
        learning_rate=1e-4,
        squared=False,
        adversarial=0.1,
        revive=False,
    ),
}


def fit(data: Videos, out: PathLike, **settings: Any) -> None:
    recipe = choose(PRESETS, settings)
    size = check_sizes(VQGAN, **recipe.network).size
    with workspace(out) as work:
        network = fitted(Episodes.of_videos(data, (size, size), work), recipe, work)
        header = {"network": recipe.network, "fit": asdict(recipe)}
        save_model(out, "tokenizer", network.state_dict(), header)


def fitted(frames: Episodes, recipe: TokenizerRecipe, work: Path) -> VQGAN:
    path = work / "tokenizer.safetensors"
    return train(
        lambda: Reconstruct(frames, recipe), len(frames), recipe, path, frames.checksum
    ).net


class Reconstruct(Task):
    """Trains the VQGAN and its discriminator. Each loss reaches only its own network's weights."""

    step: Tensor
    uses: Tensor

    def __init__(self, frames: Episodes, recipe: TokenizerRecipe) -> None:
        super().__init__()
        self.frames, self.recipe, self.net = frames, recipe, VQGAN(**recipe.network)
        self.critic = discriminator() if recipe.adversarial else None
        self.register_buffer("step", torch.tensor(0))
        self.register_buffer("uses", torch.zeros(self.net.codes))

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), betas=(0.5, 0.9), fused=True)

    def stepped(self, step: int) -> None:
        self.step.fill_(step)

    def loss(self, episodes: np.ndarray, random: np.random.Generator) -> Tensor:
        frames = self.frames.at(*self.frames.draw(episodes, self.recipe.batch, random))
        pixels = pixels_of(torch.as_tensor(frames, device=self.device))
        latents = self.net.latents(pixels)
        if self.training and self.recipe.revive:
            self._revive(latents.detach().flatten(0, -2))
        tokens = self.net.nearest(latents)
        vectors = F.embedding(tokens, self.net.vectors)
        rebuilt = self.net.decode(latents + (vectors - latents).detach())
        error = (F.mse_loss if self.recipe.squared else F.l1_loss)(rebuilt, pixels)
        if not self.training:
            return error
        self.uses += tokens.flatten().bincount(minlength=self.net.codes)
        gaps = F.mse_loss(latents, vectors.detach()) + 0.25 * F.mse_loss(vectors, latents.detach())
        # An L2 loss is far smaller than an L1 loss, so the codebook loss is scaled to match.
        loss = error + (0.05 if self.recipe.squared else 1) * gaps
        if self.critic is None or self.step < self.recipe.adversarial_after:
            return loss
        return loss + self.recipe.adversarial * self._adversarial_loss(
            self.critic, pixels, rebuilt, error
        )

    def _adversarial_loss(
        self, critic: torch.nn.Module, pixels: Tensor, rebuilt: Tensor, error: Tensor
    ) -> Tensor:
        fixed = {name: weight.detach() for name, weight in critic.named_parameters()}
        fooling = -torch.func.functional_call(critic, fixed, rebuilt).float().mean()
        ours, theirs = (
            torch.autograd.grad(part, self.net.last_weight, retain_graph=True)[0].norm()
            for part in (error, fooling)
        )
        hinges = (1 - critic(pixels)).relu().mean() + (1 + critic(rebuilt.detach())).relu().mean()
        return 0.8 * (ours / (theirs + 1e-4)).clamp(max=1e4) * fooling + hinges / 2

    @torch.no_grad()
    def _revive(self, latents: Tensor) -> None:
        """Resets unused codes to outputs far from any code, except in the last fifth of a fit."""
        if self.step % _REVIVE_EVERY or self.step > 0.8 * self.recipe.steps:
            return
        if unused := int((self.uses == 0).sum()):
            gaps = (latents - self.net.vectors[self.net.nearest(latents)]).square().sum(1)
            self.net.vectors[self.uses == 0] = latents[
                torch.multinomial(gaps + 1e-12, unused, True)
            ]
        self.uses.zero_()
