"""Turns what is typed on the command line into rewards and options."""

import json
from pathlib import Path
from typing import Any

from rewardwrap.rewards import build
from rewardwrap.state import load


def parse_spec(text: str) -> Any:
    """JSON as it is typed, the content of a .json file, or else the path of a demo."""
    is_file = text.lower().endswith(".json")
    if not is_file and not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return json.loads(Path(text).expanduser().read_bytes() if is_file else text)
    except ValueError as error:
        raise ValueError(f"{text} is not valid JSON: {error}") from error


def parse_rewards(texts: list[str], learned: Path | None) -> list[Any]:
    """A reward for each --reward. The first takes over what `rw.save` wrote to `learned`."""
    rewards = [parse_spec(text) for text in texts]
    if not rewards:
        raise ValueError("Give a --reward: a demo's path, a spec as JSON, or a .json file.")
    if learned is not None:
        rewards[0] = build(rewards[0])
        load(rewards[0], learned)
    return rewards


def parse_options(text: str, **flags: Any) -> dict[str, Any]:
    """The options of `rw.make` from JSON or a .json file, with the flags that were given."""
    options = parse_spec(text)
    if not isinstance(options, dict):
        raise ValueError(f"--options takes a JSON object or a .json file, got {text!r}.")
    return options | {key: value for key, value in flags.items() if value is not None}
