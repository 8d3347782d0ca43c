"""Resizing on a tensor's own device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.checks import Size
from rewardwrap.media.images import covering


def middle(pixels: Tensor, size: Size) -> Tensor:
    """Returns the centre crop of (..., H, W)."""
    top, left = (pixels.shape[-2] - size[0]) // 2, (pixels.shape[-1] - size[1]) // 2
    return pixels[..., top : top + size[0], left : left + size[1]]


def resize_pixels(pixels: Tensor, size: Size, crop: bool) -> Tensor:
    """`images.resize` for (N, 3, H, W)."""
    shape = covering(size, *pixels.shape[-2:]) if crop else size
    return middle(F.interpolate(pixels, shape, mode="bilinear", antialias=True), size)


def resize_frames(frames: Tensor, size: Size, crop: bool) -> Tensor:
    """`images.resize` for uint8 (N, H, W, 3)."""
    pixels = frames.movedim(-1, 1)
    if frames.device.type != "cpu":  # Only the CPU has a uint8 kernel.
        pixels = resize_pixels(pixels.float(), size, crop).round_()
        return pixels.to(torch.uint8).movedim(1, -1).contiguous()
    return resize_pixels(pixels, size, crop).movedim(1, -1).contiguous()
