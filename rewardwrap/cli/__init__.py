"""The `rewardwrap` command. A module here with a function of its own name is a subcommand."""

import importlib
import pkgutil
import sys
from collections.abc import Sequence

import gymnasium as gym
import tyro


def main(arguments: Sequence[str] | None = None) -> None:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = {name: importlib.import_module(f"{__name__}.{name}") for name in names}
    commands = {name: vars(m)[name] for name, m in modules.items() if name in vars(m)}
    try:
        tyro.extras.subcommand_cli_from_dict(commands, prog="rewardwrap", args=arguments)
    except (ValueError, TypeError, OSError, ModuleNotFoundError, gym.error.Error) as error:
        sys.exit("\n".join([f"rewardwrap: {error}", *getattr(error, "__notes__", [])]))
