"""Specs: dicts that give a "type" and the arguments of the class that it names."""

import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping
from typing import Any

from rewardwrap.checks import check_choice


def read_spec(
    spec: Mapping[str, Any],
    what: str,
    types: Collection[str],
    load: Callable[[str], Any],
    base: type | None = None,
) -> tuple[Any, dict[str, Any]]:
    """Returns the class that a spec names and its arguments, after checking their names.

    Args:
        what: The name of the option that the spec was given to, for error messages.
        load: Returns the class for one of `types`.
        base: If given, the "type" may also be "module:Class" for any subclass of `base`.
    """
    arguments = dict(spec)
    kind = arguments.pop("type", None)
    if base is not None and isinstance(kind, str) and ":" in kind:
        cls = _imported(kind, base)
    else:
        cls = load(check_choice(f'{what} "type"', kind, types))
    if _names_all_arguments(cls):
        for key in arguments:
            check_choice(
                f"{kind} option", key, [name for name in parameters_of(cls) if name != "env"]
            )
    return cls, arguments


def parameters_of(cls: type) -> dict[str, inspect.Parameter]:
    """The named arguments of a class's constructor, and of the bases that it passes options to."""
    found: dict[str, inspect.Parameter] = {}
    for base in (base for base in cls.__mro__[:-1] if "__init__" in vars(base)):
        parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        named = {
            p.name: p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        found = {**named, **found}
        if not any(p.kind == p.VAR_KEYWORD for p in parameters):
            break
    return found


def _names_all_arguments(cls: type) -> bool:
    """Only built-in classes are checked, as a user's class may read unnamed keywords."""
    return cls.__module__.startswith("rewardwrap.")


def _imported(name: str, base: type) -> type:
    try:
        cls = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f'Cannot import the "type" {name!r}: {error}. Give it as "module:Class", for a module '
            "that is installed or on PYTHONPATH."
        ) from error
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise TypeError(f'The "type" {name!r} must be a subclass of {base.__name__}, got {cls!r}.')
    return cls
