"""S3D from its authors' two files, the encoder of RoboCLIP (arXiv 2310.07899)."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import Size, SizeLike, check_bool, check_choice, frame_size
from rewardwrap.encoders.base import Frozen, Runtime
from rewardwrap.encoders.hub import check_lengths
from rewardwrap.encoders.loading import from_checkpoint
from rewardwrap.media.files import PathLike, existing
from rewardwrap.media.tensors import middle
from rewardwrap.networks import s3d

WEIGHTS, WORDS, MAX_WORDS = "s3d_howto100m.pth", "s3d_dict.npy", 16
_SOURCE = "https://github.com/antoine77340/S3D_HowTo100M"


class S3D(Frozen):
    """Embeddings are not of unit length.

    Args:
        weights: The checkpoint, or its folder. For text, the dictionary must lie beside it.
        pixel_range: The model was trained on "0-1". RoboCLIP's code feeds it "0-255".
        centre: Keep only a centre of this size, unscaled, as RoboCLIP does.
    """

    size, frames, patch, reads_text = (224, 224), 32, 2, True

    def __init__(
        self,
        runtime: Runtime,
        *,
        weights: PathLike | None = None,
        pixel_range: str = "0-1",
        crop: bool = True,
        centre: SizeLike | None = None,
    ) -> None:
        super().__init__(runtime)
        if weights is None:
            raise ValueError(
                f"S3D is not on the hub. Put {WEIGHTS} and {WORDS}, from {_SOURCE}, in a folder, "
                'and pass encoder={"model": "s3d", "weights": folder}.'
            )
        path = existing(weights)
        self._path = existing(path / WEIGHTS) if path.is_dir() else path
        if check_choice("pixel_range", pixel_range, ("0-1", "0-255")) == "0-255":
            self.std = (1 / 255,)
        self.crop = check_bool("crop", crop)
        self._centre = None if centre is None else frame_size("centre", centre)

    def check(self, frames: int, size: Size) -> None:
        seen = self._centre or size
        super().check(frames, seen)
        if frames % 2:
            raise ValueError(f"S3D takes an even number of frames, got {frames}.")
        if seen[0] > size[0] or seen[1] > size[1]:
            raise ValueError(f"centre={seen} does not fit in frames of {size}. Raise size=.")

    def centre(self, pixels: Tensor) -> Tensor:
        """The part of (..., H, W) that the model sees."""
        return pixels if self._centre is None else middle(pixels, self._centre)

    def forward(self, pixels: Tensor) -> Tensor:
        tower = from_checkpoint(s3d.video_tower, self.runtime.placement, self._path)
        return tower(self.centre(pixels))

    @torch.no_grad()
    def embed_text(self, texts: Sequence[str]) -> Tensor:
        ids = word_ids(texts, self._path.with_name(WORDS))
        tower = from_checkpoint(s3d.text_tower, self.runtime.placement, self._path)
        return tower(ids.to(tower.fc1.weight.device)).float()


def word_ids(texts: Sequence[str], dictionary: Path) -> Tensor:
    """(N, 16), padded with 0. Words that the dictionary lacks are dropped."""
    numbers = {word: n for n, word in enumerate(np.load(existing(dictionary)).tolist(), 1)}
    words = (re.findall(r"[\w']+", text.lower()) for text in texts)
    rows = [[numbers[word] for word in own if word in numbers] for own in words]
    if [] in rows:
        raise ValueError(f"S3D knows no word of {texts[rows.index([])]!r}. Use plain English.")
    check_lengths(texts, rows, MAX_WORDS)
    return torch.tensor([row + [0] * (MAX_WORDS - len(row)) for row in rows])
