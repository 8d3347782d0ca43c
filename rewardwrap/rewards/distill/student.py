"""The student: kernel ridge regression on states, in a metric that a small network learns.

Unlike a network, the regression follows new labels at once, and gives each state's distance to the
nearest label. The metric is the network's average gradient outer product.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from rewardwrap.training.online import OnlineNetwork, seeded
from rewardwrap.training.tensors import with_gradients

_WIDTH, _BATCH, _RATE, _MOST_UPDATES = 64, 128, 3e-3, 400
_FARTHEST = 5.0  # In standard deviations. An input is clipped there.
_FLOOR = 0.1  # The least weight of a direction against the strongest, so new states look distant.
_RIDGE = 0.02


class Metric(NamedTuple):
    """Maps inputs (B, D) to points. Two typical labels are then 1 apart."""

    centre: Tensor
    scale: Tensor
    axes: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return ((inputs - self.centre) * self.scale).clamp(-_FARTHEST, _FARTHEST) @ self.axes


class Student(NamedTuple):
    """A fitted regression. It is immutable, so one thread can score while another fits.

    Attributes:
        points, weights: The labels' positions (N, D) and coefficients (N,).
        levels: The labels' lowest, mean and highest score.
    """

    centre: Tensor
    scale: Tensor
    axes: Tensor
    points: Tensor
    weights: Tensor
    levels: Tensor

    @property
    def metric(self) -> Metric:
        return Metric(self.centre, self.scale, self.axes)

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the scores (B,), and the distances to the nearest label."""
        distances = _distances(self.metric(inputs), self.points)
        lowest, mean, highest = self.levels
        return (_kernel(distances) @ self.weights + mean).clamp(lowest, highest), distances.amin(1)

    def to(self, device: torch.device) -> Self:
        return self if self.points.device == device else type(self)(*(t.to(device) for t in self))


def fit_student(metric: Metric, inputs: Tensor, scores: Tensor) -> Student:
    points, mean = metric(inputs), scores.mean()
    gram = _kernel(_distances(points, points))
    gram.diagonal().fill_(1 + _RIDGE)
    weights = torch.cholesky_solve((scores - mean)[:, None], torch.linalg.cholesky(gram))[:, 0]
    return Student(*metric, points, weights, torch.stack([scores.min(), mean, scores.max()]))


@with_gradients
def fit_metric(inputs: Tensor, scores: Tensor, seed: int) -> Metric:
    """Trains a new network on the labels, and stretches the directions that it is steep in."""
    spread, width = inputs.std(0, correction=0), inputs.shape[1]
    scale = 1 / torch.where(spread > 1e-6 * inputs.abs().amax(0), spread, 1)
    plain = Metric(inputs.mean(0), scale, torch.eye(width, device=inputs.device))
    if scores.min() == scores.max():
        return _normalised(plain, inputs)
    points, targets = plain(inputs), (scores - scores.mean()) / scores.std()
    online = OnlineNetwork(seeded(lambda: _Network(width), seed, inputs.device), _RATE, {})
    shape = min(_MOST_UPDATES, 2 * len(points)), _BATCH
    draws = torch.randint(len(points), shape, generator=torch.Generator().manual_seed(seed))
    for batch in draws.to(inputs.device):
        online.descend((online.network(points[batch])[:, 0] - targets[batch]).square().mean())
    (slopes,) = torch.autograd.grad(online.network(points.requires_grad_()).sum(), points)
    strengths, directions = torch.linalg.eigh(slopes.T @ slopes)
    lengths = (strengths / strengths.max().clamp(min=1e-30) + _FLOOR**2).sqrt()
    return _normalised(plain._replace(axes=directions * lengths), inputs)


def _normalised(metric: Metric, inputs: Tensor) -> Metric:
    typical = (2 * metric(inputs).var(0, correction=0).sum()).sqrt()
    return metric._replace(axes=metric.axes / torch.where(typical > 1e-6, typical, 1))


def _distances(a: Tensor, b: Tensor) -> Tensor:
    """Uses float64, as float32's rounding would outweigh the ridge for nearly equal states."""
    return torch.cdist(a.double(), b.double()).float()


def _kernel(distances: Tensor) -> Tensor:
    """Computes the Laplacian kernel. The cap avoids denormal numbers, which are slow."""
    return distances.clamp(max=20).neg_().exp_()


class _Network(nn.Sequential):
    def __init__(self, width: int) -> None:
        hidden = nn.Linear(width, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()
        super().__init__(*hidden, nn.Linear(_WIDTH, 1))

    def initialise(self, generator: torch.Generator) -> None:
        for layer in self:
            if isinstance(layer, nn.Linear):
                bound = layer.in_features**-0.5
                nn.init.uniform_(layer.weight, -bound, bound, generator)
                nn.init.zeros_(layer.bias)
