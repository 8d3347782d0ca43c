"""Turns what is typed on the command line into rewards and options."""

import glob
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rewardwrap.media.files import existing
from rewardwrap.rewards import build
from rewardwrap.state import load


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number, as YAML 1.2 and Hydra do."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789"
)


def parse_spec(text: str) -> Any:
    """Parses inline JSON or a .json or .yaml file. Any other text is returned as a demo's path."""
    suffix = Path(text).suffix.lower()
    is_yaml = suffix in (".yaml", ".yml")
    is_file = is_yaml or suffix == ".json"
    if not is_file and not text.lstrip().startswith(("{", "[")):
        return text
    content = existing(text).read_bytes() if is_file else text
    try:
        spec = yaml.load(content, _Loader) if is_yaml else json.loads(content)
    except (ValueError, yaml.YAMLError) as error:
        raise ValueError(f"{text} is not valid {'YAML' if is_yaml else 'JSON'}: {error}") from error
    if spec is None:
        raise ValueError(f"{text} is empty.")
    return spec


def parse_rewards(texts: list[str], learned: Path | None) -> list[Any]:
    """Returns a reward for each --reward. The first loads the state that is saved in `learned`."""
    rewards = [parse_spec(text) for text in texts]
    if not rewards:
        raise ValueError(
            "Give a --reward: a demo's path, a spec as JSON, or a .json or .yaml file."
        )
    if learned is not None:
        rewards[0] = build(rewards[0])
        load(rewards[0], learned)
    return rewards


def parse_options(text: str, **flags: Any) -> dict[str, Any]:
    """The options of `rw.make` from JSON or a file, with the flags that were given."""
    options = parse_spec(text)
    if not isinstance(options, dict):
        raise ValueError(f"--options takes a JSON object or a .json or .yaml file, got {text!r}.")
    return options | {key: value for key, value in flags.items() if value is not None}


def check_not_input(out: Path, specs: Any) -> None:
    """Raises if `out` would overwrite a file in `specs`, or add a picture to a folder in them."""
    is_picture = out.suffix.lower() in (".mp4", ".png")
    for source in _paths_in(specs):
        is_inside = out.resolve().is_relative_to(source.resolve())
        if (out.exists() and (is_inside or out.samefile(source))) or (is_inside and is_picture):
            raise ValueError(
                f"Writing {out} would change the input {source}. Choose another --out."
            )


def _paths_in(spec: Any) -> Iterator[Path]:
    if isinstance(spec, dict):
        spec = [value for key, value in spec.items() if key not in ("type", "name", "text")]
    if isinstance(spec, list):
        for part in spec:
            yield from _paths_in(part)
    elif isinstance(spec, str) and spec:
        pattern = os.path.expanduser(spec)
        yield from map(Path, [pattern] if os.path.exists(pattern) else glob.glob(pattern))
