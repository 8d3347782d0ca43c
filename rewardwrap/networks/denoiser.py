"""Diffusion Reward's denoiser (arXiv 2312.14134), with the names of its checkpoint's `ema`."""

from collections.abc import Mapping
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rewardwrap.networks.attention import Attention, initialise
from rewardwrap.networks.mixed import ExactLinear
from rewardwrap.networks.vqgan import Tokenizer

Memory = list[tuple[Tensor, Tensor]]
"""Each block's keys and values for the context."""


class VideoDiffusion(nn.Module):
    """Predicts a frame's tokens from a partly masked copy and the tokens of earlier frames.

    The context has no position embedding, so its keys and values come from a table with one row for
    each code. That table is computed once each time that the network enters eval mode.

    Args:
        context, skip: The network sees this many earlier frames, this many steps apart.
        levels: The number of noise levels.
        expansion: The hidden width of each block's two convolutions, as a multiple of `width`.
    """

    def __init__(
        self,
        tokenizer: Mapping[str, Any],
        context: int,
        skip: int,
        levels: int,
        layers: int,
        heads: int,
        width: int,
        context_width: int,
        expansion: int,
    ) -> None:
        super().__init__()
        if levels < 2:
            raise ValueError(f"levels must be at least 2, got {levels}.")
        self.context, self.skip, self.levels = context, skip, levels
        self.vqgan = Tokenizer(**tokenizer).requires_grad_(False)
        codes, side = self.vqgan.codes, self.vqgan.side
        self.condition_emb = nn.ModuleDict({"emb": nn.Embedding(codes, context_width)})
        self.condition_emb.requires_grad_(False)
        self.transformer: Any = nn.Module()
        net = self.transformer
        rows = {"emb": codes + 1, "height_emb": side, "width_emb": side}
        net.content_emb = nn.ModuleDict({k: nn.Embedding(n, width) for k, n in rows.items()})
        net.blocks = nn.ModuleList(
            _Block(width, heads, context_width, expansion, levels) for _ in range(layers)
        )
        net.to_logits = nn.Sequential(nn.LayerNorm(width), ExactLinear(width, codes))
        net.apply(initialise)
        self._tables: Memory | None = None

    def train(self, mode: bool = True) -> Self:
        self._tables = None
        return super().train(mode)

    def remember(self, context: Tensor) -> Memory:
        """Returns the keys and values for context tokens (B, S). They hold for all noise levels."""
        tables = self._tables
        if tables is None:
            codes = self.condition_emb["emb"].weight
            tables = [(b.attn2.key(codes), b.attn2.value(codes)) for b in self.transformer.blocks]
            if not self.training:
                self._tables = tables
        return [(F.embedding(context, k), F.embedding(context, v)) for k, v in tables]

    def forward(self, noisy: Tensor, memory: Memory, level: Tensor) -> Tensor:
        """Tokens (B, side * side) at a level, (B,) or (1,), to features for `guess`."""
        embed = self.transformer.content_emb
        grid = embed["height_emb"].weight[:, None] + embed["width_emb"].weight
        x = embed["emb"](noisy) + grid.flatten(0, 1)
        for block, (keys, values) in zip(self.transformer.blocks, memory, strict=True):
            x = block(x, keys, values, level, self.vqgan.side)
        return x

    def guess(self, features: Tensor) -> Tensor:
        """The logits of the clean tokens, float32 (B, side * side, codes)."""
        return self.transformer.to_logits(features)


class _AdaptiveNorm(nn.Module):
    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        self.emb, self.linear = nn.Embedding(levels, width), ExactLinear(width, 2 * width)

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        scale, shift = self.linear(F.silu(self.emb(level)))[:, None].chunk(2, -1)
        return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:]), 1 + scale)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, source: int, expansion: int, levels: int) -> None:
        super().__init__()
        self.ln1, self.ln1_1 = _AdaptiveNorm(width, levels), _AdaptiveNorm(width, levels)
        self.attn1, self.attn2 = Attention(width, heads), Attention(width, heads, source)
        self.ln2, inner = nn.LayerNorm(width), expansion * width
        self.mlp = nn.ModuleDict(
            {"conv1": nn.Conv2d(width, inner, 3, 1, 1), "conv2": nn.Conv2d(inner, width, 3, 1, 1)}
        )

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, level: Tensor, side: int) -> Tensor:
        normed = self.ln1(x, level)
        x = x + self.attn1(normed, self.attn1.key(normed), self.attn1.value(normed))
        x = x + self.attn2(self.ln1_1(x, level), keys, values)
        inner = self.mlp["conv1"](self.ln2(x).unflatten(1, (side, side)).movedim(-1, 1))
        return x + self.mlp["conv2"](inner * (1.702 * inner).sigmoid()).flatten(2).mT
