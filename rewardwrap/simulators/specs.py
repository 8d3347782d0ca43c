"""Converts between dm_env's specs and gymnasium's spaces, and values from one to the other."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_env import specs
from gymnasium import spaces


def to_space(spec: Any) -> spaces.Space[Any]:
    if isinstance(spec, Mapping):
        return spaces.Dict(OrderedDict((key, to_space(part)) for key, part in spec.items()))
    if isinstance(spec, tuple | list):
        return spaces.Tuple(map(to_space, spec))
    if isinstance(spec, specs.DiscreteArray):
        return spaces.Discrete(spec.num_values)
    low: Any
    high: Any
    if isinstance(spec, specs.BoundedArray):
        low, high = (np.broadcast_to(bound, spec.shape) for bound in (spec.minimum, spec.maximum))
    elif spec.dtype.kind == "f":
        low, high = -np.inf, np.inf
    elif spec.dtype.kind in "iu":
        low, high = np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max
    elif spec.dtype.kind == "b":
        low, high = 0, 1
    else:
        raise TypeError(f"No gymnasium space matches {spec!r}. Remove it from the observation.")
    return spaces.Box(low, high, spec.shape, spec.dtype)


def to_spec(space: Any, name: str) -> Any:
    if isinstance(space, spaces.Dict):
        return OrderedDict((key, to_spec(part, key)) for key, part in space.items())
    if isinstance(space, spaces.Tuple):
        return tuple(to_spec(part, name) for part in space)
    if isinstance(space, spaces.Box):
        return specs.BoundedArray(space.shape, space.dtype, space.low, space.high, name)
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return specs.DiscreteArray(int(space.n), space.dtype, name)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        last = space.start + count - 1
        return specs.BoundedArray(space.shape, space.dtype, space.start, last, name)
    if isinstance(space, spaces.MultiBinary):
        return specs.BoundedArray(space.shape, space.dtype, 0, 1, name)
    raise TypeError(f"No dm_env spec matches {space!r}.")


def fit_spec(spec: Any, value: Any) -> Any:
    """Copies `value` into the structure and dtypes of `spec`."""
    if isinstance(spec, Mapping):
        kind = OrderedDict if isinstance(spec, OrderedDict) else dict
        return kind((key, fit_spec(part, value[key])) for key, part in spec.items())
    if isinstance(spec, tuple | list):
        parts = [fit_spec(*pair) for pair in zip(spec, value, strict=True)]
        return getattr(spec, "_make", type(spec))(parts)
    array = np.array(value, spec.dtype).reshape(spec.shape)
    return array[()] if isinstance(spec, specs.DiscreteArray) else array


def fit_space(space: Any, value: Any) -> Any:
    """Copies `value` into the structure and dtypes of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: fit_space(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(fit_space(*pair) for pair in zip(space, value, strict=True))
    array = np.array(value, space.dtype)
    return array[()] if isinstance(space, spaces.Discrete) else array
