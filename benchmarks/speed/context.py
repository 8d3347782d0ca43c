"""Pixels, a change of colours and a reward that sees it, against a render for each of the three.

The baseline stacks the three as separate wrappers do: the pixel wrapper renders, the context
wrapper sets the colours and renders again, and the reward renders for itself.
"""

import functools
from collections.abc import Iterator

import numpy as np

import rewardwrap as rw
from benchmarks.speed import Row, rates
from benchmarks.speed.pixels import bare
from rewardwrap.simulators import suite

SIDE, STEPS = 84, 60
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (STEPS, 6)).astype(np.float32)


def brightness(frames: np.ndarray) -> np.ndarray:
    return frames.mean(axis=(1, 2, 3))


def usual_loop(env, colors: np.ndarray) -> list[tuple[np.ndarray, float]]:
    env.task.random.seed(0)
    env.reset()
    steps = []
    for action in ACTIONS:
        observation = env.step(action).observation
        observation["pixels"] = env.physics.render(SIDE, SIDE, 0)
        env.physics.model.mat_rgba[:, :3] = colors
        observation["pixels"] = env.physics.render(SIDE, SIDE, 0)
        reward = brightness(env.physics.render(SIDE, SIDE, 0)[None])[0]
        steps.append((observation["pixels"].transpose(2, 0, 1), reward))
    return steps


def wrapped_loop(env) -> list[tuple[np.ndarray, float]]:
    env.reset(seed=0)
    return [env.step(action)[:2] for action in ACTIONS]


def rows() -> Iterator[Row]:
    reward = rw.rewards.PerFrame(brightness, size=SIDE, sees_context=True)
    options = {"pixels": SIDE, "context": "colors", "reward": reward, "action_scale": False}
    env, twin = rw.make("rewardwrap/walker-walk-v0", **options), suite.load("walker", "walk")
    ours = functools.partial(wrapped_loop, env)
    found, materials = ours(), twin.physics.model.mat_rgba[:, :3]
    (change,) = env.get_wrapper_attr("look").changes
    usual = functools.partial(usual_loop, twin, materials + change.tints.value[: len(materials)])
    gap = max(
        max(np.abs(frame.astype(int) - expected).max(), abs(paid - due))
        for (frame, paid), (expected, due) in zip(found, usual(), strict=True)
    )
    assert gap < 1e-4, f"frames or rewards differ by {gap}"
    alone = bare(suite.load("walker", "walk"), "exact", ACTIONS, repeat=1, look=brightness)
    *speeds, floor = rates(STEPS, ours, usual, alone)
    yield Row('Pixels, context and a frame reward, "exact"', *speeds, gap, floor)
