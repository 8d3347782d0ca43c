"""The VQGAN of Diffusion Reward (arXiv 2312.14134), with the names of its checkpoints."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rewardwrap.networks.mixed import ExactConv, exactly

PUBLISHED: dict[str, Any] = {
    "size": 64,
    "channels": [128, 128, 256, 256],
    "depth": 2,
    "patch": 1,
    "codes": 1024,
    "code_width": 64,
}
_ATTENDING_SIDE = 16


class Tokenizer(nn.Module):
    """Frames to a grid of tokens. It is the half of the VQGAN that rewards need.

    Args:
        size: The side of a frame.
        channels: The channels at each level. The grid halves from one level to the next.
        depth: Residual blocks in a level.
        patch: The first layer's stride. Above 1, it spares the work at full resolution.
    """

    PARTS = ("encoder.", "quant_conv.", "codebook.")

    def __init__(
        self,
        size: int,
        channels: Sequence[int],
        depth: int,
        patch: int,
        codes: int,
        code_width: int,
    ) -> None:
        super().__init__()
        shrink = patch * 2 ** (len(channels) - 1)
        if size % shrink:
            raise ValueError(f"With these levels, size must be a multiple of {shrink}, got {size}.")
        self.size, self.side, self.codes, self.code_width = size, size // shrink, codes, code_width
        layers: list[nn.Module] = [nn.Conv2d(3, channels[0], patch + 2, patch, padding=1)]
        for level, (before, width) in enumerate(itertools.pairwise(channels)):
            layers += [*_level(before, width, depth, size // patch >> level), _Down(width)]
        layers += [*_middle(channels[-1]), *_ending(channels[-1], code_width)]
        self.encoder = nn.ModuleDict({"model": nn.Sequential(*layers)})
        self.quant_conv = ExactConv(code_width, code_width, 1)
        self.codebook = nn.ModuleDict({"embedding": nn.Embedding(codes, code_width)})
        nn.init.uniform_(self.vectors, -1 / codes, 1 / codes)

    @property
    def vectors(self) -> Any:
        """The codebook, (codes, code_width)."""
        return self.codebook["embedding"].weight

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 (B, H, W, 3) to tokens (B, side * side), row by row."""
        return self.nearest(self.latents(pixels_of(frames))).flatten(1)

    def latents(self, pixels: Tensor) -> Tensor:
        """(B, 3, H, W) in [-1, 1] to float32 (B, side, side, code_width)."""
        return self.quant_conv(self.encoder["model"](pixels)).movedim(1, -1)

    @torch.no_grad()
    def nearest(self, latents: Tensor) -> Tensor:
        with exactly(latents):
            return (self.vectors.square().sum(1) - 2 * latents @ self.vectors.T).argmin(-1)


class VQGAN(Tokenizer):
    def __init__(self, **sizes: Any) -> None:
        super().__init__(**sizes)
        widths, patch = sizes["channels"][::-1], sizes["patch"]
        layers = [_conv(self.code_width, widths[0]), *_middle(widths[0])]
        for level, (before, width) in enumerate(itertools.pairwise([widths[0], *widths])):
            layers += [_Up(before)] if level else []
            layers += _level(before, width, sizes["depth"], self.side << level)
        layers += _ending(widths[-1], 3 * patch**2)
        self.post_quant_conv = nn.Conv2d(self.code_width, self.code_width, 1)
        self.decoder = nn.ModuleDict({"model": nn.Sequential(*layers, nn.PixelShuffle(patch))})

    @property
    def last_weight(self) -> Any:
        return list(self.decoder.parameters())[-2]

    def decode(self, vectors: Tensor) -> Tensor:
        """(B, side, side, code_width) to pixels (B, 3, H, W), not clipped."""
        return self.decoder["model"](self.post_quant_conv(vectors.movedim(-1, 1))).float()


def discriminator() -> nn.Sequential:
    """A PatchGAN discriminator, which maps pixels to a logit for each patch."""
    layers = [nn.Conv2d(3, 64, 4, 2, 1), nn.LeakyReLU(0.2)]
    for width, stride in ((128, 2), (256, 2), (512, 1)):
        convolution = nn.Conv2d(width // 2, width, 4, stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(512, 1, 4, 1, 1))


def pixels_of(frames: Tensor) -> Tensor:
    """uint8 (B, H, W, 3) to (B, 3, H, W) in [-1, 1]. No other place scales them."""
    return frames.movedim(-1, 1) / 127.5 - 1


class _Norm(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gn = nn.GroupNorm(math.gcd(32, width), width, eps=1e-6)


class _Residual(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        self.block = nn.Sequential(*_ending(before, width), *_ending(width, width))
        self.channel_up = nn.Identity() if before == width else nn.Conv2d(before, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.channel_up(x) + self.block(x)


class _Attention(nn.Module):
    """The authors' checkpoints also hold a `proj_out`, which their network never applies."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gn = _Norm(width)
        self.q, self.k, self.v = (nn.Conv2d(width, width, 1) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.gn(x)
        q, k, v = (part(normed).flatten(2).mT[:, None] for part in (self.q, self.k, self.v))
        return x + F.scaled_dot_product_attention(q, k, v)[:, 0].mT.unflatten(2, x.shape[2:])


class _Down(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.pad(x, (0, 1, 0, 1)))


class _Up(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(nn.Upsample(scale_factor=2))
        self.conv = _conv(width, width)


def _conv(before: int, width: int) -> nn.Module:
    return nn.Conv2d(before, width, 3, padding=1)


def _ending(before: int, width: int) -> list[nn.Module]:
    return [_Norm(before), nn.SiLU(inplace=True), _conv(before, width)]


def _middle(width: int) -> list[nn.Module]:
    return [_Residual(width, width), _Attention(width), _Residual(width, width)]


def _level(before: int, width: int, depth: int, side: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for index in range(depth):
        layers.append(_Residual(width if index else before, width))
        layers += [_Attention(width)] if side == _ATTENDING_SIDE else []
    return layers
