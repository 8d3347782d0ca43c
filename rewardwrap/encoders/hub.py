"""Models in transformers' layout, from the hub or from a folder."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rewardwrap.checks import Size, check_bool
from rewardwrap.encoders.base import Frozen, Runtime
from rewardwrap.encoders.loading import frozen
from rewardwrap.extras import require
from rewardwrap.media.tensors import middle

_REVISIONS = {"google/videoprism-lvt-base-f16r288": "fb6de9f0eb7bc285be86bdca1cf7daa3e3ef51ff"}
"""For repositories whose main branch lacks the files that transformers reads."""


class HubEncoder(Frozen):
    """Takes its size, crop and normalisation from the model's own files.

    Args:
        resize: Bring frames to the model's own size on the device, whatever the reward's `size`.

    Attributes:
        inner: The centre that the model's processor cuts from a frame of the model's own `size`.
    """

    def __init__(self, source: str, runtime: Runtime, *, resize: bool = False) -> None:
        super().__init__(runtime)
        self.resize = check_bool("resize", resize)
        self.source, self.config = source, config(source)
        self.vision = getattr(self.config, "vision_config", self.config)
        self.configure()

    def configure(self) -> None:
        settings = preprocessing(self.source)
        self.size = self.inner = _sides(settings["size"])
        self.crop = bool(settings.get("do_center_crop"))
        if self.crop:
            self.inner = _sides(settings.get("crop_size", settings["size"]))
        if settings.get("do_normalize", True):
            self.mean, self.std = settings["image_mean"], settings["image_std"]
        self.patch = self.vision.patch_size

    @property
    def model(self) -> Any:
        return frozen(_pretrained, self.runtime.placement, self.source)

    def centre(self, pixels: Tensor) -> Tensor:
        """Crops as the model's processor does. A frame of a size that the user chose is kept."""
        return middle(pixels, self.inner) if pixels.shape[-2:] == self.size else pixels


class HubTextEncoder(HubEncoder):
    """A transformers model that has a text tower.

    Attributes:
        padding: The tokenizer's argument. Some towers take their output from the last pad token.
    """

    reads_text = True
    padding = "longest"

    @torch.no_grad()
    def embed_text(self, texts: Sequence[str]) -> Tensor:
        limit = self.config.text_config.max_position_embeddings
        tokenize = tokenizer(self.source)
        check_lengths(texts, tokenize(list(texts))["input_ids"], limit)
        length = limit if self.padding == "max_length" else None
        tokens = tokenize(list(texts), padding=self.padding, max_length=length, return_tensors="pt")
        return self.model.get_text_features(**tokens.to(self.model.device)).pooler_output.float()


def check_lengths(texts: Sequence[str], ids: Sequence[Sequence[int]], limit: int) -> None:
    for text, tokens in zip(texts, ids, strict=True):
        if len(tokens) > limit:
            raise ValueError(
                f"This encoder reads {limit} tokens, but {text!r} has {len(tokens)}. Shorten it."
            )


def file(source: str, name: str) -> Path:
    """A file of a folder or of a hub repository, which is downloaded if need be."""
    return Path(require("transformers.utils", "models").cached_file(source, name))


@functools.cache
def config(source: str) -> Any:
    try:
        return require("transformers", "models").AutoConfig.from_pretrained(source, **_at(source))
    except (OSError, ValueError) as error:
        error.add_note(
            f"{source} was read as a transformers model. The files of S3D, InternVideo2 and "
            'CogVideoX are given as encoder={"model": "s3d", "weights": path}, and so on.'
        )
        raise


@functools.cache
def tokenizer(source: str) -> Any:
    return require("transformers", "models").AutoTokenizer.from_pretrained(source, **_at(source))


@functools.cache
def preprocessing(source: str) -> dict[str, Any]:
    """The settings of the model's own image processor, which a folder may keep in either file."""
    find = require("transformers.utils", "models").cached_file
    for name in ("preprocessor_config.json", "processor_config.json"):
        if path := find(source, name, _raise_exceptions_for_missing_entries=False):
            settings = json.loads(Path(path).read_bytes())
            return settings.get("image_processor", settings)
    raise FileNotFoundError(f"{source} has no preprocessor_config.json. Save its processor there.")


def _pretrained(source: str) -> Any:
    model, report = require("transformers", "models").AutoModel.from_pretrained(
        source, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **_at(source)
    )
    if missing := sorted(report["missing_keys"]):
        raise ValueError(f"{source} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return model


def _at(source: str) -> dict[str, str]:
    return {"revision": _REVISIONS.get(source, "main")}


def _sides(size: int | dict[str, int]) -> Size:
    if isinstance(size, int):
        return size, size
    side = size.get("shortest_edge")
    return (side, side) if side else (size["height"], size["width"])
