"""What a server runs: the encoder, its settings, and the description that clients get."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from rewardwrap import encoders
from rewardwrap.encoders.base import Encoder, Frozen
from rewardwrap.encoders.remote import Description

_PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


@dataclass(frozen=True)
class Served:
    """A server's settings. `encoder` is a JSON value for `encoders.load`. See `Description`."""

    encoder: Any
    precision: str
    batch_size: int
    max_bytes: int

    def load(self) -> Frozen:
        """The encoder, with its options checked and its weights not yet read."""
        loaded = encoders.load(self.encoder, precision=self.precision, batch_size=self.batch_size)
        if not isinstance(loaded, Frozen):
            raise ValueError(f"Serve a model, such as dinov2, not an address: {self.encoder}.")
        return loaded

    def warm_up(self, encoder: Frozen) -> Description:
        """Embeds one clip, so that a model that cannot run fails before any client comes."""
        encoder.embed(np.zeros((1, encoder.frames, *encoder.size, 3), np.uint8))
        precision = _PRECISIONS[encoder.runtime.placement.resolve()[1]]
        identity = json.dumps([self.encoder, precision], sort_keys=True)
        return Description(
            identity=hashlib.sha256(identity.encode()).hexdigest(),
            size=encoder.size,
            crop=encoder.crop,
            frames=encoder.frames,
            reads_text=encoder.reads_text,
            adapts_text=type(encoder).embed_with_text is not Encoder.embed_with_text,
            precision=precision,
            batch_size=self.batch_size,
            max_bytes=self.max_bytes,
        )
