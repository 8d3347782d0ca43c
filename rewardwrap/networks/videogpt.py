"""VIPER's transformer (arXiv 2305.14343), with the names of Diffusion Reward's `videogpt.pt`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rewardwrap.networks.attention import Attention, initialise
from rewardwrap.networks.mixed import ExactLinear
from rewardwrap.networks.vqgan import Tokenizer


class VideoGPT(nn.Module):
    """Predicts each token of a window of frames from the tokens before it.

    Args:
        context, skip: The network sees this many earlier frames, this many steps apart.
        vectors: Whether its inputs are the codebook's vectors, or rows of a table of its own.
        start: With a table, the row that opens a window.
        positions: The rows of the position table, if more than a window has.
    """

    def __init__(
        self,
        tokenizer: Mapping[str, Any],
        context: int,
        skip: int,
        layers: int,
        heads: int,
        width: int,
        vectors: bool,
        start: int = 0,
        positions: int | None = None,
    ) -> None:
        super().__init__()
        self.context, self.skip, self.start = context, skip, start
        self.vqgan = Tokenizer(**tokenizer).requires_grad_(False)
        codes = self.vqgan.codes
        self.transformer: Any = nn.Module()
        net = self.transformer
        rows = positions or (context + 1) * self.vqgan.side**2
        net.pos_emb = nn.Parameter(torch.zeros(1, rows, width))
        net.tok_emb = (
            ExactLinear(self.vqgan.code_width, width) if vectors else nn.Embedding(codes, width)
        )
        net.blocks = nn.ModuleList(_Block(width, heads) for _ in range(layers))
        net.ln_f, net.head = nn.LayerNorm(width), ExactLinear(width, codes, bias=False)
        net.apply(initialise)

    def forward(self, tokens: Tensor, last: int, hidden: Tensor | None = None) -> Tensor:
        """Tokens (B, T) to the log-probabilities (B, last, codes) of the final `last` of them.

        Args:
            hidden: (B, T). Where it is true, the input is masked by the start vector.
        """
        net, length = self.transformer, tokens.shape[1]
        earlier, blank = tokens.roll(1, 1), torch.arange(length, device=tokens.device) == 0
        if isinstance(net.tok_emb, nn.Embedding):
            x, start = net.tok_emb(earlier), net.tok_emb.weight[self.start]
        else:
            x, start = net.tok_emb(self.vqgan.vectors[earlier]), net.tok_emb.bias
        blank = blank if hidden is None else blank | hidden
        x = torch.where(blank[..., None], start, x) + net.pos_emb[:, :length]
        causal = torch.ones(length, length, dtype=torch.bool, device=x.device).tril()
        for block in net.blocks[:-1]:
            x = block(x, causal)
        return net.head(net.ln_f(net.blocks[-1](x, causal[-last:]))).log_softmax(-1)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Computes only the last positions, as many as `mask` has rows."""
        normed, last = self.ln1(x), len(mask)
        keys, values = self.attn.key(normed), self.attn.value(normed)
        x = x[:, -last:] + self.attn(normed[:, -last:], keys, values, mask)
        return x + self.mlp(self.ln2(x))
