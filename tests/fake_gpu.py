"""A stand-in for a GPU that computes real values on the CPU, and has CUDA's restrictions.

Within `FakeGpu()`, tensors on the device "mps" keep their values. Like CUDA's, they cannot be read
by NumPy or combined with a CPU tensor. It has no streams, and CUDA's kernels are not run.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

DEVICE = torch.device("mps")
_MAY_MIX = {"copy_", "to", "__getitem__", "__setitem__", "_has_compatible_shallow_copy_type"}


def _is_there(value):
    return isinstance(value, torch.Tensor) and vars(value).get("on_fake_gpu", False)


def _is_device(value):
    return isinstance(value, str | torch.device) and str(value) == "mps"


class FakeGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        leaves = tree_leaves((args, kwargs))
        is_there = any(map(_is_there, leaves))
        if name == "__get__":
            attribute = function.__self__.__name__
            if is_there and attribute in ("device", "is_cpu"):
                return DEVICE if attribute == "device" else False
        if name == "__set__" and function.__self__.__name__ == "data":
            args[0].on_fake_gpu = _is_there(args[1])
            return function(*args)
        if is_there and name in ("numpy", "__array__"):
            raise TypeError("NumPy cannot read a tensor on the GPU.")
        is_here = any(torch.is_tensor(x) and x.ndim and not _is_there(x) for x in leaves)
        if is_there and is_here:
            is_index = name.endswith("item__")
            if name not in _MAY_MIX or (is_index and not _is_there(args[0])):
                raise RuntimeError(f"{name} combines tensors of the CPU and the GPU.")
        targets = [kwargs.get("device"), *(args[1:] if name == "to" else ())]
        target = next((x for x in targets if isinstance(x, str | torch.device)), None)
        target = "cpu" if name == "cpu" else target
        if target is not None:
            is_there = _is_device(target)
            args, kwargs = tree_map(lambda x: "cpu" if _is_device(x) else x, (args, kwargs))
        elif name == "copy_":
            is_there = _is_there(args[0])
        result = function(*args, **kwargs)
        if (
            target is not None
            and torch.is_tensor(result)
            and is_there != _is_there(args and args[0])
        ):
            is_same = name in ("to", "cpu", "as_tensor", "asarray")
            result = result.clone() if is_same else result
        for leaf in tree_leaves(result) if is_there else ():
            if torch.is_tensor(leaf):
                leaf.on_fake_gpu = True
        return result
