"""Videos of a square that moves, an env that shows one, and the tiny models fitted to them."""

from pathlib import Path

import numpy as np
import torch
from fakes import Counter

from rewardwrap.encoders import Encoder

FIXTURES = Path(__file__).parent / "fixtures"
MODELS = {
    k: FIXTURES / f"{k}-v1" for k in ("tokenizer", "viper", "diffusion", "contrastive", "genrl")
}
TOKENIZER = {"size": 16, "channels": [4], "depth": 1, "patch": 4, "codes": 16, "code_width": 4}
STACK = {"layers": 1, "heads": 2, "width": 8}
TINY = {
    "tokenizer": {"network": TOKENIZER},
    "viper": {"network": STACK, "tokenizer": {"network": TOKENIZER}},
    "diffusion": {
        "network": {**STACK, "context_width": 4, "levels": 20},
        "tokenizer": {"network": TOKENIZER},
    },
    "contrastive": {"network": {"size": 32, "channels": 2, "embedding": 8}, "frames": 8},
    "genrl": {"network": {"channels": 2, "variables": 4, "classes": 4, "hidden": 16}, "frames": 4},
}


def square(places, side=32):
    """uint8 (T, side, side, 3). At place p, the square is in cell p of a 4 by 4 grid."""
    frames = np.zeros((len(places), 16, 3), np.uint8)
    frames[np.arange(len(places)), np.asarray(places) % 16] = (255, 160, 40)
    return frames.reshape(-1, 4, 4, 3).repeat(side // 4, 1).repeat(side // 4, 2)


def marching(steps, start=0):
    return square(start + np.arange(steps + 1))


def wandering(steps, seed):
    return square(np.random.default_rng(seed).integers(16, size=steps + 1))


EXPERTS, OTHERS = [marching(15, start) for start in range(6)], [wandering(15, s) for s in range(6)]


class March(Counter):
    """Shows `marching`."""

    def __init__(self, length=5, ending="truncated"):
        super().__init__(length, ending, side=32)

    def render(self):
        return square([self.t])[0]


class Where(Encoder):
    """Embeds a clip as the cells that its square is in, and the text "p" as cell p, shifted."""

    size, frames, reads_text = (4, 4), 2, True

    def embed(self, clips):
        return torch.tensor(clips[..., 0].mean(1).reshape(-1, 16) / 255, dtype=torch.float32)

    def embed_text(self, texts):
        return torch.eye(16)[[int(text) for text in texts]] + 0.1


def settings_for(kind, **changes):
    own = {"contrastive": {"negatives": OTHERS}, "genrl": {"encoder": Where()}}.get(kind, {})
    return {
        "steps": 3,
        "batch": 2,
        "device": "cpu",
        "precision": "fp32",
        **TINY[kind],
        **own,
        **changes,
    }


def spec_for(kind, model=None, **options):
    own = {"contrastive": {"demo": EXPERTS[:2]}, "genrl": {"encoder": Where()}}.get(kind, {})
    if kind == "genrl" and not {"text", "video", "task"} & set(options):
        own["video"] = marching(1)
    return {"type": kind, "model": model or MODELS[kind], "precision": "fp32", **own, **options}
