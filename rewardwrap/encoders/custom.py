"""A user's own torch module or function as an encoder."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from rewardwrap.checks import SizeLike, check_bool, check_finite, check_int, frame_size
from rewardwrap.encoders.base import Frozen, Runtime
from rewardwrap.encoders.loading import move


class Custom(Frozen):
    """Calls `model` on float (B, 3, H, W) or, with `frames` above 1, (B, T, 3, H, W).

    Pixels run from 0 to 1 before `mean` and `std` are applied. The output, (B, ...), is flattened.
    A module is copied, so that training it elsewhere never changes the reward.
    """

    @property
    def is_pretrained(self) -> bool:
        """The user's module may have been trained on frames as the env draws them."""
        return False

    def __init__(
        self,
        model: Callable[[Tensor], Any],
        runtime: Runtime,
        *,
        size: SizeLike = 224,
        crop: bool = False,
        frames: int = 1,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
    ) -> None:
        super().__init__(runtime.exact_by_default())  # A user's model may be inaccurate in bf16.
        self.size, self.crop = frame_size("size", size), check_bool("crop", crop)
        self.frames = check_int("frames", frames)
        self.mean, self.std = (
            [check_finite("mean", v) for v in mean],
            [check_finite("std", v) for v in std],
        )
        self._model = copy.deepcopy(model).eval() if isinstance(model, nn.Module) else model

    def forward(self, pixels: Tensor) -> Tensor:
        if isinstance(self._model, nn.Module):
            move(self._model, pixels.device, pixels.dtype)
        output = self._model(pixels)
        if getattr(output, "ndim", 0) < 2 or len(output) != len(pixels):
            raise ValueError(
                f"An encoder must return an embedding for each input, shape ({len(pixels)}, ...), "
                f"but returned {getattr(output, 'shape', type(output).__name__)}."
            )
        return torch.as_tensor(output)


class Pixels(Custom):
    """No model: the embedding is the small frame itself."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(nn.Identity(), runtime, size=28)
