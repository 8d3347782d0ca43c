"""InternVideo2's stage 2 towers (arXiv 2403.15377), at whatever size a checkpoint has."""

from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rewardwrap.extras import require
from rewardwrap.networks.checkpoints import Checkpoint

SIDE, PATCH, TEXT_LAYERS = 224, 14, 19
_PATCHES, _POOL_HEADS, _POOLED, _SHARED = (SIDE // PATCH) ** 2, 16, 768, 512
_HEADS_BY_WIDTH = {1408: 16, 3200: 25}
_DISTILLATION = ("clip_decoder.", "final_clip_decoder.", "clip_pos_embed", "clip_img_pos_embed")
_BERT = "text_encoder.bert."


def _attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


def _vector(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape))


class Attention(nn.Module):
    """Queries and keys are normalised over the whole width, not head by head."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width)
        self.q_norm, self.k_norm = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).chunk(3, dim=-1)
        return self.proj(_attend(self.q_norm(query), self.k_norm(key), value, self.heads))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.ls1, self.ls2 = (nn.ParameterDict({"gamma": _vector(width)}) for _ in range(2))
        self.attn = Attention(width, heads)
        self.mlp = nn.Sequential(
            OrderedDict(fc1=nn.Linear(width, hidden), act=nn.GELU(), fc2=nn.Linear(hidden, width))
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.addcmul(self.ls1["gamma"], self.attn(self.norm1(x)))
        return x.addcmul(self.ls2["gamma"], self.mlp(self.norm2(x)))


class CrossAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.q_bias, self.k_bias, self.v_bias = (_vector(width) for _ in range(3))
        self.proj = nn.Linear(width, _POOLED)

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key = self.q(query) + self.q_bias, self.k(key) + self.k_bias
        return self.proj(_attend(query, key, self.v(value) + self.v_bias, _POOL_HEADS))


class Pooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1_q, self.norm1_k, self.norm1_v = (nn.LayerNorm(width) for _ in range(3))
        self.cross_attn = CrossAttention(width)

    def forward(self, x: Tensor) -> Tensor:
        query = self.norm1_q(x.mean(1, keepdim=True))
        return self.cross_attn(query, self.norm1_k(x), self.norm1_v(x))[:, 0]


class VideoTower(nn.Module):
    """(B, T, 3, 224, 224) to (B, 512), not yet of unit length."""

    def __init__(self, width: int, depth: int, heads: int, hidden: int, frames: int) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv3d(3, width, (1, PATCH, PATCH), (1, PATCH, PATCH))}
        )
        self.cls_token = _vector(1, 1, width)
        self.pos_embed = _vector(1, 1 + frames * _PATCHES, width)
        self.img_pos_embed = _vector(1, 1 + _PATCHES, width)
        self.blocks = nn.Sequential(*(Block(width, heads, hidden) for _ in range(depth)))
        self.clip_projector = Pooling(width)
        self.vision_proj = nn.Linear(_POOLED, _SHARED)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](pixels.transpose(1, 2)).flatten(2).mT
        tokens = torch.cat([self.cls_token.expand(len(pixels), -1, -1), patches], dim=1)
        tokens = self.blocks(tokens + self._positions(pixels.shape[1]))
        return self.vision_proj(self.clip_projector(tokens))

    def _positions(self, frames: int) -> Tensor:
        if frames == 1:
            return self.img_pos_embed
        by_time = self.pos_embed[0, 1:].unflatten(0, (-1, _PATCHES)).permute(1, 2, 0)
        stretched = F.interpolate(by_time, frames, mode="linear").permute(2, 0, 1).flatten(0, 1)
        return torch.cat([self.pos_embed[0, :1], stretched])


class TextTower(nn.Module):
    """Token ids (N, L) to (N, 512). BERT's later layers, which also see video, play no part."""

    def __init__(self, bert: nn.Module, projection: nn.Module) -> None:
        super().__init__()
        self.bert, self.projection = bert, projection

    def forward(self, ids: Tensor) -> Tensor:
        return self.projection(self.bert(ids).last_hidden_state[:, 0])


def video_tower(checkpoint: Checkpoint, heads: int | None) -> VideoTower:
    skipped = tuple(f"vision_encoder.{name}" for name in _DISTILLATION)
    weights = checkpoint.part(
        "vision_encoder.", "vision_proj.", without=skipped, strip="vision_encoder."
    )
    hidden, width = weights["blocks.0.mlp.fc1.weight"].shape
    depth = len({key.split(".")[1] for key in weights.part("blocks.")})
    frames = weights["pos_embed"].shape[1] // _PATCHES
    if (count := heads or _HEADS_BY_WIDTH.get(width)) is None:
        raise ValueError(f"{checkpoint.path} has a width of {width}, so give its heads=.")
    return weights.into(lambda: VideoTower(width, depth, count, hidden, frames))


def text_tower(checkpoint: Checkpoint) -> TextTower:
    transformers = require("transformers", "models")
    layers = [f"{_BERT}encoder.layer.{n}." for n in range(TEXT_LAYERS)]
    weights = checkpoint.part(
        f"{_BERT}embeddings.", *layers, without=(f"{_BERT}embeddings.position_ids",), strip=_BERT
    )
    words, width = weights["embeddings.word_embeddings.weight"].shape
    config = transformers.BertConfig(
        vocab_size=words,
        hidden_size=width,
        num_hidden_layers=TEXT_LAYERS,
        num_attention_heads=width // 64,
        intermediate_size=4 * width,
    )
    bert = weights.into(lambda: transformers.BertModel(config, add_pooling_layer=False))
    # No checkpoint holds these two constants.
    bert.embeddings.position_ids = torch.arange(config.max_position_embeddings)[None]
    bert.embeddings.token_type_ids = torch.zeros_like(bert.embeddings.position_ids)
    projection = checkpoint.part("text_proj.", strip="text_proj.")
    return TextTower(bert, projection.into(lambda: nn.Linear(width, _SHARED)))
