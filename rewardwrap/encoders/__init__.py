"""Encoders of frames, clips and text. Weights are loaded on first use, once in a process."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from rewardwrap.checks import check_choice, check_int, keywords
from rewardwrap.encoders import hub
from rewardwrap.encoders.base import Encoder, Runtime
from rewardwrap.encoders.clips import VideoPrism, XClip
from rewardwrap.encoders.cogvideox import CogVideoX
from rewardwrap.encoders.custom import Custom, Pixels
from rewardwrap.encoders.images import Clip, Dino, Siglip
from rewardwrap.encoders.internvideo2 import InternVideo2
from rewardwrap.encoders.placement import Placement
from rewardwrap.encoders.remote import Remote
from rewardwrap.encoders.s3d import S3D

__all__ = ["Encoder", "EncoderLike", "load", "of_images"]

EncoderLike = str | os.PathLike[str] | Mapping[str, Any] | Encoder | Callable[..., Any]

SHORT_NAMES = {
    "dinov2": "facebook/dinov2-small",
    "dinov3": "facebook/dinov3-vits16plus-pretrain-lvd1689m",
    "clip": "laion/CLIP-ViT-B-32-laion2B-s34B-b79K",
    "siglip": "google/siglip-base-patch16-224",
    "xclip": "microsoft/xclip-base-patch32",
    "videoprism": "google/videoprism-lvt-base-f16r288",
}
FAMILIES = {
    "dinov2": Dino,
    "dinov2_with_registers": Dino,
    "dinov3_vit": Dino,
    "clip": Clip,
    "siglip": Siglip,
    "xclip": XClip,
    "videoprism": VideoPrism,
}
"""By the `model_type` in a model's config."""
OTHERS = {"s3d": S3D, "internvideo2": InternVideo2, "cogvideox": CogVideoX, "pixels": Pixels}
"""Those that transformers does not have."""


def load(
    encoder: EncoderLike, *, device: str = "auto", precision: str = "auto", batch_size: int = 16
) -> Encoder:
    """The encoder for a short name, a hub id, a folder, a server's address, a module or a function.

    To give it options, pass a dict with one of those as "model". An `Encoder` is returned as it is.
    """
    if isinstance(encoder, Encoder):
        return encoder
    options = dict(encoder) if isinstance(encoder, Mapping) else {"model": encoder}
    family, *source = _family(options.pop("model", None))
    for key in options:
        check_choice(f"{family.__name__} option", key, ["model", *keywords(family)])
    runtime = Runtime(Placement(device, precision), check_int("batch_size", batch_size))
    return family(*source, runtime, **options)


def of_images(encoder: EncoderLike, **options: Any) -> Encoder:
    """As `load`, for a reward that looks at one frame at a time."""
    loaded = load(encoder, **options)
    if loaded.frames != 1:
        raise ValueError('This reward compares single frames. Use a model such as "dinov2".')
    return loaded


def _family(model: Any) -> tuple[Any, ...]:
    """The class for a model, and the arguments that come before its runtime."""
    if callable(model):
        return Custom, model
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            "An encoder is a name, a hub id, a folder, an address, a torch module or a function, "
            f'or a dict with one of those as "model", got {model!r}.'
        )
    source = os.path.expanduser(model)
    if "://" in source:
        return Remote, source
    if re.fullmatch(r"[\w.-]+:\d+/?", source) and not os.path.isdir(source):
        raise ValueError(f'Give the address of a server in full, as "http://{source}".')
    if source in OTHERS:
        return (OTHERS[source],)
    if source in SHORT_NAMES or not ("/" in source or os.path.isdir(source)):
        source = SHORT_NAMES[check_choice("encoder", source, [*SHORT_NAMES, *OTHERS])]
    kind = check_choice(f"kind of model in {source}:", hub.config(source).model_type, FAMILIES)
    return FAMILIES[kind], source
