"""Loads frozen weights on first use, once in a process, however many rewards use them."""

import functools
import threading
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import nn

from rewardwrap.encoders.placement import Placement

_loading = threading.Lock()


def frozen(build: Callable[..., nn.Module], placement: Placement, *arguments: Hashable) -> Any:
    """The model that `build(*arguments)` returns, in its place and ready to run."""
    with _loading:
        return _frozen(build, *placement.resolve(), *arguments)


@functools.cache
def _frozen(
    build: Callable[..., nn.Module], device: torch.device, dtype: torch.dtype, *arguments: Hashable
) -> nn.Module:
    with torch.random.fork_rng(devices=[]):  # Building a model must not move the agent's seed.
        model = build(*arguments)
    for parameter in model.parameters():  # Buffers, such as rotary frequencies, keep their bits.
        parameter.data = parameter.data.to(dtype)
    return model.to(device).eval().requires_grad_(False)
