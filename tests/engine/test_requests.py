"""Frames are drawn on the rows and steps that a reward asks for, and on no others."""

import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, Seen, counters, episode, episodes_of, vec_episodes_of
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from stable_baselines3.common.vec_env import DummyVecEnv

import rewardwrap as rw
from rewardwrap.rewards import Reward


class Asking(Reward):
    """Pays a drawn step's pixel value. Env i asks for two frames after step 2 + i."""

    def __init__(self, **needs):
        super().__init__()
        self.declare(on_request=True, observation=True, **needs)

    def score_batch(self, batch, learn):
        batch.requests = 2 * (batch.steps == 2 + batch.rows)
        scores = np.zeros(len(batch.steps))
        if batch.has_frame.any():
            scores[batch.has_frame] = batch.drawn().frames[:, 0, 0, 0]
        return scores


class Opaque(gym.vector.VectorWrapper):
    unwrapped = property(lambda self: self)


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_entry_point_draws_what_was_asked_for(mode, ending):
    last = 7 * (ending == "terminated")
    expected = [
        [[1, 0, 3, 4, 0, 0, last], [0, 0, 3, 4, 0, 0, last]],
        [[1, 0, 0, 4, 5, 0, last], [0, 0, 0, 4, 5, 0, last]],
    ]

    def wrap(env, **options):
        return rw.wrap(env, reward=Asking(draws_terminations=True), **options)

    inner = SyncVectorEnv(counters([7, 7], ending), autoreset_mode=mode)
    rows = list(inner.envs)
    assert episodes_of(wrap(inner), 15) == expected
    for row, own in zip(rows, expected, strict=True):
        assert row.rendered == [step for paid in own for step in paid if step]
    batched = Opaque(SyncVectorEnv(counters([7, 7], ending, Seen), autoreset_mode=mode))
    assert episodes_of(wrap(batched, frames_from="image"), 15) == expected
    assert vec_episodes_of(wrap(DummyVecEnv(counters([7, 7], ending))), 15) == expected
    single = wrap(Counter(7, ending), lag=2)
    assert [episode(single)[0] for _ in range(2)] == expected[0]


def test_workers_draw_what_was_asked_for():
    envs = rw.make_vec(Counter, 2, mode="async", reward=Asking())
    assert episodes_of(envs, 5) == [[[1, 0, 3, 4, 0]], [[1, 0, 0, 4, 5]]]
    assert envs.unwrapped.call("rendered") == ([1, 3, 4], [1, 4, 5])
    envs.close()


def test_a_request_at_the_end_is_for_the_next_episode():
    env = rw.wrap(Counter([2, 6]), reward=Asking())
    assert [episode(env)[0] for _ in range(2)] == [[1, 0], [1, 2, 3, 4, 0, 0]]


def test_nothing_is_drawn_for_a_reward_that_is_not_learning():
    reward, inner = Asking(draws_terminations=True, first_frame=False), Counter(5, "terminated")
    episode(rw.wrap(inner, reward=reward, training=False))
    rw.freeze(reward)
    episode(rw.wrap(inner, reward=reward))
    assert inner.rendered == []
