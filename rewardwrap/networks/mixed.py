"""Mixed precision for fitted networks: most layers in 16 bits, and sensitive ones in 32."""

import torch
from torch import Tensor, nn


class _Exact(nn.Module):
    def forward(self, inputs: Tensor) -> Tensor:
        with exactly(inputs):
            return super().forward(inputs.float())


class ExactLinear(_Exact, nn.Linear):
    """Runs in fp32 whatever the precision around it."""


class ExactConv(_Exact, nn.Conv2d):
    """Runs in fp32 whatever the precision around it."""


def exactly(like: Tensor) -> torch.autocast:
    """A block in which mixed precision is off."""
    return torch.autocast(like.device.type, enabled=False)


def mixed(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    lowers = dtype != torch.float32
    return torch.autocast(device.type, dtype if lowers else None, enabled=lowers)


def lower(network: nn.Module, dtype: torch.dtype) -> None:
    """Casts, once, the weights of a frozen network that `mixed` would cast on every call."""
    for module in network.modules():
        if type(module) in (nn.Linear, nn.Conv2d):
            module.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
