"""The `rewardwrap` command. A module here with a function of its own name is a subcommand."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import tyro


def main(arguments: Sequence[str] | None = None) -> None:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    commands = {name: _expanding(vars(m)[name]) for name, m in modules.items() if name in vars(m)}
    try:
        tyro.extras.subcommand_cli_from_dict(commands, prog="rewardwrap", args=arguments)
    except (ValueError, TypeError, OSError, ModuleNotFoundError, gym.error.Error) as error:
        sys.exit("\n".join([f"rewardwrap: {error}", *getattr(error, "__notes__", [])]))


def _expanding(command: Callable[..., None]) -> Callable[..., None]:
    """Expands ~ in every path argument, because a shell leaves it as it is in `--out=~/runs`."""

    def expanded(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(expanded, value))
        return value.expanduser() if isinstance(value, Path) else value

    @functools.wraps(command)
    def run(*arguments: Any, **flags: Any) -> None:
        command(*expanded(arguments), **{name: expanded(value) for name, value in flags.items()})

    return run
