"""The flow itself: a conditional Real NVP (arXiv 1605.08803) between actions and a normal."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
import zuko
from torch import Tensor, nn

from rewardwrap.media.files import PathLike
from rewardwrap.priors.conditions import Layout
from rewardwrap.training.loop import seeded
from rewardwrap.training.models import describe_model, read_weights

KIND = "prior"
_BINS = 8
_FURTHEST = 10.0  # A normalised condition is clipped at this many standard deviations.


class Network(nn.Module):
    """The flow. Calling it decodes normal samples (B, chunk * A) under conditions (B, width).

    Args:
        transforms: The number of coupling layers, each with two hidden layers of `hidden` units.

    Attributes:
        mean, std: The statistics of the data's actions, repeated for each action of a chunk.
        condition_mean, condition_std: The statistics of a condition, without its image.
    """

    mean: Tensor
    std: Tensor
    condition_mean: Tensor
    condition_std: Tensor

    def __init__(self, layout: Layout, *, transforms: int, hidden: int) -> None:
        super().__init__()
        self.layout, features = layout, layout.chunk * len(layout.low)
        self._numbers = layout.history * len(layout.low) + sum(layout.state.values())
        for prefix, size in {"": features, "condition_": self._numbers}.items():
            self.register_buffer(f"{prefix}mean", torch.zeros(size))
            self.register_buffer(f"{prefix}std", torch.ones(size))
        self.eye = _image_encoder(layout.size, hidden) if layout.image else None
        sizes = {
            "context": self._numbers + hidden * bool(self.eye),
            "hidden_features": [hidden] * 2,
        }
        if features > 1:
            self.flow = zuko.flows.RealNVP(features, transforms=transforms, **sizes)
        else:  # In one dimension, affine layers alone could only give a Gaussian.
            affine = zuko.flows.RealNVP(1, transforms=1, **sizes)
            splines = zuko.flows.NSF(1, transforms=2, bins=_BINS, **sizes)
            layers = [*affine.transform.transforms, *splines.transform.transforms]
            self.flow = zuko.flows.Flow(layers, affine.base)
        for layer in self.flow.transform.transforms:  # Each layer starts as the identity.
            for parameter in (layer.hyper[-1] if hasattr(layer, "hyper") else layer).parameters():
                nn.init.zeros_(parameter)

    def forward(self, normal: Tensor, conditions: Tensor) -> Tensor:
        return self.flow.transform(self._context(conditions)).inv(normal) * self.std + self.mean

    def encode(self, actions: Tensor, conditions: Tensor) -> Tensor:
        return self.flow.transform(self._context(conditions))((actions - self.mean) / self.std)

    def log_prob(self, actions: Tensor, conditions: Tensor) -> Tensor:
        """Returns the log density of the standardised actions, (B,)."""
        return self.flow(self._context(conditions)).log_prob((actions - self.mean) / self.std)

    def traced(self, rows: int) -> Callable[[Tensor, Tensor], Tensor]:
        """Returns a traced graph for exactly `rows`, as Python overhead dominates an eager call."""
        example = torch.zeros(rows, len(self.mean)), torch.zeros(rows, self.layout.width)
        with warnings.catch_warnings(action="ignore"):  # The tracer warns that shapes are fixed.
            return torch.jit.freeze(torch.jit.trace(self, example, check_trace=False))

    @staticmethod
    def run(function: Callable[..., Tensor], *arrays: np.ndarray) -> np.ndarray:
        """Calls a network, its graph or one of its methods on float32 arrays."""
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return function(*map(torch.from_numpy, arrays)).numpy()

    def _context(self, conditions: Tensor) -> Tensor | None:
        if not self.layout.width:
            return None
        numbers = (conditions[:, : self._numbers] - self.condition_mean) / self.condition_std
        numbers = numbers.clamp(-_FURTHEST, _FURTHEST)
        if self.eye is None:
            return numbers
        images = conditions[:, self._numbers :].unflatten(1, (*self.layout.size, 3))
        return torch.cat([numbers, self.eye(images.permute(0, 3, 1, 2) / 127.5 - 1).float()], 1)


def _image_encoder(size: tuple[int, int], features: int) -> nn.Module:
    """The image encoder that all couplings share: three stride-2 convolutions, then linear."""
    layers: list[nn.Module] = []
    for channels in (3, 16, 16):
        layers += [nn.Conv2d(channels, 16, 3, stride=2, padding=1), nn.SiLU()]
    width = 16 * -(-size[0] // 8) * -(-size[1] // 8)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(width, features), nn.LayerNorm(features))


def load(folder: PathLike) -> Network:
    path, header = describe_model(folder, KIND)
    with seeded(torch.device("cpu"), 0):  # The caller's random state is not changed.
        network = Network(Layout(**header["layout"]), **header["network"])
    network.load_state_dict(read_weights(path))
    return network.eval().requires_grad_(False)
