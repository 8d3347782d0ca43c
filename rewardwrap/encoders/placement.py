"""Where a model runs, and in which precision."""

import functools
from dataclasses import dataclass, field
from typing import Any

import torch

from rewardwrap.checks import check_choice
from rewardwrap.compat.torch import cpu_has_bf16

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Placement:
    """A request for a device and a precision. It touches no GPU until `resolve`.

    "auto" means CUDA when present, and bf16 where the hardware has instructions for it.

    Attributes:
        models: The frozen models that were loaded for it. They are freed with their last user.
    """

    device: str = "auto"
    precision: str = "auto"
    models: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Placement, (self.device, self.precision)

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, ["auto", *_DTYPES])
        if self.device == "auto":
            return
        try:
            device = torch.device(self.device)
        except RuntimeError:
            raise ValueError(
                f'device must be "auto", "cpu", "cuda" or such as "cuda:1", got {self.device!r}.'
            ) from None
        if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
            raise ValueError(
                f"device={self.device!r}, but torch sees {torch.cuda.device_count()} GPUs. "
                'Use device="auto".'
            )

    def resolve(self) -> tuple[torch.device, torch.dtype]:
        automatic = "cuda" if self.device == "auto" and torch.cuda.is_available() else "cpu"
        device = torch.device(automatic if self.device == "auto" else self.device)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        if self.precision != "auto":
            return device, _DTYPES[self.precision]
        return device, torch.bfloat16 if has_native_bf16(device) else torch.float32


@functools.cache
def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and cpu_has_bf16()
