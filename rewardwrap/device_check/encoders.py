"""Checks the encoders, at their real sizes and with random weights, so nothing is downloaded."""

import functools
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rewardwrap import arrays
from rewardwrap.device_check.results import Result, largest_error, relative_error, seconds
from rewardwrap.encoders.base import IMAGENET_MEAN, IMAGENET_STD
from rewardwrap.engine.reward import Batch
from rewardwrap.extras import require
from rewardwrap.rewards.similarity import Similarity

ENCODERS = ("DINOv2 patches", "DINOv2 class", "X-CLIP text")

_CHECKED_CLIPS, _TIMED_BATCHES = 6, 2
_FP32_LIMITS = 0.02, 1e-3  # For embeddings and for scores. CUDA's fp32 convolutions use TF32.
_HALF_LIMITS = 0.25, 0.1


def check_encoder(name: str, device: torch.device, batch_size: int, small: bool) -> Result:
    """Compares embeddings and scores with the CPU's fp32, in fp32 and in the default precision."""
    with tempfile.TemporaryDirectory() as folder:
        make = functools.partial(Similarity, **_arguments(name, Path(folder), small))
        expected, errors = _outputs(make(device="cpu", precision="fp32")), {}
        for precision in ("fp32", "auto"):
            # With several small batches, copies to the device overlap passes of the model.
            reward: Any = make(device=str(device), precision=precision, batch_size=2)
            dtype = reward.encoder.runtime.placement.resolve()[1]
            label = "fp32" if dtype == torch.float32 else "bf16"
            limits = _FP32_LIMITS if dtype == torch.float32 else _HALF_LIMITS
            embeddings, scores = _outputs(reward)
            errors[f"{label} embeddings"] = relative_error(embeddings, expected[0]), limits[0]
            errors[f"{label} scores"] = largest_error(scores, expected[1]), limits[1]
        batched = make(device=str(device), batch_size=batch_size)
        return Result(errors, _speed(batched, make(device=str(device), precision="fp32"), device))


def _arguments(name: str, folder: Path, small: bool) -> dict[str, Any]:
    """Saves a model with random weights in `folder`, and returns the arguments of its reward."""
    transformers = require("transformers", "models")
    transformers.logging.disable_progress_bar()
    tower = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1} if small else {}
    if name == "X-CLIP text":
        config = transformers.XCLIPConfig(text_config=tower, vision_config=tower)
        config.prompt_layers = 1 if small else config.prompt_layers
        words = {"a</w>": 0, "<|startoftext|>": 1, "<|endoftext|>": 2}
        transformers.CLIPTokenizer(words, merges=[]).save_pretrained(folder)
        arguments: dict[str, Any] = {"encoder": folder, "text": "a"}
    else:
        sizes = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518}
        config = transformers.Dinov2Config(**sizes | tower)
        options = {"tokens": "patches"} if name == "DINOv2 patches" else {"resize": True}
        goal = _blocks(1, 1, 112, seed=1)[0, 0]
        arguments = {"encoder": {"model": folder, **options}, "image": goal, "size": 112}
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    settings = {"size": 224, "image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return arguments


def _blocks(count: int, frames: int, side: int, seed: int = 0) -> np.ndarray:
    """Clips of coloured blocks, which even random weights tell apart."""
    blocks = np.random.default_rng(seed).integers(256, size=(count, 1, 4, 4, 3), dtype=np.uint8)
    return blocks.repeat(frames, 1).repeat(side // 4, 2).repeat(side // 4, 3)


def _clips_for(reward: Any, count: int) -> np.ndarray:
    return _blocks(count, reward.encoder.frames, reward.view.size[0])


def _scores(reward: Similarity, clips: np.ndarray) -> np.ndarray:
    rows, running = np.arange(len(clips)), np.zeros(len(clips), bool)
    batch = Batch(rows, np.ones_like(rows), running, running, steps=np.ones_like(rows))
    return arrays.to_numpy(reward.score_clips(clips, batch))


def _outputs(reward: Similarity) -> tuple[np.ndarray, np.ndarray]:
    clips = _clips_for(reward, _CHECKED_CLIPS)
    return arrays.to_numpy(reward.encoder.embed(clips)), _scores(reward, clips)


def _speed(batched: Any, looped: Similarity, device: torch.device) -> str:
    """Times the path from uint8 frames in host memory to scores in host memory.

    One baseline makes an fp32 call for each clip. The other is the model alone, on pixels that are
    already normalised and on the device.
    """
    encoder, size = batched.encoder, batched.encoder.runtime.batch_size
    clips = _clips_for(batched, _TIMED_BATCHES * size)
    pixels = encoder.pixels(torch.as_tensor(clips[:size], device=device))
    pixels = pixels if encoder.frames > 1 else pixels[:, 0]
    ours = seconds(lambda: _scores(batched, clips), device)
    loop = seconds(lambda: [_scores(looped, clip[None]) for clip in clips], device)
    with torch.no_grad():
        bare = seconds(lambda: [encoder.forward(pixels) for _ in range(_TIMED_BATCHES)], device)
    return (
        f"{len(clips) / ours:,.0f} {'clips' if encoder.frames > 1 else 'frames'} a second, "
        f"{loop / ours:.1f}x one fp32 call for each, {bare / ours:.0%} of the bare model's speed"
    )
