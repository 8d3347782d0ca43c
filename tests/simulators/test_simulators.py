import gymnasium as gym
import numpy as np
import pytest
from fakes import episode, episodes_of

import rewardwrap as rw
from rewardwrap.rewards import PerFrame

IDS = ["Pendulum-v1", "Hopper-v5", "rewardwrap/cartpole-swingup-v0", "ale_py:ALE/Breakout-v5"]


def brightness(frames):
    return frames.mean(axis=(1, 2, 3))


@pytest.mark.parametrize("id", IDS)
def test_envs_side_by_side_pay_what_each_pays_alone(id):
    options = {"action_repeat": 2, "episode_length": 3, "quality": "draft"}
    options["reward"] = PerFrame(brightness, every=2, size=32)
    envs = rw.make_vec(id, 2, autoreset_mode="same_step", **options)
    together = episodes_of(envs, 6)
    envs.close()
    for seed, expected in enumerate(together):
        with rw.make(id, **options) as env:
            nothing = np.zeros(env.action_space.shape, env.action_space.dtype)
            assert [episode(env, given, nothing)[0] for given in (seed, None)] == expected
            assert expected[0][0] == 0 < expected[0][1]


def test_ataris_batched_simulator_is_scored_on_its_observations():
    seen = []
    inner = gym.make_vec("ale_py:ALE/Breakout-v5", 2, num_threads=1)
    reward = PerFrame(lambda frames: seen.append(frames) or brightness(frames))
    envs = rw.wrap(inner, frames_from=lambda stack: stack[-1], reward=reward)
    envs.reset(seed=0)
    observations, rewards, *_ = envs.step(np.array([1, 2]))
    np.testing.assert_array_equal(seen[0][..., 0], observations[:, -1])
    assert rewards == pytest.approx(observations[:, -1].mean(axis=(1, 2)))
    envs.close()
