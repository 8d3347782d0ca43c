"""The encoder interface, and the batching and normalisation that frozen models share."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rewardwrap.arrays import Array, is_tensor, stack, without_autocast
from rewardwrap.checks import Size, check_int
from rewardwrap.encoders.placement import Placement
from rewardwrap.encoders.transfer import upload
from rewardwrap.media.images import View
from rewardwrap.media.tensors import resize_pixels

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Prepare = Callable[[Array], Array]


class Encoder:
    """A frozen model that embeds clips, and perhaps text.

    Attributes:
        size: The (height, width) that frames are brought to, unless a reward chooses another.
        crop: Whether frames of another shape are cut to that size, or else stretched.
        frames: How many frames a clip has. It is 1 for a model of single images.
        reads_text: Whether it has `embed_text`.
        takes_tensors: Whether clips may also be tensors, on any device.
    """

    size: Size
    crop: bool = False
    frames: int = 1
    reads_text: bool = False
    takes_tensors: bool = False

    def embed(self, clips: Array) -> Tensor:
        """Embeds uint8 clips (B, T, H, W, 3) as float32 (B, D)."""
        raise NotImplementedError

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        """Embeds N sentences as float32 (N, D), for `embed_with_text`."""
        raise NotImplementedError

    def embed_with_text(self, clips: Array, text: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the clips' embeddings (B, D), and the text's for each clip (B, N, D)."""
        return self.embed(clips), text.expand(len(clips), -1, -1)

    def reading_text(self) -> Self:
        """Returns this encoder, or raises a ValueError if it has no text tower."""
        if not self.reads_text:
            raise ValueError('This encoder reads no text. Use "siglip", or give an image as goal.')
        return self

    def check(self, frames: int, size: Size) -> None:
        """Raises a ValueError if the model would ignore part of a clip of this length and size."""

    @property
    def is_pretrained(self) -> bool:
        """A pretrained model needs upright frames, and can compare pictures of different scenes."""
        return True

    def view(self, wanted: View, frames: int | None = None) -> View:
        """The picture that a reward should ask for, given the one in its own options."""
        size = wanted.size or self.size
        self.check(frames or self.frames, size)
        return wanted._replace(size=size, crop=self.crop, upright=self.is_pretrained)


@dataclass
class Runtime:
    """A model's placement and batch size. Running out of GPU memory halves the batch size."""

    placement: Placement
    batch_size: int

    def __post_init__(self) -> None:
        self.batch_size = check_int("batch_size", self.batch_size)

    @property
    def device(self) -> torch.device:
        return self.placement.resolve()[0]

    def exact_by_default(self) -> Self:
        """A runtime like this one, in which precision "auto" means fp32."""
        if self.placement.precision != "auto":
            return self
        return replace(self, placement=replace(self.placement, precision="fp32"))

    @torch.no_grad()
    def map(
        self, function: Callable[..., Tensor], *arrays: Any, prepare: Prepare | None = None
    ) -> Tensor:
        """Calls `function` on each batch of the arrays, as tensors, and joins the results."""
        results, device, start = [], self.device, 0
        while count := min(self.batch_size, len(arrays[0]) - start):
            parts = (_rows(array, start, count) for array in arrays)
            try:
                batch = (upload(prepare(rows) if prepare else rows, device) for rows in parts)
                results.append(function(*batch))
                start += count
            except torch.OutOfMemoryError:
                if count == 1:
                    raise
                self.batch_size = count // 2
                warnings.warn(f"Out of memory, so batch_size is now {count // 2}.", stacklevel=2)
        return torch.cat(results)


class Frozen(Encoder):
    """Runs `forward` on batches of normalised pixels. A model of images averages over a clip.

    Attributes:
        mean, std: Of the pixels that the model expects, on a scale of 0 to 1.
        patch: The patch size. Each side of a frame must be a multiple of it.
        resize: Whether frames of another size are brought to `size` on the device.
    """

    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    patch: int = 1
    resize: bool = False
    takes_tensors = True

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime

    def forward(self, pixels: Tensor) -> Any:
        """(B, T, 3, H, W) or, for a model of images, (B, 3, H, W), to (B, ...)."""
        raise NotImplementedError

    def embed(self, clips: Array) -> Tensor:
        if self.frames > 1:
            return self.run(lambda pixels: self.forward(pixels).flatten(1), clips)
        stills = clips.reshape(-1, 1, *clips.shape[2:])
        images = self.run(lambda pixels: self.forward(pixels[:, 0]).flatten(1), stills)
        return images if clips.shape[1] == 1 else images.unflatten(0, clips.shape[:2]).mean(1)

    def check(self, frames: int, size: Size) -> None:
        odd = [side for side in size if side % self.patch]
        if odd and size != self.size and not self.resize:
            lower = max(odd[0] // self.patch, 1) * self.patch
            raise ValueError(
                f"This encoder needs a size that is a multiple of {self.patch}, such as {lower} or "
                f"{lower + self.patch}, got {size}."
            )

    def run(self, function: Callable[[Tensor], Tensor], clips: Array) -> Tensor:
        """Calls `function` on each batch of normalised clips, and joins the results in fp32."""
        self.check(clips.shape[1], (clips.shape[2], clips.shape[3]))
        with without_autocast():
            return self.runtime.map(lambda batch: function(self.pixels(batch)).float(), clips)

    def pixels(self, clips: Tensor) -> Tensor:
        """uint8 (B, T, H, W, 3) to (B, T, 3, H, W) of (clips / 255 - mean) / std."""
        pixels = clips.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format)
        if self.resize and pixels.shape[-2:] != self.size:
            scaled = resize_pixels(pixels.flatten(0, 1), self.size, self.crop)
            pixels = scaled.unflatten(0, pixels.shape[:2])
        shift, scale = (_levels(tuple(values), clips.device) for values in (self.mean, self.std))
        return pixels.sub_(shift).div_(scale).to(self.runtime.placement.resolve()[1])


@functools.cache
def _levels(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, device=device)[:, None, None] * 255


def _rows(array: Any, start: int, count: int) -> Any:
    rows = array[start : start + count]
    return rows if is_tensor(rows) else stack(rows) if is_tensor(rows[0]) else np.asarray(rows)
