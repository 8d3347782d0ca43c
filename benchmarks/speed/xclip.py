"""The X-CLIP reward on walker-walk: 224 px, "exact" quality, 8 frames in each 128 steps."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
import transformers

import rewardwrap as rw
from benchmarks.speed import Row, rates
from rewardwrap.encoders.placement import Placement
from rewardwrap.simulators import suite

MODEL, TEXT, EVERY, STEPS = "microsoft/xclip-base-patch32", "a robot walking", 128, 384
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (STEPS, 6)).astype(np.float32)


def usual_loop(env, model, processor) -> list[float]:
    """Renders every step, and gives each clip to transformers' own processor and model, in fp32."""
    env.task.random.seed(0)
    env.reset()
    frames, scores = [], []
    for action in ACTIONS:
        env.step(action)
        frames.append(env.physics.render(224, 224, 0))
        if len(frames) == EVERY:
            pixels = processor.image_processor([frames[15::16]], return_tensors="pt")
            tokens = processor.tokenizer([TEXT], return_tensors="pt")
            with torch.inference_mode():
                logits = model(
                    **pixels.to(model.device), **tokens.to(model.device)
                ).logits_per_video
                scores.append((logits / model.logit_scale.exp()).item())
            frames = []
    return scores


def wrapped_loop(env) -> list[float]:
    env.reset(seed=0)
    return [env.step(action)[1] for action in ACTIONS][EVERY - 1 :: EVERY]


def rows() -> Iterator[Row]:
    model = transformers.AutoModel.from_pretrained(MODEL).to(Placement().resolve()[0])
    processor = transformers.AutoProcessor.from_pretrained(MODEL)
    baseline = functools.partial(usual_loop, suite.load("walker", "walk"), model, processor)
    expected = np.array(baseline())
    runs, gaps = [], []
    for precision, tolerance in {"auto": 1e-2, "fp32": 1e-3}.items():
        spec = {"type": "similarity", "encoder": "xclip", "text": TEXT, "precision": precision}
        env = rw.make("rewardwrap/walker-walk-v0", action_scale=False, reward=spec)
        runs.append(functools.partial(wrapped_loop, env))
        gaps.append(np.abs(runs[-1]() - expected).max())
        assert gaps[-1] < tolerance, f"{precision} scores differ by {gaps[-1]}"
    usual, *ours = rates(STEPS, baseline, *runs)
    for name, rate, gap in zip(
        (f"default ({Placement().resolve()[1]})", "fp32"), ours, gaps, strict=True
    ):
        yield Row(f"X-CLIP text reward, {name.replace('torch.', '')}", rate, usual, gap)
