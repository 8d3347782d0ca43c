"""What a reward asks of an encoder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rewardwrap.checks import Size


class Encoder:
    """A frozen model that embeds clips, and perhaps text.

    Attributes:
        size: The (height, width) that frames are brought to before they are given to it.
        crop: Whether frames of another shape are cut to that size, or else stretched.
        frames: How many frames a clip has.
    """

    size: Size
    crop: bool = False
    frames: int

    def embed(self, clips: np.ndarray) -> Tensor:
        """uint8 (B, T, H, W, 3) to float32 (B, D)."""
        raise NotImplementedError

    def embed_text(self, texts: Sequence[str]) -> Tensor:
        """N sentences to float32 (N, D), to be given to `embed_with_text`."""
        raise NotImplementedError

    def embed_with_text(self, clips: np.ndarray, text: Tensor) -> tuple[Tensor, Tensor]:
        """Clips (B, D), and the text as each clip is to be compared with it, (B, N, D)."""
        return self.embed(clips), text.expand(len(clips), -1, -1)


def normalised(
    frames: np.ndarray, mean: Sequence[float], std: Sequence[float], device: torch.device
) -> Tensor:
    """uint8 (..., H, W, 3) to float32 (..., 3, H, W) on `device`: (frames / 255 - mean) / std."""
    pixels = torch.from_numpy(np.require(frames, requirements=["C", "W"])).to(device)
    shift, scale = (torch.tensor(v, device=device)[:, None, None] * 255 for v in (mean, std))
    pixels = pixels.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format)
    return pixels.sub_(shift).div_(scale)
