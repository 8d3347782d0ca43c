"""Attention for a vision tower that runs in bf16 on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn

from rewardwrap.extras import require

_NAME = "rewardwrap_by_head"


def register_attention() -> str:
    """Makes `attend` known to transformers, and returns its name there."""
    transformers = require("transformers", "vlm")
    transformers.AttentionInterface.register(_NAME, attend)
    masks = transformers.AttentionMaskInterface
    masks.register(_NAME, masks()["sdpa"])
    return _NAME


def attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **rest: Any
) -> tuple[Tensor, None]:
    """(B, heads, T, D) to (B, T, heads, D), with no causal mask.

    At 1,024 patches, plain products for one head at a time stay in the processor's cache, and take
    half as long as torch's fused kernel. All other cases go to that kernel.
    """
    if mask is not None or query.device.type != "cpu" or query.dtype != torch.bfloat16:
        fused = require("transformers", "vlm").AttentionInterface()["sdpa"]
        return fused(module, query, key, value, mask, **rest)
    parts = (part.flatten(0, 1).contiguous() for part in (query * rest["scaling"], key, value))
    heads = [(q @ k.T).softmax(-1) @ v for q, k, v in zip(*parts, strict=True)]
    return torch.stack(heads).view(query.shape).transpose(1, 2).contiguous(), None
