"""A reward's arguments as JSON values, for statistics files and reports."""

import inspect
import os
import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rewardwrap.specs import parameters_of

_NOT_SETTINGS = {
    *("self", "options", "name", "weight", "every", "start_step", "standardise", "size"),
    *("device", "precision", "batch_size", "url", "timeout", "retries", "tensors", "quality"),
}
"""Arguments that do not affect a reward's scores, or that `Reward.settings` adds itself."""

_SECRET = re.compile(
    r"(api|access|private).?key|token$|secret|passw|credential|(^|_)auth(orization)?$|headers",
    re.IGNORECASE,
)


def settings_of(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `cls(*args, **kwargs)` that its scores depend on, without any secret."""
    bound = inspect.signature(cls.__init__).bind_partial(None, *args, **kwargs)  # type: ignore[misc]
    defaults = {n: p.default for n, p in parameters_of(cls).items() if p.default is not p.empty}
    given = {**defaults, **bound.arguments, **kwargs}
    return describe({name: value for name, value in given.items() if name not in _NOT_SETTINGS})


def name_of(value: Any) -> str:
    return getattr(value, "__name__", type(value).__name__)


def describe(value: Any, identify: Callable[[Any], Any] = name_of) -> Any:
    """Converts `value` to JSON types. An array becomes a checksum; other objects use `identify`."""
    if value is None or isinstance(value, str | int | float):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Mapping):
        public = (key for key in value if not _SECRET.search(str(key)))
        return {str(key): describe(value[key], identify) for key in public}
    if isinstance(value, Sequence):
        return [describe(part, identify) for part in value]
    if isinstance(value, np.ndarray):
        return f"array {value.shape} {zlib.crc32(np.ascontiguousarray(value).data):08x}"
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else identify(value)
