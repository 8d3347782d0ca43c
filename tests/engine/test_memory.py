import collections
import gc
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter

import rewardwrap as rw
from rewardwrap.engine import inputs
from rewardwrap.rewards import PerClip, PerFrame

slow = pytest.mark.slow


def forgetful(length, side=8):
    env = Counter(length, side=side)
    env.rendered = env.actions = collections.deque(maxlen=0)
    return env


def terms(every):
    return [
        PerFrame(lambda frames: frames[:, 0, 0, 0], every),
        PerClip(lambda clips: clips[:, -1, 0, 0, 0], every),
    ]


def run(envs, steps):
    actions = np.zeros((envs.num_envs, 1))
    return sum(envs.step(actions)[1].sum() for _ in range(steps // envs.num_envs))


@pytest.mark.parametrize("steps", [10_000, pytest.param(1_000_000, marks=slow)])
@pytest.mark.parametrize("length", [50, 10**9])
def test_memory_is_flat(steps, length):
    options = {"reward": terms(10), "lag": 1, "autoreset_mode": "same_step"}
    envs = rw.make_vec(lambda: forgetful(length), 4, **options)
    envs.reset()
    blocks = []
    for count in (12_000, steps, steps):  # NumPy's own caches fill during the first.
        assert run(envs, count) > count
        for reward in rw.terms(envs):
            reward.schedule.wait()
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    envs.close()
    growth = min(np.diff(blocks))  # A leak shows in both runs, and another thread's work may not.
    print(f"{growth} more blocks after {steps} steps")
    assert growth < 100  # Keeping anything for each episode would add 200 or more.


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("side", [30, pytest.param(480, marks=slow)])
def test_64_envs_with_long_windows_stay_under_2_gb_at_480_px(side, one_by_one, monkeypatch):
    scale = (side / 480) ** 2
    monkeypatch.setattr(inputs, "FRAME_BUDGET", inputs.FRAME_BUDGET * scale)
    reward = terms(256)
    if one_by_one:
        envs = gym.vector.SyncVectorEnv([lambda: rw.wrap(forgetful(256, side), reward=reward)] * 64)
    else:
        envs = rw.make_vec(lambda: forgetful(256, side), 64, reward=reward)
    envs.reset()
    tracemalloc.start()
    total = run(envs, 64 * 256)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{peak / 1e9:.3f} GB at {side} px")
    assert total == 64 * sum(range(256))  # A pixel of frame 256 is 0.
    assert peak < 1.5e9 * scale + 5e6  # The second term is for what does not shrink with frames.
