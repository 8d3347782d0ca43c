"""Turns a batch's observations into the student's inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rewardwrap import arrays
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.needs import is_state

_MOST_MOMENTS = 4  # The student sees at most this many of a clip's states.


def inputs_of(batch: Batch, name: str) -> Tensor:
    """Returns (B, D): each item's last state, and its differences from its clip's earlier ones.

    A state holds every array of the observation except images and text. It also holds the action
    if the teacher reads that.
    """
    shape = batch.steps.shape
    parts = [
        torch.as_tensor(leaf if arrays.is_tensor(leaf) else leaf.astype(np.float32))
        for leaf in _leaves((batch.observations, batch.actions))
        if is_state(leaf.shape[len(shape) :], leaf.dtype)
    ]
    device = max((part.device for part in parts), key=lambda device: device.type != "cpu")
    states = torch.cat([part.to(device, torch.float32).reshape(*shape, -1) for part in parts], -1)
    if not states.isfinite().all():
        raise ValueError(f"Reward {name!r} is distilled, and the env's state has NaN or infinity.")
    if len(shape) == 1:
        return states
    if shape[1] > _MOST_MOMENTS:
        states = states[:, np.linspace(0, shape[1] - 1, _MOST_MOMENTS).round().astype(int)]
    return torch.cat([states[:, -1], (states[:, -1:] - states[:, :-1]).flatten(1)], 1)


def _leaves(tree: Any) -> list[Any]:
    """Flattens a tree of arrays. Dicts are sorted by key, so insertion order has no effect."""
    if isinstance(tree, Mapping):
        tree = tuple(tree[key] for key in sorted(tree, key=str))
    if isinstance(tree, tuple):
        return [leaf for part in tree for leaf in _leaves(part)]
    return [] if tree is None else [tree]
