"""A goal image under DINOv2-small's patches, on every step of 8 walkers at 112 px.

Both sides step their envs in this process. The baselines render at stock quality, normalise in
torch and call transformers' model in fp32: for each env and step, or in batches after the rollout,
as VLM-RM does.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np
import torch
import transformers

import rewardwrap as rw
from benchmarks import floors
from benchmarks.speed import Row, rates
from rewardwrap.encoders.base import IMAGENET_MEAN, IMAGENET_STD
from rewardwrap.encoders.placement import Placement
from rewardwrap.simulators import suite

MODEL, SIDE, ENVS, STEPS, BATCH = "facebook/dinov2-small", 112, 8, 8, 16
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (STEPS, ENVS, 6)).astype(np.float32)
TOLERANCES = {"fast": 5e-2, "exact": 1e-4, "bf16": 2e-2, "fp32": 0}
"""What each setting may add to the gap."""


def usual_scorer(goal: np.ndarray) -> Callable[[list[np.ndarray]], list[float]]:
    device = Placement().resolve()[0]
    model = transformers.AutoModel.from_pretrained(MODEL).to(device)
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=device)[..., None, None]

    @torch.inference_mode()
    def embed(frames: list[np.ndarray]) -> torch.Tensor:
        pixels = torch.from_numpy(np.array(frames)).to(device).permute(0, 3, 1, 2) / 255
        return model((pixels - mean) / std).last_hidden_state[:, 1:].flatten(1)

    target = embed([goal])
    return lambda frames: torch.cosine_similarity(embed(frames), target).tolist()


def rollout(envs) -> Iterator[np.ndarray]:
    for seed, env in enumerate(envs):
        env.task.random.seed(seed)
        env.reset()
    for actions in ACTIONS:
        for env, action in zip(envs, actions, strict=True):
            env.step(action)
            yield env.physics.render(SIDE, SIDE, 0)


def each_step(envs, score) -> np.ndarray:
    return np.concatenate([score([frame]) for frame in rollout(envs)])


def after_the_rollout(envs, score) -> np.ndarray:
    frames = list(rollout(envs))
    return np.concatenate([score(frames[i : i + BATCH]) for i in range(0, len(frames), BATCH)])


def wrapped_loop(envs) -> np.ndarray:
    envs.reset(seed=0)
    return np.concatenate([envs.step(actions)[1] for actions in ACTIONS])


def rows() -> Iterator[Row]:
    envs = [suite.load("walker", "walk") for _ in range(ENVS)]
    goal = envs[0].physics.render(SIDE, SIDE, 0)
    score = usual_scorer(goal)
    baselines = {
        "a call for each env and step": functools.partial(each_step, envs, score),
        "batches after the rollout": functools.partial(after_the_rollout, envs, score),
    }
    expected = np.array([run() for run in baselines.values()])
    spec = {"type": "similarity", "image": goal, "size": SIDE}
    ours, gaps, parts = {}, {}, {}
    for quality in ("fast", "exact"):
        actions = ACTIONS.transpose(1, 0, 2)
        alone = [floors.walker_alone(own, SIDE, quality, 1) for own in actions]
        parts[quality] = lambda alone=alone: [run() for run in alone]
        for precision in floors.precisions():
            options = {"quality": quality, "reward": spec | {"precision": precision}}
            made = rw.make_vec("rewardwrap/walker-walk-v0", ENVS, action_scale=False, **options)
            run = ours[quality, precision] = functools.partial(wrapped_loop, made)
            gap = gaps[quality, precision] = np.abs(run() - expected).max()
            assert gap < TOLERANCES[quality] + TOLERANCES[precision], (
                f"{quality}, {precision}: {gap}"
            )
            batch = np.tile(goal, (ENVS, 1, 1, 1, 1))
            parts[precision] = floors.model_alone(rw.terms(made)[0].encoder, batch, STEPS)
    runs = baselines | ours | parts
    rate = dict(zip(runs, rates(STEPS * ENVS, *runs.values()), strict=True))
    for (quality, precision), gap in gaps.items():
        floor = floors.in_turn(rate[quality], rate[precision])
        for baseline in baselines:
            work = f'DINOv2, {precision}, "{quality}", against {baseline}'
            yield Row(work, rate[quality, precision], rate[baseline], gap, floor)
