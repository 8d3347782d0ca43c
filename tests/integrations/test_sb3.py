import pickle

import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, Goal, Spy, counted, counters, vec_episodes_of
from stable_baselines3 import PPO, SAC, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env as their_make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecFrameStack,
    VecNormalize,
    sync_envs_normalization,
)

import rewardwrap as rw
from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env
from rewardwrap.rewards import PerClip, PerFrame

LENGTHS, ENDINGS = [[6, 3], [5, 11]], ["truncated", "terminated"]


def small():
    return {"policy_kwargs": {"net_arch": [4]}, "seed": 0, "device": "cpu"}


def together(every, **options):
    terms = [PerFrame(Spy(), every), PerClip(Spy(), 3, 1, weight=100)]
    return rw.wrap(DummyVecEnv(counters(LENGTHS, ENDINGS)), reward=terms, **options)


def one_by_one(every, **options):
    terms = [PerFrame(Spy(), every), PerClip(Spy(), 3, 1, weight=100)]
    return DummyVecEnv(counters(LENGTHS, ENDINGS, lambda e: rw.wrap(e, reward=terms, **options)))


def normalised(every, **options):
    return VecNormalize(together(every, **options))


def ppo(env, steps=7):
    return PPO("MlpPolicy", env, n_steps=steps, batch_size=steps, n_epochs=1, **small())


def sac(env, **options):
    return SAC("MlpPolicy", env, **{"batch_size": 4, "buffer_size": 100, **small(), **options})


def test_each_step_of_a_rollout_gets_what_it_earned_and_a_timeout_its_bootstrap():
    agent = ppo(rw.wrap(Counter(6), reward=PerFrame(Spy(), 4)), steps=8)
    last = agent.policy.predict_values(agent.policy.obs_to_tensor(np.float32([6]))[0]).item()
    agent.learn(8, RewardCallback())
    expected = [1, 2, 3, 4, 5, 6 + 0.99 * last, 1, 2]
    assert abs(last) > 0.01
    assert agent.rollout_buffer.rewards[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("make", [together, one_by_one, normalised])
def test_ppo_learns_exactly_as_if_it_were_paid_at_once(make, lag):
    def run(env, callback):
        agent = ppo(env).learn(3 * 14, callback)
        env.close()
        buffer = agent.rollout_buffer
        return np.concatenate([buffer.rewards, buffer.advantages, buffer.returns], axis=None)

    expected = run(make(1, env_weight=0.5), None)
    np.testing.assert_allclose(
        run(make(4, lag=lag, env_weight=0.5), RewardCallback()), expected, 1e-4, 1e-4
    )
    assert not np.allclose(run(make(4, lag=lag, env_weight=0.5), None), expected, atol=0.01)


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("make", [together, one_by_one, normalised])
def test_the_replay_buffer_equals_that_of_paying_at_once(make, lag):
    buffers = []
    for env, callback in ((make(1), None), (make(4, lag=lag), RewardCallback())):
        agent = sac(env, buffer_size=30, learning_starts=1000)
        buffers.append(agent.learn(26, callback).learn(20, callback).replay_buffer)
        env.close()
    assert (type(buffers[1]), buffers[1].pos, buffers[1].full) == (ReplayBuffer, 8, True)
    for name in ("observations", "next_observations", "actions", "rewards", "dones", "timeouts"):
        np.testing.assert_array_equal(*(getattr(buffer, name) for buffer in buffers))


@pytest.mark.parametrize("learning_starts", [0, 20])
def test_sac_never_samples_an_unpaid_row_and_calls_stay_batched(monkeypatch, learning_starts):
    spy, sizes, sample = Spy(), [], ReplayBuffer.sample

    def checked(buffer, *args, **kwargs):
        sizes.append(size := buffer.size())
        np.testing.assert_array_equal(buffer.rewards[:size], buffer.next_observations[:size, :, 0])
        return sample(buffer, *args, **kwargs)

    monkeypatch.setattr(ReplayBuffer, "sample", checked)
    env = make_vec_env("Counter-v0", 2, env_kwargs={"length": 10}, reward=PerFrame(spy, 5))
    sac(env, buffer_size=24, learning_starts=learning_starts).learn(40, RewardCallback())
    assert (len(sizes), sizes[-1]) == (20 - learning_starts // 2, 12)
    assert len(spy.calls) == 4 + (learning_starts == 0)


def test_stopping_early_or_saving_in_mid_run_gives_a_plain_paid_buffer():
    agent, saved = sac(rw.wrap(Counter(9), reward=PerFrame(Spy(), 4))), []

    def stop(*_):
        saved.append(pickle.loads(pickle.dumps(agent.replay_buffer)))
        return agent.num_timesteps < 7

    agent.learn(100, [RewardCallback(), ConvertCallback(stop)])
    assert (type(saved[-1]), saved[-1].pos) == (ReplayBuffer, 4)
    assert agent.replay_buffer.rewards[:7, 0].tolist() == [1, 2, 3, 4, 5, 6, 0]


def test_a_whole_episodes_alignment_reaches_the_replay_buffer_step_by_step():
    demo = np.random.default_rng(0).integers(0, 255, (4, 8, 8, 3), np.uint8)
    reward = {"type": "tracking", "demo": demo, "encoder": "pixels", "align": "ot"}
    agent = sac(make_vec_env("Counter-v0", 2, reward=reward), learning_starts=10)
    stored = agent.learn(20, RewardCallback()).replay_buffer.rewards[:10, 1]
    expected = rw.score(reward, counted(5), per_step=True)
    assert expected.all()
    assert stored == pytest.approx(np.tile(expected, 2), abs=1e-5)


def test_a_reward_that_ends_episodes_ends_them_before_the_autoreset():
    reward = {"type": "success", "key": "t", "threshold": 2, "terminate": True}
    assert vec_episodes_of(make_vec_env("Counter-v0", 2, reward=reward), 4) == [[[0, 1]] * 2] * 2


class Succeeds(gym.Wrapper):
    def step(self, action):
        *step, info = self.env.step(action)
        return *step, {**info, "success": 1.0}


@pytest.mark.parametrize(
    ("make", "monitored"),
    [
        (lambda env, reward: make_vec_env(env, 2, reward=reward), 30),
        (lambda env, reward: rw.wrap(their_make_vec_env(env, 2), reward=reward), 3),
        (lambda env, reward: rw.wrap(env(), reward=reward), 30),
    ],
)
def test_both_returns_and_success_are_logged_wherever_the_monitor_is(make, monitored):
    reward = PerFrame(lambda frames: [10] * len(frames), 2)
    agent = ppo(make(lambda: Succeeds(Counter(3)), reward))
    logged = agent.learn(7, RewardCallback(), log_interval=None).logger.name_to_value
    assert (logged["rollout/env_return_mean"], logged["rollout/learned_return_mean"]) == (3, 30)
    assert {episode["r"] for episode in agent.ep_info_buffer} == {monitored}
    assert set(agent.ep_success_buffer) == {True}


def test_checkpoints_hold_the_agent_with_its_reward_and_are_never_written_over(tmp_path):
    ppo(normalised(4)).learn(42, RewardCallback(tmp_path, save_freq=20))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["28_steps", "42_steps"]
    env = VecNormalize.load(tmp_path / "28_steps" / "vecnormalize.pkl", together(4))
    rw.load(env, tmp_path / "28_steps" / "reward")
    agent = PPO.load(tmp_path / "28_steps" / "agent.zip", env, device="cpu")
    assert rw.terms(env)[0].schedule.steps == agent.num_timesteps == 28
    with pytest.raises(FileExistsError, match="42_steps is from another run"):
        agent.learn(14, RewardCallback(tmp_path), reset_num_timesteps=False)


def test_wrapping_keeps_pending_seeds_and_the_monitor_sees_cut_episodes():
    venv = rw.wrap(their_make_vec_env("Pendulum-v1", 2, seed=3), episode_length=2, frame_stack=2)
    np.testing.assert_array_equal(venv.reset()[:, -1], make_vec_env("Pendulum-v1", 2, 3).reset())
    assert evaluate_policy(ppo(venv), venv, 2, return_episode_rewards=True)[1] == [2, 2]
    with pytest.raises(ValueError, match="VecFrameStack was built for the old space"):
        rw.wrap(VecFrameStack(DummyVecEnv(counters([3])), 2), pixels=8)


@pytest.mark.parametrize(
    "cut",
    [
        {"episode_length": 2},
        {"reward": {"type": "success", "key": "t", "threshold": 2, "terminate": True}},
    ],
)
def test_cut_episodes_are_recorded_even_if_the_monitor_is_further_in(cut):
    venv = rw.wrap(their_make_vec_env(Counter, wrapper_class=Succeeds), **cut)
    venv.reset()
    assert [venv.step(np.zeros((1, 1))) for _ in range(2)][-1][3][0]["episode"]["l"] == 2


def test_only_a_timeout_is_bootstrapped():
    for length, timeout in ((4, False), (5, True)):
        options = {"env_kwargs": {"length": length, "ending": "terminated"}, "episode_length": 4}
        venv = make_vec_env("Counter-v0", reward=PerFrame(Spy()), **options)
        venv.reset()
        info = [venv.step(np.zeros((1, 1))) for _ in range(4)][-1][3][0]
        assert (info["TimeLimit.truncated"], info["terminal_observation"][0]) == (timeout, 4)


def test_vec_normalize_goes_outside_and_syncs_with_an_env_that_has_no_reward():
    inner = VecNormalize(DummyVecEnv(counters([3])))
    with pytest.raises(ValueError, match="Put it outside"):
        rw.wrap(inner, reward=PerFrame(Spy()))
    assert isinstance(inner.unwrapped.envs[0], Counter)
    training = VecNormalize(make_vec_env("Counter-v0", reward=PerFrame(Spy())))
    evaluation = VecNormalize(make_vec_env("Counter-v0"), training=False)
    vec_episodes_of(training, 5)
    sync_envs_normalization(training, evaluation)
    assert evaluation.obs_rms.mean == training.obs_rms.mean > 1


def test_a_wrapper_that_changes_late_rewards_is_refused():
    env = gym.wrappers.ClipReward(rw.wrap(Counter(), reward=PerFrame(Spy(), 2)), 0, 1)
    with pytest.raises(ValueError, match="turned the learned reward 3 into 1"):
        ppo(env).learn(7, RewardCallback())


def test_her_trains_on_the_envs_reward_or_refuses_a_learned_one():
    def her(**options):
        env = make_vec_env(lambda: Goal(Counter(3)), **options)
        settings = {"replay_buffer_class": HerReplayBuffer, "learning_starts": 6, "buffer_size": 20}
        return SAC("MultiInputPolicy", env, batch_size=32, **settings, **small()).learn(7)

    assert her(frame_stack=2).replay_buffer.sample(32).rewards.tolist() == [[1]] * 32
    with pytest.raises(NotImplementedError, match="compute_reward cannot"):
        her(reward=PerFrame(Spy()))
