"""Settings that come in a small and a published size."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import nn

from rewardwrap.checks import check_bool, check_choice, check_int
from rewardwrap.training.loop import Settings


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """`network` holds the arguments that the network is built with."""

    network: Mapping[str, Any] = field(default_factory=dict)


SomeRecipe = TypeVar("SomeRecipe", bound=Recipe)


def choose(presets: Mapping[str, SomeRecipe], settings: Mapping[str, Any]) -> SomeRecipe:
    """Returns the preset that `settings` name, with their changes. `network` is merged by key."""
    given = dict(settings)
    preset = presets[check_choice("preset", given.pop("preset", "small"), presets)]
    sizes, changes = dict(preset.network), given.pop("network", {})
    if not isinstance(changes, Mapping):
        raise ValueError(f"network must be a dict with any of {list(sizes)}, got {changes!r}.")
    for name, value in changes.items():
        sizes[name] = _like(sizes[check_choice("size of the network", name, sizes)], name, value)
    return preset.changed({**given, "network": sizes})


def check_sizes(build: Callable[..., nn.Module], **sizes: Any) -> Any:
    """Builds a network without weights, so that sizes that do not fit raise before any work."""
    with torch.device("meta"):
        return build(**sizes)


def _like(default: Any, name: str, value: Any) -> Any:
    if isinstance(default, list):
        if not isinstance(value, list | tuple) or not value:
            raise ValueError(f"{name} must be a list such as {default}, got {value!r}.")
        return [check_int(name, part) for part in value]
    return check_bool(name, value) if isinstance(default, bool) else check_int(name, value)
