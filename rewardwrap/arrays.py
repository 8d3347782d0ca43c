"""The few array operations that are spelled differently in NumPy and in torch.

A tree is an array, or a dict or tuple of trees, as observations and actions are. This module never
imports torch: it meets tensors only in programs that have imported torch already.
"""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

Array = Any
"""A NumPy array or a torch tensor."""


def is_tensor(value: Any) -> bool:
    return type(value) is not np.ndarray and hasattr(value, "detach")


def namespace(array: Array) -> Any:
    """The module of `array`, for the functions that NumPy and torch spell alike."""
    return sys.modules["torch"] if is_tensor(array) else np


def map_arrays(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Calls `function` on each array of `tree`, and on the matching arrays of `others`."""
    if type(tree) is np.ndarray:
        return function(tree, *others)
    if isinstance(tree, Mapping):
        return {
            k: map_arrays(function, v, *(other[k] for other in others)) for k, v in tree.items()
        }
    if isinstance(tree, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def to_numpy(tree: Any) -> Any:
    """Copies each tensor of `tree` to the host. NumPy has no bfloat16, so that becomes float32."""
    return tree if type(tree) is np.ndarray else map_arrays(_on_host, tree)


def _on_host(array: Any) -> Any:
    if not is_tensor(array):
        return array
    is_bfloat16 = array.dtype == namespace(array).bfloat16
    return (array.float() if is_bfloat16 else array).detach().cpu().numpy()


def like(reference: Any, tree: Any) -> Any:
    """Converts `tree` to tensors on the device of `reference`, or to NumPy if that has none."""
    arrays: list[Any] = []
    map_arrays(arrays.append, reference)
    tensor = next(filter(is_tensor, arrays), None)
    if tensor is None:
        return to_numpy(tree)
    return map_arrays(lambda array: namespace(tensor).as_tensor(array, device=tensor.device), tree)


def floats(reference: Array, values: Any) -> Array:
    """Copies `values` as float32 to the device of `reference`, or as float64 if that is NumPy."""
    if not is_tensor(reference):
        return np.array(to_numpy(values) if is_tensor(values) else values, np.float64)
    torch = namespace(reference)
    tensor = values.detach() if is_tensor(values) else torch.as_tensor(np.array(values, np.float32))
    return tensor.to(reference.device, torch.float32, copy=True)


def zeros(reference: Array, shape: int | tuple[int, ...]) -> Array:
    """Returns writable zeros with the library, device and dtype of `reference`."""
    if type(reference) is np.ndarray:
        return np.zeros(shape, reference.dtype)
    # A tensor that was made in inference mode could not be changed by a step outside that mode.
    with namespace(reference).inference_mode(False):
        return reference.new_zeros(shape)


def copy(tree: Any) -> Any:
    if type(tree) is np.ndarray:
        return tree.copy()
    return map_arrays(lambda a: a.detach().clone() if is_tensor(a) else np.array(a), tree)


def take(tree: Any, rows: np.ndarray) -> Any:
    """Copies the given rows of each array. `rows` may have any shape."""
    if type(tree) is np.ndarray:
        return tree.take(rows, 0)

    def gather(array: Array) -> Array:
        if not is_tensor(array):
            return np.asarray(array).take(rows, 0)
        if _are_host_frames(array):
            return namespace(array).as_tensor(array.numpy().take(rows, 0))
        taken = array.index_select(0, like(array, rows.ravel()))
        return taken.reshape((*rows.shape, *array.shape[1:]))

    return map_arrays(gather, tree)


def put(array: Array, rows: np.ndarray, values: Array) -> None:
    """Writes `values` to the given rows, in place."""
    if not is_tensor(array):
        array[rows] = values
    elif _are_host_frames(array):
        array.numpy()[rows] = values.numpy()
    else:
        array.index_copy_(0, like(array, rows), values)


def _are_host_frames(tensor: Any) -> bool:
    """On a CPU, NumPy moves rows of bytes several times as fast as torch does."""
    return tensor.is_cpu and tensor.dtype == namespace(tensor).uint8


def add_at(totals: Array, indices: np.ndarray, values: Array) -> None:
    """Adds `values` to a flat array in place. An index may occur more than once."""
    if is_tensor(totals):
        totals.index_add_(0, like(totals, indices), values)
    else:
        np.add.at(totals, indices, values)


def stack(trees: Sequence[Any], axis: int = 0) -> Any:
    return map_arrays(lambda *parts: namespace(parts[0]).stack(parts, axis), *trees)


def concatenate(trees: Sequence[Any], axis: int = 0) -> Any:
    return map_arrays(lambda *parts: namespace(parts[0]).concatenate(parts, axis), *trees)


def objects(values: Sequence[Any]) -> np.ndarray:
    """Returns an object array with one entry for each value, whatever its type or shape."""
    return np.fromiter(values, object, len(values))


def batch_of_one(tree: Any) -> Any:
    """Copies one env's observation or action, and adds a leading axis. Text stays an object."""

    def convert(value: Any) -> np.ndarray:
        array = np.array(to_numpy(value))[None]
        return array if array.dtype.kind in "biuf" else objects([value])

    return map_arrays(convert, tree)


def is_autocasting() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and (
        torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")
    )


@contextlib.contextmanager
def without_autocast() -> Iterator[None]:
    """Keeps a trainer's `torch.autocast` from changing the precision of our models."""
    with contextlib.ExitStack() as blocks:
        for device in ("cpu", "cuda") if is_autocasting() else ():
            blocks.enter_context(sys.modules["torch"].autocast(device, enabled=False))
        yield
