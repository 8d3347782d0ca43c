"""Torch's private names."""

import torch


def cpu_has_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()
