"""The attention layer that VIPER's and Diffusion Reward's transformers share."""

import torch.nn.functional as F
from torch import Tensor, nn


class Attention(nn.Module):
    """Multi-head attention. The caller projects the keys and values, so it can cache them."""

    def __init__(self, width: int, heads: int, source: int | None = None) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"width must be a multiple of heads, got {width} and {heads}.")
        self.heads = heads
        self.query, self.proj = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = (nn.Linear(source or width, width) for _ in range(2))

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """(B, T, width) attends to (B, S, width) wherever `mask`, (T, S), is true."""
        parts = (self.query(x), keys, values)
        query, keys, values = (p.unflatten(-1, (self.heads, -1)).transpose(1, 2) for p in parts)
        seen = F.scaled_dot_product_attention(query, keys, values, mask)
        return self.proj(seen.transpose(1, 2).flatten(2))


def initialise(module: nn.Module) -> None:
    """GPT-2's starting weights, for `nn.Module.apply`."""
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)
