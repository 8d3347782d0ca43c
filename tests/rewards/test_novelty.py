"""Random network distillation, live and on a trainer's batches."""

import numpy as np
import pytest
import torch
from fakes import episode
from scenes import March, marching, spec_for, square

import rewardwrap as rw

QUICK = {"update_every": 2, "batch": 4, "learning_rate": 3e-4}


def test_what_it_has_seen_pays_less_and_scoring_teaches_it_nothing():
    reward, frames = rw.rewards.Novelty(**QUICK), square([1, 2, 15])
    frames[2] = 255 - frames[2]
    before = reward(frames)
    episode(rw.wrap(March(2), reward=reward, training=False))
    assert rw.score(reward, frames[[0, 0, 1, 2]]) == pytest.approx(before)
    assert np.array_equal(reward(frames), before)
    env = rw.wrap(March(2), reward=reward)
    with torch.inference_mode():
        paid = [episode(env)[0] for _ in range(20)]
    assert paid[0] == pytest.approx(before[:2], rel=1e-5)
    after = reward(frames)
    assert max(after[:2]) < after[2] / 2 and max(after[:2] / before[:2]) < 0.5


def test_a_replay_batch_of_stacks_is_scored_and_learned_on_its_newest_frames():
    reward, frames = rw.rewards.Novelty(update_every=0), square([1, 2, 3], side=84)
    first = frames.transpose(0, 3, 1, 2)
    stacks = torch.tensor(np.concatenate([first[::-1], first[::-1], first], 1))
    before = reward(frames)
    assert np.array_equal(reward(stacks), before)
    rw.freeze(reward)
    reward.train(stacks)
    assert np.array_equal(reward(frames), before)
    rw.freeze(reward, frozen=False)
    reward.train(stacks)
    assert (reward(frames) < before).all()
    for bad, message in ((frames / 255, "must be uint8"), (frames[0], "four axes")):
        with pytest.raises(ValueError, match=message):
            reward(bad)


def test_a_saved_run_goes_on_the_same_and_torchs_stream_is_left_alone(tmp_path):
    before = torch.get_rng_state()
    env, resumed = (
        rw.wrap(March(5), reward={"type": "novelty", "capacity": 3, **QUICK}) for _ in "ab"
    )
    episode(env)
    rw.save(env, tmp_path)
    rw.load(resumed, tmp_path)
    assert episode(resumed)[0] == episode(env)[0]
    assert torch.equal(before, torch.get_rng_state())


def test_diffusion_rewards_mix_is_one_list():
    terms = [spec_for("diffusion", weight=0.05), {"type": "novelty", "weight": 0.95}]
    paid, _ = episode(rw.wrap(March(3), reward=terms, env_weight=1))
    parts = [rw.score({**term, "weight": 1}, marching(3)) for term in terms]
    assert paid == pytest.approx(1 + 0.05 * parts[0] + 0.95 * parts[1], rel=1e-5)
