"""The parts of GenRL (arXiv 2406.18043) that scoring real frames needs. None sees an action."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rewardwrap.networks.mixed import ExactLinear

SIDE = 64
_UNIFORM = 0.01


class LatentModel(nn.Module):
    """A latent is `variables` categoricals of `classes` each, given as log-probabilities.

    Args:
        channels: The channels of the first convolution. Each of the next three doubles them.
        embedding: The width of the video-text encoder's embeddings.
    """

    def __init__(self, channels: int, variables: int, classes: int, hidden: int, embedding: int):
        super().__init__()
        self.autoencoder = Autoencoder(channels, variables, classes, hidden)
        self.connector = Connector(variables, classes, hidden, embedding)
        self.aligner = Aligner(embedding)


class Autoencoder(nn.Module):
    """Encodes how a frame differs from `background`, the mean frame of the training data.

    The differences are divided by their standard deviation, `spread`. Otherwise the decoder's early
    errors outweigh a small object in a still scene, and the latents collapse.
    """

    background: Tensor
    spread: Tensor

    def __init__(self, channels: int, variables: int, classes: int, hidden: int) -> None:
        super().__init__()
        widths, features = [3, *(channels << level for level in range(4))], 32 * channels
        self.register_buffer("background", torch.zeros(SIDE, SIDE, 3))
        self.register_buffer("spread", torch.ones(()))
        self.encoder = nn.Sequential()
        for before, width in itertools.pairwise(widths):
            self.encoder.extend([nn.Conv2d(before, width, 4, 2), _ChannelNorm(width), nn.SiLU()])
        self.posterior = _Distribution(features, hidden, variables, classes)
        self.project = ExactLinear(variables * classes, features)
        self.decoder = nn.Sequential(nn.Unflatten(1, (features, 1, 1)))
        pairs = itertools.pairwise([features, *widths[-2::-1]])
        for (before, width), kernel in zip(pairs, (5, 5, 6, 6), strict=True):
            grow = nn.ConvTranspose2d(before, width, kernel, 2)
            self.decoder.extend([grow, _ChannelNorm(width), nn.SiLU()])
        del self.decoder[-2:]

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 (B, 64, 64, 3) to log-probabilities (B, variables, classes)."""
        pixels = ((frames / 255 - self.background) / self.spread).movedim(-1, 1)
        return self.posterior(self.encoder(pixels).flatten(1))

    def features(self, logs: Tensor) -> Tensor:
        """The projection of the most likely latent, which is what scores compare."""
        return self.project(mode(logs).flatten(-2))

    def decode(self, features: Tensor) -> Tensor:
        """To frames (B, 64, 64, 3) on a scale of 0 to 1, not clipped."""
        return self.decoder(features).movedim(1, -1).float() * self.spread + self.background


class Connector(nn.Module):
    """Predicts a sequence of latents from unit embeddings, which it standardises first."""

    centre: Tensor
    spread: Tensor

    def __init__(self, variables: int, classes: int, hidden: int, embedding: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(embedding))
        self.register_buffer("spread", torch.ones(()))
        self.first = nn.Sequential(
            *_dense(embedding, hidden),
            *_dense(hidden, hidden),
            nn.Linear(hidden, hidden),
            nn.Tanh(),
        )
        self.inputs = nn.Sequential(*_dense(variables * classes + embedding, hidden))
        self.gates = nn.Sequential(nn.Linear(2 * hidden, 3 * hidden), nn.LayerNorm(3 * hidden))
        self.prior = _Distribution(hidden, hidden, variables, classes)

    def forward(self, embeddings: Tensor, latents: Tensor | None = None) -> Tensor:
        """Embeddings (B, T, D) to log-probabilities (B, T, variables, classes).

        With `latents`, it uses teacher forcing. Otherwise each step gets the previous step's mode.
        """
        conditions = (embeddings - self.centre) / self.spread
        state = self.first(conditions[:, 0])
        logs = [self.prior(state)]
        for step in range(1, conditions.shape[1]):
            before = mode(logs[-1]) if latents is None else latents[:, step - 1]
            inputs = self.inputs(torch.cat([before.flatten(1), conditions[:, step]], 1))
            reset, candidate, update = self.gates(torch.cat([inputs, state], 1)).chunk(3, 1)
            update = (update - 1).sigmoid()
            state = update * (reset.sigmoid() * candidate).tanh() + (1 - update) * state
            logs.append(self.prior(state))
        return torch.stack(logs, 1)


class Aligner(nn.Module):
    """Maps a unit embedding towards the embeddings of the training clips."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width, width, *[-(-width // 2)] * 3, width]
        self.layers = nn.ModuleList(nn.Sequential(*_dense(*p)) for p in itertools.pairwise(widths))
        self.out = ExactLinear(width, width)

    def forward(self, embeddings: Tensor) -> Tensor:
        outer = self.layers[0](embeddings * embeddings.shape[-1] ** 0.5)
        inner = self.layers[1](outer)
        for layer in self.layers[2:4]:
            inner = inner + layer(inner)
        return F.normalize(self.out(outer + self.layers[4](inner)), dim=-1)


def mode(logs: Tensor) -> Tensor:
    return F.one_hot(logs.argmax(-1), logs.shape[-1]).float()


def sample(logs: Tensor) -> Tensor:
    """One-hot, with straight-through gradients."""
    chances = logs.exp()
    return mode(logs - (-torch.rand_like(logs).log()).log()) + chances - chances.detach()


class _Distribution(nn.Sequential):
    def __init__(self, inputs: int, hidden: int, variables: int, classes: int) -> None:
        outputs = ExactLinear(hidden, variables * classes), nn.Unflatten(-1, (variables, classes))
        super().__init__(*_dense(inputs, hidden), *outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        chances = super().forward(inputs).softmax(-1)
        return ((1 - _UNIFORM) * chances + _UNIFORM / chances.shape[-1]).log()


class _ChannelNorm(nn.LayerNorm):
    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.movedim(1, -1)).movedim(-1, 1)


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.SiLU()]
