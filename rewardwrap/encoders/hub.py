"""Models in transformers' layout, from the hub or from a folder."""

import functools
import json
import threading
from pathlib import Path
from typing import Any

import torch

from rewardwrap.checks import require

_loading = threading.Lock()


def model(source: str, device: torch.device, dtype: torch.dtype) -> Any:
    """The frozen model. It is loaded once in a process, however many envs and rewards use it."""
    with _loading:
        return _model(source, device, dtype)


@functools.cache
def _model(source: str, device: torch.device, dtype: torch.dtype) -> Any:
    with torch.random.fork_rng(devices=[]):  # Building a model must not move the agent's seed.
        loaded, report = require("transformers", "models").AutoModel.from_pretrained(
            source, dtype=dtype, use_safetensors=True, output_loading_info=True
        )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{source} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return loaded.to(device).eval().requires_grad_(False)


@functools.cache
def tokenizer(source: str) -> Any:
    return require("transformers", "models").AutoTokenizer.from_pretrained(source)


@functools.cache
def preprocessing(source: str) -> dict[str, Any]:
    """The settings of the model's own image processor."""
    path = require("transformers.utils", "models").cached_file(source, "preprocessor_config.json")
    return json.loads(Path(path).read_bytes())
