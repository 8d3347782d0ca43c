"""DrQ-v2's protocol on walker-walk, against the same thing made of dm_control's own wrappers."""

import functools
from collections.abc import Iterator

import numpy as np

from benchmarks.speed import Row, rates
from rewardwrap.integrations import drq
from rewardwrap.simulators import suite

REPEAT, STACK, STEPS = 2, 3, 150
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (STEPS, 6)).astype(np.float32)


class _Repeated:
    """dm_control has no repeat. Like DrQ-v2's, this one takes float32 actions."""

    def __init__(self, env) -> None:
        self._env = env

    def __getattr__(self, name):
        return getattr(self._env, name)

    def action_spec(self):
        return self._env.action_spec().replace(dtype=np.float32)

    def step(self, action):
        steps = [self._env.step(action.astype(float)) for _ in range(REPEAT)]
        return steps[-1]._replace(reward=sum(step.reward for step in steps))


def usual_episode(env, actions, camera: int = 0) -> tuple[list[np.ndarray], list[float]]:
    """The stacked observations and the rewards, from the reset on."""
    from dm_control.suite.wrappers import action_scale, pixels  # After a back end is chosen.

    env = action_scale.Wrapper(_Repeated(env), minimum=-1.0, maximum=1.0)
    env = pixels.Wrapper(env, render_kwargs={"height": 84, "width": 84, "camera_id": camera})
    steps = [env.reset(), *map(env.step, actions)]
    frames = [step.observation["pixels"].transpose(2, 0, 1) for step in steps]
    frames = frames[:1] * (STACK - 1) + frames
    stacks = [np.concatenate(frames[t : t + STACK]) for t in range(len(steps))]
    return stacks, [step.reward or 0.0 for step in steps]


def wrapped_episode(env) -> list[np.ndarray]:
    return [step.observation for step in (env.reset(), *map(env.step, ACTIONS))]


def rows() -> Iterator[Row]:
    baseline = functools.partial(usual_episode, suite.load("walker", "walk", random=0), ACTIONS)
    expected = np.array(baseline()[0], np.int16)
    tolerances = {"exact": 0, "fast": 0.5}
    runs, gaps = [], []
    for quality, tolerance in tolerances.items():
        env = drq.make("walker_walk", STACK, REPEAT, 0, quality=quality)
        runs.append(functools.partial(wrapped_episode, env))
        errors = np.abs(runs[-1]() - expected).mean(axis=(1, 2, 3))  # Of 255, for each step.
        assert errors.mean() <= tolerance, f"{quality} frames differ by {errors.mean()} on average"
        gaps.append(errors.max())
    usual, *ours = rates(STEPS, baseline, *runs)
    for quality, rate, gap in zip(tolerances, ours, gaps, strict=True):
        yield Row(f'DrQ-v2 pixels, "{quality}"', rate, usual, gap)
