"""`python -m benchmarks.precision [WORD]`: whether scores in bf16 rank as those in fp32 do.

The frames are from the episodes of `benchmarks.pretrained`, two frames or clips from each. It fails
if an encoder whose default is bf16 has a rank correlation under 0.99.
"""

import contextlib
import sys

import numpy as np
import scipy.stats
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.pretrained import TASKS, Task, episodes
from rewardwrap import encoders
from rewardwrap.encoders.placement import Placement, has_native_bf16
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import read_video, spread
from rewardwrap.rewards.scores import compare, projected

EVERY, LEAST = 24, 0.99
MODELS = {
    f"DINOv2 {tokens}, {side} px": ({"model": "dinov2", "tokens": tokens}, size)
    for tokens in ("class", "patches")
    for side, size in ((84, (84, 84)), (112, (112, 112)), (224, None))
} | {"SigLIP": ("siglip", None), "X-CLIP": ("xclip", None)}


class Widened(TorchDispatchMode):
    """Multiplies bf16 as hardware does, in fp32 and rounded once. Torch's fallback is slow."""

    PRODUCTS = (torch.ops.aten.addmm, torch.ops.aten.mm, torch.ops.aten.convolution)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket not in self.PRODUCTS:
            return function(*args, **kwargs or {})
        wide = (arg.float() if torch.is_tensor(arg) else arg for arg in args)
        return function(*wide, **kwargs or {}).to(args[0].dtype)


def scores(encoder, size, task: Task, windows: np.ndarray) -> dict[str, np.ndarray]:
    """For each form of goal, the score of each window's last frame or of its clip."""
    view = encoder.view(View(size))
    chosen = windows[:, np.arange(1, encoder.frames + 1) * EVERY // encoder.frames - 1]
    clips = np.array([[resize(frame, view.size, view.crop) for frame in clip] for clip in chosen])
    demo = read_video(task.demo, view)
    goal = encoder.embed(
        demo[None, spread(len(demo), encoder.frames) if clips.shape[1] > 1 else [-1]]
    )
    found = {}
    if encoder.reads_text:
        seen, texts = encoder.embed_with_text(clips, encoder.embed_text([task.text, task.baseline]))
        found["text"] = compare("cosine", seen[:, None], texts)[:, 0, 0]
        found["text with baseline"] = projected(seen, texts[:, :1], texts[:, 1:], 0.5)
    else:
        seen = encoder.embed(clips)
    found["video" if encoder.frames > 1 else "image"] = compare("cosine", seen, goal)[:, 0]
    return {form: values.cpu().numpy() for form, values in found.items()}


def correlations(model, size, task: Task, windows: np.ndarray) -> dict[str, float]:
    exact = scores(encoders.load(model, precision="fp32"), size, task, windows)
    with contextlib.nullcontext() if has_native_bf16(Placement().resolve()[0]) else Widened():
        rough = scores(encoders.load(model, precision="bf16"), size, task, windows)
    return {form: scipy.stats.spearmanr(exact[form], rough[form]).statistic for form in exact}


def main(word: str = "") -> None:
    frames = {task: np.array([episode.frames[1:] for episode in episodes(task)]) for task in TASKS}
    windows = {task: own.reshape(-1, EVERY, *own.shape[2:]) for task, own in frames.items()}
    print(f"| Encoder | Goal | {' | '.join(task.name for task in TASKS)} |\n|{'---|' * 4}")
    short = []
    for name, (model, size) in MODELS.items():
        if word not in name:
            continue
        results = [correlations(model, size, task, windows[task]) for task in TASKS]
        for form in results[0]:
            values = [result[form] for result in results]
            print(f"| {name} | {form} | {' | '.join(f'{v:.4f}' for v in values)} |", flush=True)
            if min(values) < LEAST and encoders.load(model).runtime.placement.precision == "auto":
                short.append(f"{name}, {form}")
    sys.exit(f"Under {LEAST}: {'; '.join(short)}" if short else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
