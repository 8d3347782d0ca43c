"""The forward-backward losses (arXiv 2209.14935). Row i is a step, and column j a next state."""

import torch
from torch import Tensor


def measure_loss(forward: Tensor, backward: Tensor, target: Tensor) -> Tensor:
    """The Bellman error of M = F . B, summed over F's heads.

    Args:
        forward: F of each step, (heads, N, d).
        backward: B of each step's next state, (N, d).
        target: The discounted M of the steps after, (N, N).
    """
    measure = forward @ backward.T
    errors = 0.5 * _off_diagonal_mean((measure - target).square())
    return (errors - measure.diagonal(dim1=-2, dim2=-1).mean(-1)).sum()


def orthonormality_loss(backward: Tensor) -> Tensor:
    """The loss is smallest when the covariance of B, (N, d), is the identity."""
    gram = backward @ backward.T
    return _off_diagonal_mean(gram.square()) - 2 * gram.diagonal().mean()


def q_loss(forward: Tensor, backward: Tensor, z: Tensor, future: Tensor) -> Tensor:
    """The Bellman error of Q = F . z, for the reward that z stands for.

    Args:
        future: The discounted Q of the steps after, (N,).
    """
    with torch.no_grad():
        ridge = 1e-4 * torch.eye(z.shape[1], device=z.device)
        covariance = backward.T @ backward / len(backward) + ridge
        rewards = (torch.linalg.solve(covariance, backward.T).T * z).sum(-1)
    return ((forward * z).sum(-1) - rewards - future).square().mean(-1).sum()


def _off_diagonal_mean(square: Tensor) -> Tensor:
    count = square.shape[-1]
    diagonal = square.diagonal(dim1=-2, dim2=-1).sum(-1)
    return (square.sum((-2, -1)) - diagonal) / (count * (count - 1))
