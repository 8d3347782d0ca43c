"""The `rewardwrap` command."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import tyro

from rewardwrap.cli.record import record
from rewardwrap.cli.train import train

COMMANDS: dict[str, Callable[..., Any]] = {"train": train, "record": record}


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        tyro.extras.subcommand_cli_from_dict(COMMANDS, prog="rewardwrap", args=arguments)
    except (ValueError, TypeError, OSError, ModuleNotFoundError, gym.error.Error) as error:
        sys.exit("\n".join([f"rewardwrap: {error}", *getattr(error, "__notes__", [])]))
