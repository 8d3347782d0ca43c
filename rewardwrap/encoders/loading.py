"""Loads frozen weights on first use, once in a process, however many rewards use them."""

import functools
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rewardwrap.encoders.placement import Placement
from rewardwrap.networks.checkpoints import Checkpoint
from rewardwrap.networks.mixed import lower

_loading = threading.Lock()


def frozen(build: Callable[..., nn.Module], placement: Placement, *arguments: Hashable) -> Any:
    """The model that `build(*arguments)` returns, in its place and ready to run.

    `build` must draw no random numbers, or loading would move the agent's seed.
    """
    with _loading:
        return _frozen(build, _cast, *placement.resolve(), *arguments)


def frozen_mixed(
    build: Callable[..., nn.Module], placement: Placement, *arguments: Hashable
) -> Any:
    """As `frozen`, for a model that runs under `networks.mixed.mixed`."""
    with _loading:
        return _frozen(build, lower, *placement.resolve(), *arguments)


def from_checkpoint(
    build: Callable[..., nn.Module], placement: Placement, path: Path, *arguments: Hashable
) -> Any:
    """As `frozen`, for a `build` that takes the `Checkpoint` at `path` first."""
    return frozen(_read_and_build, placement, build, path, *arguments)


def _read_and_build(build: Callable[..., nn.Module], path: Path, *arguments: Any) -> nn.Module:
    return build(Checkpoint.read(path), *arguments)


def _cast(model: nn.Module, dtype: torch.dtype) -> None:
    for parameter in model.parameters():  # Buffers, such as rotary frequencies, keep their bits.
        parameter.data = parameter.data.to(dtype)


@functools.cache
def _frozen(
    build: Callable[..., nn.Module],
    cast: Callable[[nn.Module, torch.dtype], None],
    device: torch.device,
    dtype: torch.dtype,
    *arguments: Hashable,
) -> nn.Module:
    model = build(*arguments)
    cast(model, dtype)
    return model.to(device).eval().requires_grad_(False)
