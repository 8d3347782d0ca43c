"""`python -m benchmarks.runtimes [MODEL [RUNTIME ...]]` tries other runtimes for a frozen encoder.

Each runtime scores the same walker frames by their similarity to a goal frame, on one CPU thread.
Its scores are ranked against those of fp32, and then it is timed. The "onnx" runtimes need
`pip install onnxruntime onnx onnxscript`, and the "compile" ones a C++ compiler.
"""

import functools
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import torch
import transformers
from scipy.stats import spearmanr
from torch import Tensor, nn

import rewardwrap as rw
from rewardwrap import encoders
from rewardwrap.encoders.onednn import use_onednn

BATCH, FRAMES, ROUNDS = 8, 64, 5
MODELS = {"dinov2": ({"model": "dinov2", "tokens": "patches"}, 112), "siglip": ("siglip", 224)}
Embed = Callable[[Tensor], Tensor]


class Tower(nn.Module):
    """The part of a stock transformers model that embeds images."""

    def __init__(self, source: str) -> None:
        super().__init__()
        model = transformers.AutoModel.from_pretrained(source)
        self.is_pooled = hasattr(model, "vision_model")
        self.model = model.vision_model if self.is_pooled else model

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(pixel_values=pixels.to(self.model.dtype))
        embedded = output.pooler_output if self.is_pooled else output.last_hidden_state[:, 1:]
        return embedded.flatten(1).float()


def int8(tower: Tower, example: Tensor) -> Embed:
    layers = {nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    return torch.ao.quantization.quantize_dynamic(tower, layers)


def onnx(tower: Tower, example: Tensor, is_int8: bool = False) -> Embed:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.onnx"
        torch.onnx.export(tower, (example,), path, input_names=["x"], verbose=False)
        if is_int8:
            source, path = path, f"{folder}/int8.onnx"
            quantize_dynamic(source, path, ["MatMul"], per_channel=True)
        runtime = onnxruntime.InferenceSession(path, options)
    return lambda pixels: torch.from_numpy(runtime.run(None, {"x": pixels.numpy()})[0])


RUNTIMES: dict[str, Callable[[Tower, Tensor], Embed]] = {
    "fp32": lambda tower, _: tower,
    "onednn-fp32": lambda tower, _: use_onednn(tower),
    "bf16": lambda tower, _: tower.bfloat16(),
    "compile-fp32": lambda tower, _: torch.compile(tower, options={"freezing": True}),
    "compile-bf16": lambda tower, _: torch.compile(tower.bfloat16(), options={"freezing": True}),
    "int8": int8,
    "onnx-fp32": onnx,
    "onnx-int8": functools.partial(onnx, is_int8=True),
}


def walker_frames(side: int) -> np.ndarray:
    """A walker that starts in random poses, and falls under random actions."""
    options = {"pixels": side, "quality": "fast", "action_repeat": 4, "episode_length": 16}
    with rw.make("rewardwrap/walker-walk-v0", seed=0, **options) as env:
        env.action_space.seed(0)
        frames = []
        for step in range(FRAMES):
            if step % 16 == 0:
                env.reset()
            frames.append(env.step(env.action_space.sample())[0])
    return np.stack(frames).transpose(0, 2, 3, 1)


@torch.no_grad()
def main(model: str = "dinov2", *names: str) -> None:
    torch.set_num_threads(1)
    spec, side = MODELS[model]
    encoder = encoders.of_images(spec, device="cpu", precision="fp32")
    batches = encoder.pixels(torch.from_numpy(walker_frames(side))[:, None])[:, 0].split(BATCH)
    runs, set_up, scores = {}, {}, {}
    for name in dict.fromkeys(["fp32", *(names or RUNTIMES)]):
        start = time.perf_counter()
        runs[name] = RUNTIMES[name](Tower(encoder.source).eval(), batches[0])
        first = runs[name](batches[0])
        set_up[name] = time.perf_counter() - start
        embedded = torch.cat([first, *map(runs[name], batches[1:])])
        scores[name] = torch.cosine_similarity(embedded[1:], embedded[:1]).numpy()
    seconds = dict.fromkeys(runs, np.inf)
    for _ in range(ROUNDS):
        for name, run in runs.items():
            start = time.process_time()
            run(batches[0])
            seconds[name] = min(seconds[name], (time.process_time() - start) / BATCH)
    print("| Runtime | CPU ms a frame | Against fp32 | Rank correlation | Set-up, s |")
    print("|---|---|---|---|---|")
    for name, own in seconds.items():
        speed = f"{own * 1e3:.1f} | {seconds['fp32'] / own:.2f}x"
        rank = spearmanr(scores[name], scores["fp32"]).statistic
        print(f"| {name} | {speed} | {rank:.3f} | {set_up[name]:.0f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
