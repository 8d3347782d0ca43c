"""Copies arrays between the host and a device, without making a GPU wait."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """`array` on `device`. On the CPU they may share memory.

    To a GPU it goes from pinned memory on a stream of its own. So the host does not wait, and the
    copy overlaps the work that is already queued.
    """
    if isinstance(array, Tensor):
        return array.to(device)
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type != "cuda":
        return tensor.to(device)
    compute, copies = torch.cuda.current_stream(device), _copy_stream(device)
    with torch.cuda.stream(copies):
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    compute.wait_stream(copies)
    tensor.record_stream(compute)  # Otherwise the next copy could reuse the memory.
    return tensor


def download(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    """Tensors of one dtype as arrays, with one wait for the device however many they are."""
    flat = torch.cat([tensor.flatten() for tensor in tensors]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape).numpy() for part, tensor in zip(parts, tensors, strict=True)]


@functools.cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
