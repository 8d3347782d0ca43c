"""Each test fails if a library changes a private name, or a habit, that `compat` relies on."""

import gymnasium as gym
import numpy as np
import torch
from dm_control import suite
from fakes import Counter, Seen, counters, episode
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper, VecNormalize

from rewardwrap.compat import dm_control, gymnasium, sb3
from rewardwrap.compat.torch import cpu_has_bf16


def test_gymnasiums_time_limit():
    env = gym.wrappers.TimeLimit(Counter(9), 3)
    assert gymnasium.limit_of(env) == 3
    gymnasium.set_limit(env, 5)
    assert len(episode(env)[0]) == gymnasium.elapsed_steps(env) == 5


def test_gymnasiums_registry():
    assert gymnasium.find_spec("fakes:Counter-v0").id == "Counter-v0"


def test_replacing_the_envs_of_a_live_vector_env():
    envs = gym.vector.SyncVectorEnv(counters([2]), autoreset_mode="SameStep")
    gymnasium.replace_envs(envs, [Seen(envs.envs[0])])
    assert envs.reset()[0]["image"].shape == (1, 8, 8, 3)
    assert envs.autoreset_mode is gym.vector.AutoresetMode.SAME_STEP
    venv = DummyVecEnv(counters([2]))
    venv.seed(7)
    sb3.replace_envs(venv, [Seen(venv.envs[0])])
    assert sb3.pending_resets(venv) == ([7], [{}])
    assert venv.reset()["image"].shape == (1, 8, 8, 3)


def test_episode_loggers_log_an_ending_that_they_did_not_see():
    for logger in (Monitor, gym.wrappers.RecordEpisodeStatistics):
        env = logger(Counter(9))
        for _ in range(2):
            env.reset()
            info = [env.step([0]) for _ in range(3)][-1][4]
            logged = gymnasium.log_ending(env, info)
            assert (logged["t"], logged["episode"]["r"], logged["episode"]["l"]) == (3, 3, 3)
        assert logger is not Monitor or env.get_total_steps() == 6


def test_gymnasiums_mujoco_viewer():
    with gym.make("InvertedPendulum-v5", render_mode="rgb_array", width=8, height=8) as env:
        env.reset()
        renderer, calls = env.unwrapped.mujoco_renderer, []
        viewer = gymnasium.offscreen_viewer(renderer)
        with gymnasium.hooked(viewer, lambda: calls.append(viewer.scn.ngeom), np.shape):
            assert env.render() == (8, 8, 3)
        assert len(calls) == 1 and calls[0] > 0
        assert env.render().shape == (8, 8, 3)


def test_sb3s_statistics():
    venv = VecNormalize(DummyVecEnv(counters([2])), gamma=0.5)
    for _ in range(2):
        sb3.update_return_statistics(venv, np.array([4.0]))
    assert venv.returns.tolist() == [6]
    assert sb3.stats_window(PPO("MlpPolicy", venv, stats_window_size=7, device="cpu")) == 7


def test_a_hidden_wrapper_passes_everything_on_and_is_not_counted():
    class Hidden(sb3.hidden_wrapper(VecEnv, VecEnvWrapper)):
        reset, step_wait = (lambda self: self.venv.reset()), (lambda self: self.venv.step_wait())

    venv = Hidden(inner := DummyVecEnv(counters([2])))
    assert not isinstance(venv, VecEnvWrapper)
    assert (venv.unwrapped, VecNormalize(venv).envs) == (inner, inner.envs)
    venv.reset()
    assert (venv.step(np.zeros((1, 1)))[1].tolist(), venv.get_attr("t")) == ([1], [1])


def test_dm_controls_clock_and_contexts():
    env = suite.load("cartpole", "balance", {"time_limit": 0.03})
    assert dm_control.step_limit(env) == 3
    dm_control.lift_time_limit([env])
    assert not any(env.step([0]).last() for _ in range(9))
    assert not dm_control.has_contexts(env.physics)
    dm_control.make_current(env.physics.contexts)
    assert dm_control.has_contexts(env.physics)
    dm_control.free_contexts(env.physics)
    assert not dm_control.has_contexts(env.physics)


def test_torchs_check_for_bf16():
    assert cpu_has_bf16() in (False, torch.backends.cpu.get_cpu_capability() == "AVX512")
