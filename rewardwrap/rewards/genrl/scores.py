"""How GenRL scores latents against a target, and a causal way to align the two."""

import math
from typing import NamedTuple

import numpy as np
from torch import Tensor

from rewardwrap.networks.genrl import mode
from rewardwrap.rewards.scores import compare

SCORES = ("max_cosine", "cosine", "neg_mse", "exp_neg_mse", "neg_kl", "max_like", "combo")
SPAN = 8
"""Alignments compare this many steps in a row."""


class Latents(NamedTuple):
    """Log-probabilities (T, variables, classes), and the features (T, D) of their modes."""

    logs: Tensor
    features: Tensor


def table(score: str, seen: Latents, target: Latents) -> Tensor:
    """Scores each of T steps against each of M targets, giving (T, M)."""
    if seen.logs.device.type == "mps":  # It has no float64.
        seen, target = (Latents(*(part.cpu() for part in each)) for each in (seen, target))
    ours, theirs = seen.logs.flatten(1).double(), target.logs.flatten(1).double()
    if score == "combo":
        return table("cosine", seen, target) + table("neg_kl", seen, target)
    if score == "max_like":
        return ours @ mode(target.logs).flatten(1).double().T
    if score == "neg_kl":
        variables, classes = seen.logs.shape[1:]
        chances = ours.exp()
        gaps = chances @ theirs.T - (chances * ours).sum(1, keepdim=True)
        return gaps / (variables * math.log(classes))
    return compare(score, seen.features, target.features).double()


def causal(scores: np.ndarray, first: int) -> np.ndarray:
    """For each step from `first` on, matches the latest `SPAN` steps to consecutive targets."""
    values = []
    for step in range(first, len(scores)):
        span = min(SPAN, step + 1, scores.shape[1])
        ends = np.arange(span - 1, scores.shape[1])
        values.append(np.mean([scores[step - k, ends - k] for k in range(span)], axis=0).max())
    return np.array(values)
