"""Decoding latents with a flow prior, against eager torch and `scipy.stats`, one env at a time."""

import functools
import tempfile
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
import scipy.stats
import torch

import rewardwrap as rw
from benchmarks.speed import Row, rates

WIDTH, STEPS, MARGIN = 6, 200, 0.05
SPACE = gym.spaces.Box(-1, 1, (WIDTH,), np.float32)


def usual_loop(network, latents: np.ndarray, conditions: np.ndarray) -> np.ndarray:
    actions = np.empty_like(latents)
    with torch.inference_mode():
        for index in np.ndindex(latents.shape[:2]):
            quantile = MARGIN + (1 - 2 * MARGIN) * (latents[index].astype(float) + 1) / 2
            normal = torch.from_numpy(scipy.stats.norm.ppf(quantile).astype(np.float32))
            action = network(normal[None], torch.from_numpy(conditions[index])[None])[0]
            actions[index] = action.numpy().clip(SPACE.low, SPACE.high)
    return actions


def batched_loop(decode, latents: np.ndarray, conditions: np.ndarray) -> np.ndarray:
    return np.array([decode(*step) for step in zip(latents, conditions, strict=True)])


def bare_loop(graph, inputs: torch.Tensor) -> None:
    with torch.inference_mode(), torch.jit.optimized_execution(False):
        for normal, conditions in zip(*inputs, strict=True):
            graph(normal, conditions)


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    walks = np.sin(random.normal(0, 0.1, (20, 200, WIDTH)).cumsum(axis=1))
    with tempfile.TemporaryDirectory() as folder:
        episodes = [{"actions": walk} for walk in walks]
        rw.priors.fit(episodes, folder, preset="published", steps=100, learning_rate=1e-3)
        flow = rw.priors.Flow(folder, margin=MARGIN)
    for envs in (1, 16):
        inputs = random.uniform(-1, 1, (2, STEPS, envs, WIDTH)).astype(np.float32)
        ours = functools.partial(batched_loop, flow.decoder(SPACE, envs), *inputs)
        usual = functools.partial(usual_loop, flow.network, *inputs)
        gap = np.abs(ours() - usual()).max()
        assert gap < 1e-4, f"actions differ by {gap}"
        name = "one env" if envs == 1 else f"{envs} envs"
        bare = functools.partial(bare_loop, flow.network.traced(envs), torch.from_numpy(inputs))
        *speeds, floor = rates(STEPS * envs, ours, usual, bare)
        yield Row(f"Flow decoding, {name}", *speeds, gap, floor)
