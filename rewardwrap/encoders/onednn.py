"""Faster fp32 linear layers on AMD processors.

Torch multiplies fp32 matrices with MKL, which is up to twice as slow as oneDNN on an AMD processor
with AVX-512. Torch uses oneDNN for bf16 already.
"""

import functools
from pathlib import Path

import torch
from torch import Tensor, nn


class OneDnnLinear(nn.Linear):
    """A frozen `nn.Linear` whose fp32 product on the CPU is computed by oneDNN."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu") or not input.numel():
            return super().forward(input)
        rows = input.reshape(-1, self.in_features).to_mkldnn()
        return super().forward(rows).to_dense().reshape(*input.shape[:-1], self.out_features)


def use_onednn(model: nn.Module) -> nn.Module:
    """Changes the linear layers of a frozen fp32 model on the CPU, in place."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = OneDnnLinear
    return model


@functools.cache
def is_onednn_faster() -> bool:
    """Whether this is Linux on an AMD processor with AVX-512."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    if not (has_avx512 and torch.backends.mkldnn.is_available()):
        return False
    return (info := Path("/proc/cpuinfo")).exists() and "AuthenticAMD" in info.read_text()
