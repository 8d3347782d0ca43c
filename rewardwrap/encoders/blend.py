"""The default encoder for a sentence: X-CLIP on a clip, and SigLIP on its last frame."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.arrays import Array
from rewardwrap.checks import Size
from rewardwrap.encoders import load
from rewardwrap.encoders.base import Encoder

_IMAGE_SHARE = 0.75
"""Chosen with `benchmarks.defaults.text`. With 2/3, a lying walker tied a standing one."""


class Blend(Encoder):
    """Joins unit embeddings so that their cosine is a weighted mean of the two models' cosines.

    X-CLIP alone can prefer a walker that lies with one leg up to one that stands. SigLIP alone is
    near chance on scenes of plain shapes, such as a pole on a cart.
    """

    name = "xclip+siglip"
    reads_text = takes_tensors = True

    def __init__(self, **options: Any) -> None:
        self._video, self._image = load("xclip", **options), load("siglip", **options)
        self.size, self.crop, self.frames = self._video.size, self._video.crop, self._video.frames

    def check(self, frames: int, size: Size) -> None:
        self._video.check(frames, size)
        self._image.check(1, size)

    def embed(self, clips: Array) -> Tensor:
        return _joined(self._video.embed(clips), self._image.embed(clips[:, -1:]))

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        """The embeddings are not normalised yet, because X-CLIP adapts its part to each clip."""
        return torch.cat([self._video.embed_text(texts), self._image.embed_text(texts)], -1)

    def embed_with_text(self, clips: Array, text: Tensor) -> tuple[Tensor, Tensor]:
        stills = self._image.embed(clips[:, -1:])
        for_video, for_image = text.tensor_split([-stills.shape[1]], -1)
        videos, adapted = self._video.embed_with_text(clips, for_video)
        return _joined(videos, stills), _joined(adapted, for_image.expand(len(clips), -1, -1))


def _joined(video: Tensor, image: Tensor) -> Tensor:
    shares = ((video, 1 - _IMAGE_SHARE), (image, _IMAGE_SHARE))
    return torch.cat([F.normalize(part, dim=-1) * share**0.5 for part, share in shares], -1)
