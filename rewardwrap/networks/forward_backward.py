"""The forward and backward maps of a successor measure (arXiv 2103.07945), at GenReward's sizes."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def on_sphere(z: Tensor) -> Tensor:
    """Rescales (..., d) to length sqrt(d)."""
    return math.sqrt(z.shape[-1]) * F.normalize(z, dim=-1)


class Maps(nn.Module):
    """F(s, z, a) . B(s') estimates the discounted occupancy of s' after (s, a)."""

    def __init__(self, features: int, actions: int, z_dim: int, hidden: int) -> None:
        super().__init__()
        self.backward_net = nn.Sequential(*_stem(features, hidden), nn.Linear(hidden, z_dim))
        self.trunk = nn.Sequential(
            *_stem(features + z_dim + actions, hidden), nn.Linear(hidden, hidden), nn.ReLU()
        )
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, z_dim))
            for _ in range(2)
        )

    def initialise(self, generator: torch.Generator) -> None:
        for module in self.modules():
            if isinstance(module, nn.Linear):
                nn.init.orthogonal_(module.weight, generator=generator)
                nn.init.zeros_(module.bias)
            elif isinstance(module, nn.LayerNorm):
                module.reset_parameters()

    def forward(self, states: Tensor, z: Tensor, actions: Tensor) -> Tensor:
        """F, from both heads: (2, N, d)."""
        shared = self.trunk(torch.cat([states, z, actions], dim=-1))
        return torch.stack([head(shared) for head in self.heads])

    def backward(self, states: Tensor) -> Tensor:
        """B: (N, d)."""
        return on_sphere(self.backward_net(states))


def _stem(inputs: int, hidden: int) -> list[nn.Module]:
    first = [nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.Tanh()]
    return [*first, nn.Linear(hidden, hidden), nn.ReLU()]
