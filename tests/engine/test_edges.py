"""Buffers that others reuse, options that reach the wrong env, and callers that we cannot see."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Counter, Spy, counted, counters, episode, episodes_of
from gymnasium.vector import SyncVectorEnv
from stable_baselines3 import SAC
from stable_baselines3.common.callbacks import EvalCallback
from tensor_envs import TensorCounters

import rewardwrap as rw
from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env
from rewardwrap.rewards import PerClip, PerFrame, Reward

ZEROS = torch.zeros(2, 1)


def test_a_function_may_reuse_its_output_array():
    out = np.zeros(1)
    reward = PerFrame(lambda frames: np.add(frames[:, 0, 0, 0], 0, out=out))
    env = rw.wrap(Counter(5), reward=reward, lag=1)
    env.reset()
    paid = []
    for _ in range(5):
        paid.append(env.step([0])[1])
        reward.schedule.wait()
    assert paid == [0, 1, 2, 3, 4 + 5]


def test_scores_in_reversed_memory_reach_a_tensor_simulator():
    reward = PerFrame(lambda frames: np.array([1.0, 2.0])[::-1])
    envs = rw.wrap(TensorCounters([3, 3]), frames_from="image", reward=reward)
    assert torch.is_tensor(envs.reset()[1]["env_reward"])
    assert envs.step(ZEROS)[1].tolist() == [2, 1]


@pytest.mark.parametrize("count", [2, 3])
def test_a_vector_in_the_options_is_not_taken_for_a_list_of_goals(count):
    class Total(Reward):
        def score(self, windows, learn):
            return [window.episode.first.info["target"].sum() for window in windows]

    (reward := Total()).declare(reset_info=("target",))
    envs = rw.make_vec("Counter-v0", count, reward=reward)
    envs.reset(options={"target": np.array([1.0, 2, 3])})
    assert envs.step(np.zeros((count, 1)))[1].tolist() == [6] * count


@pytest.mark.parametrize("is_batched", [False, True])
def test_each_envs_predicate_keeps_its_own_options_over_autoresets(is_batched):
    inner = SyncVectorEnv(counters([3, 3]), autoreset_mode="SameStep")
    spec = {"type": "success", "predicate": lambda start, now: now["t"] == start["at"]}
    envs = rw.wrap(TensorCounters([3, 3]) if is_batched else inner, reward=spec)
    envs.reset(options={"at": 1})
    envs.reset(options={"at": 3, "reset_mask": np.array([False, True])})
    assert [envs.step(ZEROS)[1].tolist() for _ in range(6)] == [[1, 0], [0, 0], [0, 1]] * 2


def test_a_batch_with_autoreset_off_must_be_reset_after_an_ending():
    inner = TensorCounters([1, 9], mode="disabled")
    envs = rw.wrap(inner, frames_from="image", reward=PerClip(Spy(), 4, 1))
    envs.reset()
    assert envs.step(ZEROS)[1].tolist() == [1, 0]
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(ZEROS)


def test_a_trainer_may_change_a_batched_stack_in_place():
    envs = rw.wrap(TensorCounters([9, 9]), frame_stack=3)
    envs.reset()
    for _ in range(2):
        envs.step(ZEROS)[0]["t"].zero_()
    assert envs.step(ZEROS)[0]["t"][0, :, 0].tolist() == [1, 2, 3]


def test_final_observations_may_be_a_list_of_tensors():
    class Listed(gym.vector.VectorWrapper):
        def step(self, actions):
            *step, infos = self.env.step(actions)
            rows = [{key: value[i] for key, value in infos["final_obs"].items()} for i in (0, 1)]
            finals = [row if ended else None for row, ended in zip(rows, step[3], strict=True)]
            return *step, {"final_obs": finals}

    envs = rw.wrap(Listed(TensorCounters([2, 4])), frames_from="image", reward=PerFrame(Spy()))
    assert episodes_of(envs, 4) == [[[1, 2]] * 2, [[1, 2, 3, 4]]]


def test_envs_with_different_limits_that_were_wrapped_one_by_one_can_be_batched():
    def make(length):
        return lambda: rw.wrap(Counter(99), episode_length=length, reward=PerFrame(Spy(), 16))

    short, long = episodes_of(SyncVectorEnv([make(2), make(20)]), 20)
    assert (short[0], sum(long[0])) == ([0, 3], 210)


def test_frames_that_change_their_size_name_the_option():
    env = rw.wrap(inner := Counter(2), reward=PerFrame(Spy(), 2))
    episode(env)
    inner.buffer = np.zeros((9, 9, 3), np.uint8)
    with pytest.raises(ValueError, match="size="):
        episode(env)


def test_a_weight_can_be_changed_during_a_run():
    env = rw.wrap(Counter(2), reward=PerFrame(Spy()))
    rw.terms(env)[0].weight = 0.5
    assert episode(env)[0] == [0.5, 1]


def test_a_spec_leaves_the_envs_own_arguments_alone():
    spec = rw.wrap(gym.make("Counter-v0", length=(2, 3)), action_repeat=2).spec
    assert spec.kwargs["length"] == (2, 3)


def test_a_limit_beyond_gymnasiums_checker_ends_the_first_episode_too():
    reward = PerClip(Spy(), 8, 1)
    gym.register("Cut-v0", lambda: rw.wrap(Counter(99), reward=reward), max_episode_steps=3)
    env = gym.make("Cut-v0")
    assert [episode(env)[0] for _ in range(2)] == [[0, 0, 3]] * 2


def test_the_seed_of_a_dm_env_adapter_reaches_our_own_wrappers():
    def actions():
        env = rw.wrap(rw.ToDmEnv(inner := Counter(30), seed=3), action_prior="ez_greedy")
        for _ in range(30):
            env.step([0])
        return np.ravel(inner.actions).tolist()

    assert actions() == actions() != [0] * 29


def test_an_id_shares_a_recording_as_its_demo_and_a_state_that_was_loaded(tmp_path):
    recording = rw.Recording(counted(3) * 50, np.zeros(4), np.zeros(3), np.zeros(3), 0, 1, 30)
    spec = {"type": "similarity", "encoder": "pixels", "image": recording}
    rw.register("Recorded-v0", "Counter-v0", reward=spec)
    with gym.make("Recorded-v0") as trained:
        episode(trained)
        rw.save(trained, tmp_path)
    rw.load(first := gym.make("Recorded-v0"), tmp_path)
    assert rw.terms(gym.make("Recorded-v0")) == rw.terms(first)


def test_late_rewards_are_refused_only_where_they_would_enter_a_replay_buffer():
    env, evaluation = (make_vec_env("Counter-v0", reward=PerFrame(Spy(), 4)) for _ in range(2))
    agent = SAC("MlpPolicy", env, buffer_size=20, policy_kwargs={"net_arch": [4]}, device="cpu")
    agent.learn(8, [RewardCallback(), EvalCallback(evaluation, None, None, 1, 4, verbose=0)])
    assert agent.replay_buffer.rewards[:5, 0].tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="RewardCallback"):
        agent.learn(8, reset_num_timesteps=False)
