"""What a reward has learned reaches the envs that should have it, and no others."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from fakes import Counter, Spy, counted, episode
from stable_baselines3 import SAC
from test_state import Tally, tallied

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env
from rewardwrap.rewards import PerFrame


@pytest.fixture
def register():
    yield lambda **options: rw.register("Isolated-v0", "Counter-v0", **options)
    del gym.registry["Isolated-v0"]


def test_each_run_of_a_sweep_starts_afresh_though_none_is_closed(register):
    register(reward={"type": "test_state:Tally"}, episode_length=2)
    kept = []
    for _ in range(3):
        kept += [gym.make("Isolated-v0"), gym.make("Isolated-v0")]
        assert [episode(env)[0] for env in kept[-2:]] == [[1, 2], [3, 4]]
        evaluation = gym.make("Isolated-v0", training=False)
        assert episode(evaluation)[1][-1]["learned_return"] == 4 + 4


def test_array_demos_that_differ_only_in_the_middle_get_a_reward_each(register):
    register()
    demos = np.zeros((2, 20, 8, 8, 3), np.uint8)
    demos[:, :, 4, 4] = 10 * np.arange(20)[:, None]
    demos[1, 10, 3, 3] = 9
    first, second, again = (
        gym.make("Isolated-v0", reward={"type": "progress", "demo": demos[i]}) for i in (0, 1, 0)
    )
    assert rw.terms(first) != rw.terms(second) and rw.terms(first) == rw.terms(again)


def test_a_deep_copy_learns_by_itself():
    env = tallied()
    episode(env)
    twin = copy.deepcopy(env)
    assert [episode(each)[0] for each in (twin, twin, env)] == [[3, 4], [5, 6], [3, 4]]


def test_syncing_a_reward_with_itself_changes_nothing(monkeypatch):
    reward = Tally()
    training, evaluation = (rw.wrap(Counter(2), reward=reward, training=t) for t in (True, False))
    episode(training)
    monkeypatch.setattr(reward, "load_state", lambda state: pytest.fail("It lost its buffers."))
    rw.sync(training, evaluation)
    assert episode(training)[0] == [3, 4]


def test_an_evaluation_env_cannot_save_over_a_trained_state(tmp_path):
    episode(training := tallied())
    rw.save(training, tmp_path / "trained")
    with pytest.raises(FileExistsError, match="training=False"):
        rw.save(tallied(training=False), tmp_path / "trained")
    for _ in range(2):
        rw.save(tallied(training=False), tmp_path / "its own")
    rw.load(resumed := tallied(), tmp_path / "trained")
    assert episode(resumed)[0] == [3, 4]


@pytest.mark.parametrize("given", ["", "reward", "reward/reward.safetensors"])
def test_a_state_loads_from_its_file_or_either_folder_above(given, tmp_path):
    episode(training := tallied())
    rw.save(training, tmp_path / "reward")
    rw.load(resumed := tallied(), tmp_path / given)
    assert episode(resumed)[0] == [3, 4]


def test_a_disabled_reward_still_scores_a_video():
    env = rw.wrap(Counter(2), reward=PerFrame(Spy()))
    rw.disable(env)
    assert rw.score(env, counted(2)).tolist() == [1, 2] and episode(env)[0] == [0, 0]


def test_a_command_loads_only_the_terms_that_it_is_given(tmp_path, capsys):
    episode(env := rw.wrap(Counter(2), reward=[Tally(), {"type": "success", "key": "t"}]))
    rw.save(env, tmp_path)
    np.save(video := tmp_path / "video.npy", counted(1))
    main(["score", str(video), "--reward", '{"type": "test_state:Tally"}', "--load", str(tmp_path)])
    assert capsys.readouterr().out.splitlines()[1:] == ["1,2.0"]


def test_sac_resumes_with_its_replay_buffer(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    env = make_vec_env(Counter, reward=PerFrame(Spy()))
    agent = SAC("MlpPolicy", env, buffer_size=16, policy_kwargs={"net_arch": [4]})
    agent.learn(5, RewardCallback("~/run"))
    resumed = SAC.load(tmp_path / "run" / "5_steps" / "agent.zip", env)
    resumed.learn(2, RewardCallback("~/run"), reset_num_timesteps=False)
    assert resumed.replay_buffer.rewards[:8, 0].tolist() == [1, 2, 3, 4, 5, 1, 2, 0]
