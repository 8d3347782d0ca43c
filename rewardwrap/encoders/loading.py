"""Loads frozen weights on first use, once for all the rewards that use them."""

import threading
import weakref
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rewardwrap.encoders.onednn import is_onednn_faster, use_onednn
from rewardwrap.encoders.placement import Placement
from rewardwrap.networks.checkpoints import Checkpoint
from rewardwrap.networks.mixed import lower

_loading = threading.Lock()
_loaded: weakref.WeakValueDictionary[Hashable, nn.Module] = weakref.WeakValueDictionary()


def frozen(build: Callable[..., nn.Module], placement: Placement, *arguments: Hashable) -> Any:
    """The model that `build(*arguments)` returns, on its device and in evaluation mode.

    `build` must draw no random numbers, or loading would change the agent's random stream.
    """
    return _frozen(build, _cast, placement, *arguments)


def frozen_mixed(
    build: Callable[..., nn.Module], placement: Placement, *arguments: Hashable
) -> Any:
    """As `frozen`, for a model that runs under `networks.mixed.mixed`."""
    return _frozen(build, lower, placement, *arguments)


def from_checkpoint(
    build: Callable[..., nn.Module], placement: Placement, path: Path, *arguments: Hashable
) -> Any:
    """As `frozen`, for a `build` that takes the `Checkpoint` at `path` first."""
    return frozen(_read_and_build, placement, build, path, *arguments)


def _read_and_build(build: Callable[..., nn.Module], path: Path, *arguments: Any) -> nn.Module:
    return build(Checkpoint.read(path), *arguments)


def _cast(model: nn.Module, dtype: torch.dtype) -> None:
    for parameter in model.parameters():  # Buffers, such as rotary frequencies, keep their dtype.
        parameter.data = parameter.data.to(dtype)


def _frozen(
    build: Callable[..., nn.Module],
    cast: Callable[[nn.Module, torch.dtype], None],
    placement: Placement,
    *arguments: Hashable,
) -> nn.Module:
    device, dtype = placement.resolve()
    key = (build, cast, device, dtype, arguments)
    with _loading:
        if (model := _loaded.get(key)) is None:
            with torch.inference_mode(False):
                cast(model := build(*arguments), dtype)
                _loaded[key] = move(model, device).eval().requires_grad_(False)
            if (
                cast is _cast
                and (device.type, dtype) == ("cpu", torch.float32)
                and is_onednn_faster()
            ):
                use_onednn(model)
        placement.models[key] = model
    return model


def move(model: nn.Module, device: torch.device, dtype: torch.dtype | None = None) -> nn.Module:
    """Moves a model. Too little memory is a MemoryError, because a smaller batch would not help."""
    try:
        return model.to(device, dtype)
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f'The model\'s weights do not fit on {device}. Use precision="bf16", a smaller model '
            "or another device."
        ) from error
