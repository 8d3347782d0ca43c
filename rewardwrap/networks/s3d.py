"""S3D-G and its text tower, as trained on HowTo100M (arXiv 1912.06430)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from rewardwrap.networks.checkpoints import Checkpoint

Triple = tuple[int, int, int]

_STAGES = {
    "3b": (192, 64, 96, 128, 16, 32, 32),
    "3c": (256, 128, 128, 192, 32, 96, 64),
    "4b": (480, 192, 96, 208, 16, 48, 64),
    "4c": (512, 160, 112, 224, 24, 64, 64),
    "4d": (512, 128, 128, 256, 24, 64, 64),
    "4e": (512, 112, 144, 288, 32, 64, 64),
    "4f": (528, 256, 160, 320, 32, 128, 128),
    "5b": (832, 256, 160, 320, 32, 128, 128),
    "5c": (832, 384, 192, 384, 48, 128, 128),
}
"""Each mixed block's input channels, and then the widths of its six units."""
_POOL_AFTER = {"3c": 3, "4f": 2}


class Unit(nn.Module):
    """Convolution, batch norm and ReLU, once for each kernel."""

    def __init__(self, inputs: int, outputs: int, *kernels: Triple) -> None:
        super().__init__()
        self._numbers = range(1, max(len(kernels), 1) + 1)
        for n, kernel in enumerate(kernels or [(1, 1, 1)], 1):
            padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
            conv = nn.Conv3d(outputs if n > 1 else inputs, outputs, kernel, 1, padding, bias=False)
            self.add_module(f"conv{n}", conv)
            self.add_module(f"bn{n}", nn.BatchNorm3d(outputs))

    def fuse(self) -> None:
        for n in self._numbers:
            conv, norm = getattr(self, f"conv{n}"), getattr(self, f"bn{n}")
            self.add_module(f"conv{n}", fuse_conv_bn_eval(conv, norm))
            self.add_module(f"bn{n}", nn.Identity())

    def forward(self, x: Tensor) -> Tensor:
        for n in self._numbers:
            x = getattr(self, f"bn{n}")(getattr(self, f"conv{n}")(x)).relu_()
        return x


def _separable(inputs: int, outputs: int) -> Unit:
    return Unit(inputs, outputs, (1, 3, 3), (3, 1, 1))


class Gate(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc = nn.Linear(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.fc(x.mean((2, 3, 4))).sigmoid()[..., None, None, None]


class Mixed(nn.Module):
    def __init__(self, inputs: int, a: int, b: int, c: int, d: int, e: int, f: int) -> None:
        super().__init__()
        self.conv_b0, self.gating_b0 = Unit(inputs, a), Gate(a)
        self.conv_b1_a, self.conv_b1_b, self.gating_b1 = Unit(inputs, b), _separable(b, c), Gate(c)
        self.conv_b2_a, self.conv_b2_b, self.gating_b2 = Unit(inputs, d), _separable(d, e), Gate(e)
        self.conv_b3_b, self.gating_b3 = Unit(inputs, f), Gate(f)

    def forward(self, x: Tensor) -> Tensor:
        branches = [
            self.gating_b0(self.conv_b0(x)),
            self.gating_b1(self.conv_b1_b(self.conv_b1_a(x))),
            self.gating_b2(self.conv_b2_b(self.conv_b2_a(x))),
            self.gating_b3(self.conv_b3_b(F.max_pool3d(x, 3, 1, 1))),
        ]
        return torch.cat(branches, dim=1)


class VideoTower(nn.Module):
    """(B, T, 3, H, W), with T, H and W even, to (B, 512)."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = Unit(24, 64, (2, 4, 4))
        self.conv_2b, self.conv_2c, self.gating = Unit(64, 64), _separable(64, 192), Gate(192)
        for stage, widths in _STAGES.items():
            self.add_module(f"mixed_{stage}", Mixed(*widths))
        self.fc = nn.Linear(1024, 512)

    def forward(self, pixels: Tensor) -> Tensor:
        count, frames, _, height, width = pixels.shape
        cells = pixels.reshape(count, frames // 2, 2, 3, height // 2, 2, width // 2, 2)
        # Each 2 x 2 x 2 cell becomes 24 channels, which stay last in memory for speed.
        x = cells.permute(0, 1, 4, 6, 2, 5, 7, 3).flatten(4).movedim(-1, 1)
        x = _pool(self.conv1(x)[..., 1:, 1:, 1:], (1, 3, 3))
        x = _pool(self.gating(self.conv_2c(self.conv_2b(x))), (1, 3, 3))
        for stage in _STAGES:
            x = getattr(self, f"mixed_{stage}")(x)
            if side := _POOL_AFTER.get(stage):
                x = _pool(x, (side, side, side))
        return self.fc(x.mean((2, 3, 4)))


class TextTower(nn.Module):
    """Word ids (N, 16), padded with 0, to (N, 512). The padding takes part in the maximum."""

    def __init__(self) -> None:
        super().__init__()
        self.word_embd = nn.Embedding(66250, 300)
        self.fc1, self.fc2 = nn.Linear(300, 2048), nn.Linear(2048, 512)

    def forward(self, ids: Tensor) -> Tensor:
        return self.fc2(self.fc1(self.word_embd(ids)).relu().amax(1))


def video_tower(checkpoint: Checkpoint) -> VideoTower:
    tower = checkpoint.part("", without=("text_module.",)).into(VideoTower)
    for unit in [module for module in tower.modules() if isinstance(module, Unit)]:
        unit.fuse()
    return tower.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def text_tower(checkpoint: Checkpoint) -> TextTower:
    return checkpoint.part("text_module.", strip="text_module.").into(TextTower)


def _pool(x: Tensor, kernel: Triple) -> Tensor:
    """TensorFlow's "same" pooling, which pads at the end only."""
    strides = [min(side, 2) for side in kernel]
    padding = [n for side in reversed(kernel) for n in (0, side - min(side, 2))]
    return F.max_pool3d(F.pad(x, padding), kernel, strides, ceil_mode=True)
