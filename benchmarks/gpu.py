"""`python -m benchmarks.gpu`: checks a GPU's results against the CPU's, and then times it.

The models have their real sizes and random weights, so nothing is downloaded. A timed call takes
uint8 frames in host memory, a frame or a clip for each env, to scores in host memory. No simulator
runs. The loop makes one fp32 call for each env. The bare model's pixels are already on the device.
"""

import functools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import tyro

from benchmarks import floors
from benchmarks.speed import rates
from rewardwrap.arrays import floats
from rewardwrap.encoders.base import IMAGENET_MEAN, IMAGENET_STD
from rewardwrap.engine.reward import Batch
from rewardwrap.rewards.similarity import Similarity

CHECKED, CALLS = 6, 5
EXACT, ROUGH = np.array([0.02, 1e-3]), np.array([0.25, 0.1])
"""The most that `errors` may find in fp32, where CUDA convolves in TF32, and in 16 bits."""


def pictures(count: int, frames: int, side: int, seed: int = 0) -> np.ndarray:
    """Clips of coloured blocks, which even random weights tell apart."""
    blocks = np.random.default_rng(seed).integers(256, size=(count, 1, 4, 4, 3), dtype=np.uint8)
    return blocks.repeat(frames, 1).repeat(side // 4, 2).repeat(side // 4, 3)


def saved(folder: Path, config: Any) -> Path:
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    settings = {"size": 224, "image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def cases(folder: Path, small: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's name, and the arguments of its reward."""
    tower = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1} if small else {}
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518} | tower
    dino = {"model": saved(folder / "dinov2", transformers.Dinov2Config(**sizes))}
    goal = {"image": pictures(1, 1, 112, seed=1)[0, 0], "size": 112}
    yield "DINOv2 patches, 112 px", {"encoder": dino | {"tokens": "patches"}, **goal}
    yield "DINOv2 class, 112 px resized to 224", {"encoder": dino | {"resize": True}, **goal}
    config = transformers.XCLIPConfig(text_config=tower, vision_config=tower)
    config.prompt_layers = 1 if small else config.prompt_layers
    xclip = saved(folder / "xclip", config)
    words = {"a</w>": 0, "<|startoftext|>": 1, "<|endoftext|>": 2}
    transformers.CLIPTokenizer(words, merges=[]).save_pretrained(xclip)
    yield "X-CLIP text, 8 frames, 224 px", {"encoder": xclip, "text": "a"}


def clips_for(reward: Similarity, count: int) -> np.ndarray:
    return pictures(count, reward.encoder.frames, reward.view.size[0])


def scores(reward: Similarity, clips: np.ndarray) -> np.ndarray:
    rows, running = np.arange(len(clips)), np.zeros(len(clips), bool)
    batch = Batch(rows, np.ones_like(rows), running, running, steps=np.ones_like(rows))
    return floats(np.zeros(0), reward.score_clips(clips, batch))


def results(reward: Similarity) -> tuple[np.ndarray, np.ndarray]:
    clips = clips_for(reward, CHECKED)
    return reward.encoder.embed(clips).cpu().numpy(), scores(reward, clips)


def errors(found: tuple[np.ndarray, ...], expected: tuple[np.ndarray, ...]) -> np.ndarray:
    """That of the embeddings, as a part of their spread, and the largest of the scores."""
    spread = np.linalg.norm(expected[0] - expected[0].mean(0))
    gaps = np.linalg.norm(found[0] - expected[0]) / spread, np.abs(found[1] - expected[1]).max()
    return np.array(gaps)


def timed(ours: Similarity, usual: Similarity, envs: int) -> list[float]:
    """Frames or clips a second: ours, the loop's and the bare model's."""
    clips, batch = clips_for(ours, envs), ours.encoder.runtime.batch_size
    runs = (
        lambda: [scores(ours, clips) for _ in range(CALLS)],
        lambda: [scores(usual, clip[None]) for _ in range(CALLS) for clip in clips],
        floors.model_alone(ours.encoder, clips[:batch], CALLS * envs // batch),
    )
    return rates(CALLS * envs, *runs)


def main(
    device: str = "cuda",
    precision: str = "auto",
    envs: int = 64,
    batch_size: int = 32,
    small: bool = False,
) -> None:
    """Checks a device against the CPU, and times it.

    Args:
        envs: How many frames or clips a call scores. It must be a multiple of the batch size.
        small: Shrink the models, to try this command on a CPU.
    """
    if min(envs, batch_size) < 1 or envs % batch_size:
        raise SystemExit(f"--envs must be a multiple of --batch-size, got {envs} and {batch_size}.")
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU. To try this without one, pass --device cpu --small.")
    transformers.logging.disable_progress_bar()
    print(
        "| Work | Precision | Error of embeddings | Of scores | A second "
        f"| Against the loop (target 5x) | Of the bare model (target 80%) |\n|{'---|' * 7}"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in cases(Path(folder), small):
            expected = results(Similarity(**arguments, device="cpu", precision="fp32"))
            make = functools.partial(Similarity, **arguments, device=device)
            for checked in ("fp32", precision):
                reward = make(precision=checked, batch_size=2)  # So that copies overlap passes.
                dtype = reward.encoder.runtime.placement.resolve()[1]
                found = errors(results(reward), expected)
                if not (found <= (EXACT if dtype == torch.float32 else ROUGH)).all():
                    raise SystemExit(f"{name} in {dtype} differs from the CPU's by {found}.")
            reward = make(precision=precision, batch_size=batch_size)
            ours, loop, bare = timed(reward, make(precision="fp32"), envs)
            speed = f"{ours:,.0f} | {ours / loop:.1f}x | {ours / bare:.0%}"
            print(f"| {name} | {dtype} | {found[0]:.1g} | {found[1]:.1g} | {speed} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
