"""The X-CLIP reward on walker-walk: 224 px, "exact" quality, 8 frames in each 128 steps."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
import transformers

import rewardwrap as rw
from benchmarks import floors
from benchmarks.speed import Row, rates
from rewardwrap.encoders.placement import Placement
from rewardwrap.simulators import suite

MODEL, TEXT, EVERY, STEPS = "microsoft/xclip-base-patch32", "a robot walking", 128, 256
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (STEPS, 6)).astype(np.float32)
TOLERANCES = {"bf16": 1e-2, "fp32": 1e-3}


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
    ours, gaps, models = {}, {}, {}
    for precision in floors.precisions():
        spec = {"type": "similarity", "encoder": "xclip", "text": TEXT, "precision": precision}
        env = rw.make("rewardwrap/walker-walk-v0", action_scale=False, reward=spec)
        ours[precision] = functools.partial(wrapped_loop, env)
        gap = gaps[precision] = np.abs(ours[precision]() - expected).max()
        assert gap < TOLERANCES[precision], f"{precision} scores differ by {gap}"
        clip = np.zeros((1, 8, 224, 224, 3), np.uint8)
        models["model", precision] = floors.model_alone(
            rw.terms(env)[0].encoder, clip, len(expected)
        )
    walker = floors.walker_alone(ACTIONS, 224, "exact", EVERY // 8)
    runs = {"baseline": baseline, "walker": walker} | ours | models
    rate = dict(zip(runs, rates(STEPS, *runs.values()), strict=True))
    for precision, gap in gaps.items():
        floor = floors.in_turn(rate["walker"], rate["model", precision])
        yield Row(f"X-CLIP text reward, {precision}", rate[precision], rate["baseline"], gap, floor)
