"""Frames, clips and text to embeddings. Weights are loaded on first use, once in a process."""

import functools
import os
from typing import Any

from rewardwrap.checks import choice, require, whole
from rewardwrap.encoders.base import Encoder
from rewardwrap.encoders.placement import Placement
from rewardwrap.encoders.xclip import XClip

__all__ = ["Encoder", "EncoderLike", "load"]

EncoderLike = str | os.PathLike[str] | Encoder

SHORT_NAMES = {"xclip": "microsoft/xclip-base-patch32"}
FAMILIES = {"xclip": XClip}
"""By the `model_type` in a model's config."""


def load(
    encoder: EncoderLike, *, device: str = "auto", precision: str = "auto", batch_size: int = 16
) -> Encoder:
    """The encoder for a short name, a hub id or a folder. An `Encoder` is returned as it is."""
    if isinstance(encoder, Encoder):
        return encoder
    source = os.path.expanduser(encoder)
    if "/" not in source and not os.path.isdir(source):
        source = SHORT_NAMES[choice("encoder", source, SHORT_NAMES)]
    config = _config(source)
    family = FAMILIES[choice(f"kind of model in {source}:", config.model_type, FAMILIES)]
    return family(source, config, Placement(device, precision), whole("batch_size", batch_size))


@functools.cache
def _config(source: str) -> Any:
    return require("transformers", "models").AutoConfig.from_pretrained(source)
