"""VIPER and Diffusion Reward written the plain way: dense, in fp32, straight from a checkpoint.

It shares no code with the library. It is the baseline for speed, and the tests' reference. Each
frame is tokenized once, and attention is torch's fused kernel.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F

LOG_ZERO = math.log(1e-30)


class Weights:
    """The entries of a state dict under a prefix, applied as layers."""

    def __init__(self, tensors, prefix=""):
        self.tensors, self.prefix = tensors, prefix

    def __truediv__(self, name):
        return Weights(self.tensors, f"{self.prefix}{name}.")

    def __getitem__(self, name):
        return self.tensors.get(self.prefix + name)

    def numbered(self):
        names = (
            key.removeprefix(self.prefix) for key in self.tensors if key.startswith(self.prefix)
        )
        return [self / index for index in sorted({int(name.split(".")[0]) for name in names})]

    def linear(self, x):
        return F.linear(x, self["weight"], self["bias"])

    def conv(self, x, stride=1):
        padding = self["weight"].shape[-1] // 2 if stride == 1 else 0
        return F.conv2d(x, self["weight"], self["bias"], stride, padding)

    def layer_norm(self, x):
        return F.layer_norm(x, x.shape[-1:], self["weight"], self["bias"])

    def group_norm(self, x):
        return F.group_norm(x, min(32, x.shape[1]), self["gn.weight"], self["gn.bias"], 1e-6)

    def attention(self, x, source, heads, causal=False):
        inputs = {"query": x, "key": source, "value": source}
        parts = [(self / name).linear(value) for name, value in inputs.items()]
        parts = [part.unflatten(2, (heads, -1)).transpose(1, 2) for part in parts]
        seen = F.scaled_dot_product_attention(*parts, is_causal=causal)
        return (self / "proj").linear(seen.transpose(1, 2).flatten(2))


def tokenize(net, frames):
    x = torch.tensor(frames).permute(0, 3, 1, 2).contiguous() / 127.5 - 1
    for layer in (net / "encoder.model").numbered():
        if layer["block.2.weight"] is not None:
            y = (layer / "block.2").conv(F.silu((layer / "block.0").group_norm(x)))
            y = (layer / "block.5").conv(F.silu((layer / "block.3").group_norm(y)))
            x = y + (x if x.shape == y.shape else (layer / "channel_up").conv(x))
        elif layer["q.weight"] is not None:
            y = (layer / "gn").group_norm(x)
            parts = [(layer / name).conv(y).flatten(2).mT[:, None].contiguous() for name in "qkv"]
            x = x + F.scaled_dot_product_attention(*parts)[:, 0].mT.reshape(x.shape)
        elif layer["conv.weight"] is not None:
            x = (layer / "conv").conv(F.pad(x, (0, 1, 0, 1)), stride=2)
        else:
            x = layer.conv(x) if layer["gn.weight"] is None else F.silu(layer.group_norm(x))
    latents = (net / "quant_conv").conv(x).flatten(2).mT
    return torch.cdist(latents, net["codebook.embedding.weight"][None]).argmin(2)


def windows(tokens, length, skip):
    """One for each frame after the first."""
    reach = (length - 1) * skip
    steps = [
        range(t - reach, t + 1, skip) if t >= reach else [t] * length for t in range(len(tokens))
    ]
    return tokens[np.array(steps[1:])]


@torch.no_grad()
def viper(checkpoint, frames, heads, score="likelihood", context=2, skip=1):
    net, codec = Weights(checkpoint, "transformer."), Weights(checkpoint, "vqgan.")
    seen = windows(tokenize(codec, frames), context + (score != "entropy"), skip)
    tokens = seen.flatten(1)
    vectors = F.pad(codec["codebook.embedding.weight"][tokens[:, :-1]], (0, 0, 1, 0))
    x = (net / "tok_emb").linear(vectors) + net["pos_emb"][:, : tokens.shape[1]]
    for block in (net / "blocks").numbered():
        y = (block / "ln1").layer_norm(x)
        x = x + (block / "attn").attention(y, y, heads, causal=True)
        y = (block / "mlp.0").linear((block / "ln2").layer_norm(x))
        x = x + (block / "mlp.2").linear(F.gelu(y))
    logs = (net / "head").linear((net / "ln_f").layer_norm(x)).log_softmax(2)
    weights = logs.exp() if score == "entropy" else F.one_hot(tokens, logs.shape[2])
    return (weights * logs)[:, 0 if score == "joint" else -seen.shape[2] :].sum((1, 2)).numpy()


def denoise(ema, noisy, context, level, heads):
    def adapted(norm, x):
        scale, shift = (norm / "linear").linear(F.silu(norm["emb.weight"][level])).chunk(2)
        return F.layer_norm(x, x.shape[-1:]) * (1 + scale) + shift

    net = ema / "transformer"
    grid = net["content_emb.height_emb.weight"][:, None] + net["content_emb.width_emb.weight"]
    x = net["content_emb.emb.weight"][noisy] + grid.flatten(0, 1)
    for block in (net / "blocks").numbered():
        y = adapted(block / "ln1", x)
        x = x + (block / "attn1").attention(y, y, heads)
        x = x + (block / "attn2").attention(adapted(block / "ln1_1", x), context, heads)
        y = (block / "ln2").layer_norm(x).mT.unflatten(2, grid.shape[:2]).contiguous()
        y = (block / "mlp.conv1").conv(y)
        x = x + (block / "mlp.conv2").conv(y * torch.sigmoid(1.702 * y)).flatten(2).mT
    logits = (net / "to_logits.1").linear((net / "to_logits.0").layer_norm(x))
    return logits.log_softmax(2).clamp(-70, 0)


def log_one_hot(tokens, classes):
    return torch.where(F.one_hot(tokens, classes) == 1, 0.0, LOG_ZERO)


def posterior(log_clean, noisy, level, levels):
    """Bayes' rule in logs: (B, N, K) to (B, N, K + 1), with the mask last."""
    codes = log_clean.shape[2]
    kept = np.r_[1, np.linspace(0.99999, 9e-6, levels)][level : level + 2]
    hidden = np.r_[0, np.linspace(9e-6, 0.99999, levels)][level : level + 2]
    step = (kept[1] / kept[0], 1 - (1 - hidden[1]) / (1 - hidden[0]))
    before, total, step = (
        torch.tensor([a, (1 - a - c) / codes, c]).log().to(log_clean.dtype)
        for a, c in (*zip(kept, hidden, strict=True), step)
    )
    state, masked = log_one_hot(noisy, codes + 1), (noisy == codes)[..., None]

    def reaching(a, b, c):
        return torch.where(masked, c, torch.logaddexp(state[..., :-1] + a, b))

    weights = log_clean - reaching(*total)
    norm = weights.logsumexp(2, keepdim=True)
    real = torch.logaddexp(weights + before[0], norm + before[1]) + reaching(*step)
    return torch.cat([real, norm + before[2] + state[..., -1:]], 2).clamp(-70, 0)


def gumbel(logs):
    return (logs - (-torch.rand_like(logs).log()).log()).argmax(2)


def greedy(logs):
    return logs.argmax(2)


@torch.no_grad()
def diffusion(
    checkpoint, frames, heads, score="entropy", skip_step=9, draw=gumbel, context=2, skip=1
):
    ema, codec = Weights(checkpoint["ema"]), Weights(checkpoint["model"], "content_codec.model.")
    seen = windows(tokenize(codec, frames), context + (score != "entropy"), skip)
    table = ema["condition_emb.emb.weight"]
    given, codes = table[seen[:, :context].flatten(1)], len(table)
    levels = len(ema["transformer.blocks.0.ln1.emb.weight"])
    noisy, chain = torch.full_like(seen[:, 0], codes), []
    for told in sorted({*range(levels - 1, -1, -skip_step - 1), 0}, reverse=True):
        level = told - skip_step if told > skip_step else told
        logs = posterior(denoise(ema, noisy, given, told, heads), noisy, level, levels)
        chain.append((noisy, level, logs))
        noisy = draw(logs)
    target = noisy if score == "entropy" else seen[:, -1]
    total = logs.gather(2, target[..., None]).sum((1, 2))
    for state, level, logs in chain[:-1]:
        true = posterior(log_one_hot(target, codes), state, level, levels)
        total -= (true.exp() * (true - logs)).sum((1, 2))
    return (total if score == "entropy" else total / len(chain)).numpy()
