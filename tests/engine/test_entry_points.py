"""Each built-in reward pays the same however the env is wrapped."""

import numpy as np
import pytest
from dials import Dial, Level, video
from fakes import (
    Counter,
    DmCounter,
    Remote,
    counted,
    counters,
    episode,
    episodes_of,
    vec_episodes_of,
)
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import DummyVecEnv
from tensor_envs import TensorCounters

import rewardwrap as rw
from rewardwrap.integrations import drq
from rewardwrap.integrations.sb3 import RewardCallback
from rewardwrap.rewards.tracking import SETTINGS

LENGTHS, DEMOS = [[5, 3], [3, 5]], [video(0, 2, 3, 5), video(1, 1, 4)]


def trained():
    options = {"encoder": Dial(), "warmup": 2, "training": {"batch": 2, "hidden": 8, "z_dim": 4}}
    reward = rw.rewards.ForwardBackward(DEMOS, every=2, **options)
    episode(rw.wrap(Counter(5), reward=reward))
    return reward


def similarity(encoder, **options):
    return lambda: {"type": "similarity", "encoder": encoder, "every": 2, **options}


def tracking(align):
    return lambda: {"type": "tracking", "demo": DEMOS, "encoder": Dial(), "align": align}


REWARDS = {
    "text": similarity(Dial(), text=["1", "2"], baseline="7"),
    "change": similarity(
        Dial(), image=video(4)[0], pay="change", standardise={"mean": 1, "std": 2}
    ),
    "episode": similarity(Level(3), video=DEMOS, window="episode", score="neg_mse"),
    "end": similarity(Level(2), video=DEMOS, pay="end"),
    "forward_backward": trained,
    **{align: tracking(align) for align in SETTINGS},
}


def in_vectors(reward):
    for mode in AutoresetMode:
        envs = SyncVectorEnv(counters(LENGTHS), autoreset_mode=mode)
        yield episodes_of(rw.wrap(envs, reward=reward), 9)
        envs = TensorCounters(LENGTHS, mode=mode)
        yield episodes_of(rw.wrap(envs, frames_from="image", reward=reward), 9)
    yield vec_episodes_of(rw.wrap(DummyVecEnv(counters(LENGTHS)), reward=reward), 9)


@pytest.mark.parametrize("name", REWARDS)
def test_every_entry_point_agrees_with_offline_scoring(name):
    reward, zero = REWARDS[name](), np.zeros(1)
    offline = {n: rw.score(reward, counted(n), actions=[zero] * n) for n in (3, 5)}
    assert offline[5].any()
    expected = {n: pytest.approx(values, abs=1e-5) for n, values in offline.items()}
    env = rw.wrap(Counter([5, 3]), reward=reward)
    assert [episode(env, action=zero)[0] for _ in range(2)] == [expected[5], expected[3]]
    for paid in in_vectors(reward):
        assert paid == [[expected[n] for n in lengths] for lengths in LENGTHS]
    options = {"reward": reward, "frames_from": "image"}
    plain = {"pixels": 8, "action_scale": False, **options}
    for env in (rw.wrap(DmCounter(5), **options), drq.wrap(DmCounter(5), 1, 1, **plain)):
        for _ in range(2):
            env.reset()
            assert [float(env.step(zero).reward) for _ in range(5)] == expected[5]


def test_a_replay_buffer_gets_transport_costs_on_their_own_steps():
    reward = REWARDS["temporal_ot"]()
    env = rw.wrap(DummyVecEnv(counters([5])), reward=reward)
    agent = SAC("MlpPolicy", env, buffer_size=20, policy_kwargs={"net_arch": [4]}, device="cpu")
    agent.learn(10, RewardCallback())
    expected = rw.score(reward, counted(5), per_step=True).tolist()
    assert agent.replay_buffer.rewards[:10, 0] == pytest.approx(expected * 2, abs=1e-5)


def test_success_ends_each_row_by_itself():
    for mode in AutoresetMode:
        envs = SyncVectorEnv(counters([9, 2]), autoreset_mode=mode)
        spec = {"type": "success", "key": "t", "threshold": 3, "terminate": True}
        long, short = episodes_of(rw.wrap(envs, reward=spec), 8)
        assert (long[:2], short[:2]) == ([[0, 0, 1]] * 2, [[0, 0]] * 2)
    venv = rw.wrap(DummyVecEnv(counters([9, 2])), reward=spec)
    assert vec_episodes_of(venv, 6) == [[[0, 0, 1]] * 2, [[0, 0]] * 3]


def test_workers_test_for_success_and_leave_the_model_to_the_parent():
    success = {"type": "success", "predicate": lambda _, now: now["t"] == 2, "terminate": True}
    encoder = Level()
    near = {"type": "similarity", "encoder": encoder, "image": video(0)[0], "score": "neg_distance"}
    envs = rw.make_vec(Remote, 2, mode="async", reward=[success, near])
    assert episodes_of(envs, 5) == [[[-1, -2 + 1]] * 2] * 2
    assert encoder.calls == [[[0]], *[[[1], [1]], [[2], [2]]] * 2]
    assert not any("torch" in modules for modules in envs.unwrapped.call("modules"))
    envs.close()
