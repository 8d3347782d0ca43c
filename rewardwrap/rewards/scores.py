"""Similarity measures between embeddings. A higher value means more similar."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

SCORES = ("cosine", "dot", "max_cosine", "neg_mse", "exp_neg_mse", "neg_distance")
PERFECT = {"cosine": 1, "max_cosine": 1, "neg_mse": 0, "exp_neg_mse": 1, "neg_distance": 0}
"""The score of two equal embeddings. A cost is this value minus the score."""


def compare(score: str, seen: Tensor, goals: Tensor, lengths: Tensor | None = None) -> Tensor:
    """Scores (..., T, D) against (..., M, D), giving (..., T, M).

    `max_cosine`, `neg_mse` and `exp_neg_mse` are GenRL's (arXiv 2406.18043), whose "mse" is in
    fact the root mean square.

    Args:
        lengths: The norms of `goals`, (..., M), if the caller has cached them.
    """
    if score in ("neg_mse", "exp_neg_mse", "neg_distance"):
        # Computed from dot products, distances near zero would lose half of their digits.
        distance = torch.cdist(seen, goals, compute_mode="donot_use_mm_for_euclid_dist")
        if score == "neg_distance":
            return -distance
        closeness = -distance / math.sqrt(seen.shape[-1])
        return closeness if score == "neg_mse" else closeness.exp()
    dots = seen @ goals.mT
    if score == "dot":
        return dots
    seen_norms = seen.norm(dim=-1)[..., None]
    goal_norms = (goals.norm(dim=-1) if lengths is None else lengths)[..., None, :]
    scale = (
        seen_norms * goal_norms
        if score == "cosine"
        else torch.maximum(seen_norms, goal_norms).square()
    )
    return dots / scale.clamp_min(1e-16)


def average(goals: Tensor) -> Tensor:
    """Averages (..., N, D) to (..., 1, D): the mean of the unit vectors, at the mean norm."""
    direction = F.normalize(F.normalize(goals, dim=-1).mean(-2, keepdim=True), dim=-1)
    return direction * goals.norm(dim=-1, keepdim=True).mean(-2, keepdim=True)


def projected(seen: Tensor, goals: Tensor, baselines: Tensor, alpha: float) -> Tensor:
    """VLM-RM's score (arXiv 2310.12921): 1 - |W (s - g)|^2 / 2, on unit embeddings.

    W keeps the direction from baseline to goal, and shrinks all others by 1 - alpha.

    Args:
        seen: (B, D).
        goals, baselines: (B, N, D) each, to be averaged.
    """
    goal, baseline = (F.normalize(part, dim=-1).mean(-2) for part in (goals, baselines))
    if (goal - baseline).norm(dim=-1).min() < 1e-5:
        raise ValueError(
            "The baseline embeds the same as the goal. Give a baseline that shows or describes "
            "the scene without the goal."
        )
    direction, gap = F.normalize(goal - baseline, dim=-1), F.normalize(seen, dim=-1) - goal
    along = (gap * direction).sum(-1, keepdim=True) * direction
    return 1 - 0.5 * (alpha * along + (1 - alpha) * gap).square().sum(-1)
