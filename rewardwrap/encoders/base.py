"""What a reward asks of an encoder, and the steps that all frozen models share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import Size
from rewardwrap.encoders.placement import Placement
from rewardwrap.media.images import View

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Encoder:
    """A frozen model that embeds clips, and perhaps text.

    Attributes:
        size: The (height, width) that frames are brought to, unless a reward chooses another.
        crop: Whether frames of another shape are cut to that size, or else stretched.
        frames: How many frames a clip has. It is 1 for a model of single images.
        reads_text: Whether it has `embed_text`.
    """

    size: Size
    crop: bool = False
    frames: int = 1
    reads_text: bool = False

    def embed(self, clips: np.ndarray) -> Tensor:
        """uint8 (B, T, H, W, 3) to float32 (B, D)."""
        raise NotImplementedError

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        """N sentences to float32 (N, D), to be given to `embed_with_text`."""
        raise NotImplementedError

    def embed_with_text(self, clips: np.ndarray, text: Tensor) -> tuple[Tensor, Tensor]:
        """Clips (B, D), and the text as each clip is to be compared with it, (B, N, D)."""
        return self.embed(clips), text.expand(len(clips), -1, -1)

    def reading_text(self) -> Self:
        """Itself, if it has a text tower."""
        if not self.reads_text:
            raise ValueError('This encoder reads no text. Use "siglip", or give an image as goal.')
        return self

    def check(self, frames: int, size: Size) -> None:
        """Raises if it cannot take clips of this length and size whole."""

    def view(self, wanted: View, frames: int | None = None) -> View:
        """The picture that a reward should ask for, given the one in its own options."""
        size = wanted.size or self.size
        self.check(frames or self.frames, size)
        return wanted._replace(size=size, crop=self.crop)


def middle(pixels: Tensor, size: Size) -> Tensor:
    """The centre of (..., H, W)."""
    top, left = (pixels.shape[-2] - size[0]) // 2, (pixels.shape[-1] - size[1]) // 2
    return pixels[..., top : top + size[0], left : left + size[1]]


@dataclass(frozen=True)
class Runtime:
    """Where a model runs, and the most clips in one pass."""

    placement: Placement
    batch_size: int


class Frozen(Encoder):
    """Runs `forward` on batches of normalised pixels. A model of images averages over a clip.

    Attributes:
        mean, std: Of the pixels that the model expects, on a scale of 0 to 1.
        patch: What a side must be a multiple of, for no pixel to go unseen.
    """

    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    patch: int = 1

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def forward(self, pixels: Tensor) -> Any:
        """(B, T, 3, H, W) or, for a model of images, (B, 3, H, W), to (B, ...)."""
        raise NotImplementedError

    @torch.no_grad()
    def embed(self, clips: np.ndarray) -> Tensor:
        if self.frames > 1:
            return self._run(clips)
        images = self._run(clips.reshape(-1, 1, *clips.shape[2:]))
        return images if clips.shape[1] == 1 else images.unflatten(0, clips.shape[:2]).mean(1)

    def check(self, frames: int, size: Size) -> None:
        if size != self.size and (odd := [side for side in size if side % self.patch]):
            lower = max(odd[0] // self.patch, 1) * self.patch
            raise ValueError(
                f"This encoder needs a size that is a multiple of {self.patch}, such as {lower} or "
                f"{lower + self.patch}, got {size}."
            )

    def batches(self, clips: np.ndarray) -> Iterator[Tensor]:
        """uint8 (B, T, H, W, 3) to batches (b, T, 3, H, W) of (clips / 255 - mean) / std."""
        self.check(clips.shape[1], (clips.shape[2], clips.shape[3]))
        device, dtype = self.runtime.placement.resolve()
        shift, scale = (
            torch.tensor(v, device=device)[:, None, None] * 255 for v in (self.mean, self.std)
        )
        whole = torch.from_numpy(np.require(clips, requirements=["C", "W"]))
        for batch in whole.split(self.runtime.batch_size):
            pixels = batch.to(device).movedim(-1, -3)
            pixels = pixels.to(torch.float32, memory_format=torch.contiguous_format)
            yield pixels.sub_(shift).div_(scale).to(dtype)

    def _run(self, clips: np.ndarray) -> Tensor:
        batches = (pixels if self.frames > 1 else pixels[:, 0] for pixels in self.batches(clips))
        return torch.cat([self.forward(pixels).flatten(1).float() for pixels in batches])
