"""InternVideo2 stage 2, from its authors' checkpoint file."""

import functools
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.checks import Size, check_int
from rewardwrap.encoders import hub
from rewardwrap.encoders.base import IMAGENET_MEAN, IMAGENET_STD, Frozen, Runtime
from rewardwrap.encoders.loading import from_checkpoint
from rewardwrap.media.files import PathLike, existing
from rewardwrap.networks import internvideo2

REPOSITORY, FILE = "OpenGVLab/InternVideo2-Stage2_1B-224p-f4", "InternVideo2-stage2_1b-224p-f4.pt"
MAX_TOKENS = 40


class InternVideo2(Frozen):
    """Embeddings are of unit length. The text tower is loaded only for text.

    Args:
        weights: The checkpoint, or its folder. By default the 1B model, which the hub gates.
        heads: The number of attention heads, for a model that is neither the 1B nor the 6B.
        tokenizer: A hub id or a folder.
    """

    size, frames, reads_text = (internvideo2.SIDE, internvideo2.SIDE), 4, True
    mean, std = IMAGENET_MEAN, IMAGENET_STD

    def __init__(
        self,
        runtime: Runtime,
        *,
        weights: PathLike | None = None,
        heads: int | None = None,
        tokenizer: str = "google-bert/bert-large-uncased",
    ) -> None:
        super().__init__(runtime)
        self._given = None if weights is None else existing(weights)
        if self._given is not None and self._given.is_dir():
            self._given = existing(self._given / FILE)
        self._heads = None if heads is None else check_int("heads", heads)
        self._tokenizer = tokenizer

    def check(self, frames: int, size: Size) -> None:
        if size != self.size:
            raise ValueError(f"InternVideo2 takes frames of {self.size} only, got {size}.")

    def forward(self, pixels: Tensor) -> Tensor:
        placement = self.runtime.placement
        tower = from_checkpoint(internvideo2.video_tower, placement, self._path, self._heads)
        return F.normalize(tower(pixels).float(), dim=-1)

    @torch.no_grad()
    def embed_text(self, texts: Sequence[str]) -> Tensor:
        # The authors' tokenizer opens with [CLS], as BERT's does, but has no closing [SEP].
        rows = [ids[:-1] for ids in hub.tokenizer(self._tokenizer)(list(texts))["input_ids"]]
        hub.check_lengths(texts, rows, MAX_TOKENS)
        tower = from_checkpoint(internvideo2.text_tower, self.runtime.placement, self._path)
        embedded = [tower(torch.tensor([row], device=tower.bert.device)) for row in rows]
        return F.normalize(torch.cat(embedded).float(), dim=-1)

    @functools.cached_property
    def _path(self) -> Path:
        return self._given or hub.file(REPOSITORY, FILE)
