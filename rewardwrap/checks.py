"""Argument checks whose messages show the value and the fix."""

import dataclasses
import difflib
import inspect
import numbers
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

import numpy as np

Size = tuple[int, int]
SizeLike = int | Size | list[int]
Fields = TypeVar("Fields")

MAX_SIDE = 8192


def check_int(name: str, value: Any, minimum: int = 1) -> int:
    """Returns `value` as an int. A whole float, such as 1e5, is accepted."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not float(value).is_integer() or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(value)


def check_finite(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not np.isfinite(float(value)):
        raise ValueError(f"{name} must be a finite number, got {value!r}.")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    if check_finite(name, value) <= 0:
        raise ValueError(f"{name} must be above 0, got {value!r}.")
    return float(value)


def check_fraction(name: str, value: Any) -> float:
    if not 0 <= check_finite(name, value) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, got {value!r}.")
    return float(value)


def check_bool(name: str, value: Any) -> bool:
    """Rejects strings such as "false", which Python would treat as true."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def frame_size(name: str, value: Any) -> Size:
    """Turns a side or a (height, width) pair into (height, width)."""
    sides = [value, value] if np.ndim(value) == 0 else list(value)
    if len(sides) != 2:
        raise ValueError(f"{name} must be a side or (height, width), got {value!r}.")
    height, width = (check_int(name, side) for side in sides)
    if max(height, width) > MAX_SIDE:
        raise ValueError(f"{name} may be at most {MAX_SIDE} pixels a side, got {value!r}.")
    return height, width


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    close = difflib.get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise ValueError(f"Unknown {name} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def keywords(cls: type) -> list[str]:
    """The keyword-only arguments of a class's own constructor."""
    parameters = inspect.signature(cls).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]


def replaced(defaults: Fields, given: Mapping[str, Any], name: str) -> Fields:
    """Returns a dataclass with the given fields replaced. Errors call a field a `name`."""
    for key in given:
        check_choice(name, key, keywords(type(defaults)))
    return dataclasses.replace(defaults, **given)  # type: ignore[type-var]
