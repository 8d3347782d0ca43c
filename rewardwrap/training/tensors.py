"""Modules and optimizers as flat dicts of arrays, which is how they are stored."""

import zlib
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor


def as_arrays(tensors: Mapping[str, Tensor], prefix: str = "") -> dict[str, np.ndarray]:
    """Returns NumPy copies, which further training does not change."""
    return {
        prefix + k: tensor.detach().to("cpu", copy=True).numpy() for k, tensor in tensors.items()
    }


def with_prefix(arrays: Mapping[str, np.ndarray], prefix: str = "") -> dict[str, Tensor]:
    """Undoes `as_arrays`."""
    keys = (key for key in arrays if key.startswith(prefix))
    return {key.removeprefix(prefix): torch.tensor(arrays[key]) for key in keys}


def optimizer_arrays(optimizer: torch.optim.Optimizer) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for index, moments in optimizer.state_dict()["state"].items():
        arrays |= as_arrays(moments, f"adam/{index}/")
    return arrays


def restore_optimizer(optimizer: torch.optim.Optimizer, arrays: Mapping[str, np.ndarray]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in with_prefix(arrays, "adam/").items():
        index, name = key.split("/")
        state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def checksum(tensors: Mapping[str, Tensor]) -> str:
    total = 0
    for key in sorted(tensors):
        total = zlib.crc32(tensors[key].detach().cpu().numpy().tobytes(), total)
    return f"{total:08x}"


with_gradients = torch.inference_mode(False)
"""Turns gradients on, as a trainer may step its env under `no_grad` or `inference_mode`."""
