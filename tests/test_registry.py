import unittest

import gymnasium as gym
import numpy as np
import pytest
from dm_control import suite
from dm_env import test_utils
from fakes import episode
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env, data_equivalence

import rewardwrap as rw
from rewardwrap.simulators.suite import TASKS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
slow = pytest.mark.slow
QUICK = ("ball_in_cup", "cartpole", "lqr", "point_mass", "quadruped", "walker")


def conforms(env):
    """Passes both libraries' checks, and behaves the same when rebuilt from its spec or JSON."""
    check_env(env)
    for spec in (env.spec, EnvSpec.from_json(env.spec.to_json())):
        with gym.make(spec) as rebuilt:
            assert data_equivalence(episode(rebuilt, seed=1), episode(env, seed=1), exact=True)
            assert data_equivalence(rebuilt.reset(seed=2), env.reset(seed=2), exact=True)

    class Mixin(test_utils.EnvironmentTestMixin, unittest.TestCase):
        def make_object_under_test(self):
            return rw.ToDmEnv(gym.make(env.spec))

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Mixin).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures) == (4, [], [])
    env.close()


@pytest.mark.parametrize(
    "wrapper",
    [
        rw.ActionDtype,
        rw.ActionScale,
        rw.Frames,
        lambda env: rw.ActionRepeat(env, np.int64(2)),
        lambda env: rw.EpisodeLength(env, 7),
        lambda env: rw.FirstSeed(env, 1),
        lambda env: rw.FrameStack(env, 2),
        lambda env: rw.Lab(rw.Pixels(env, (8, 12))),
    ],
)
def test_each_wrapper_conforms(wrapper):
    conforms(wrapper(gym.make("Pendulum-v1", render_mode="rgb_array", max_episode_steps=5)))


def test_rewards_conform(root):
    demo = root / "docs" / "examples" / "pendulum.mp4"
    conforms(rw.LearnedReward(rw.make("Pendulum-v1", episode_length=4), demo))
    spec = {"type": "progress", "demo": (demo,), "every": 2}
    rw.register("Taught-v0", "Pendulum-v1", reward=spec, pixels=(8, 8), episode_length=3)
    conforms(gym.make("Taught-v0"))


def test_the_ids_cover_the_suite():
    assert {(d, task) for d, tasks in TASKS.items() for task in tasks} == set(suite.ALL_TASKS)


@pytest.mark.parametrize("kind", ["", "-pixels"])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(f"{domain}-{task}", marks=() if task == tasks[0] and domain in QUICK else slow)
        for domain, tasks in TASKS.items()
        for task in tasks
    ],
)
def test_ids_conform(name, kind):
    conforms(gym.make(f"rewardwrap:rewardwrap/{name}{kind}-v0", episode_length=3, quality="draft"))


def test_pixel_ids_follow_drq():
    env = gym.make("rewardwrap/quadruped-walk-pixels-v0")
    assert env.observation_space == gym.spaces.Box(0, 255, (9, 84, 84), np.uint8)
    assert env.action_space == gym.spaces.Box(-1, 1, (12,), np.float32)
    assert env.metadata["render_fps"] == pytest.approx(25)
    frame = env.reset(seed=0)[0][-3:].transpose(1, 2, 0)
    np.testing.assert_array_equal(frame, env.unwrapped.physics.render(84, 84, 2))


@pytest.mark.parametrize("repeat", [2, 8])
def test_simulated_time_does_not_depend_on_the_repeat(repeat):
    env = rw.make("rewardwrap/cartpole-swingup-v0", action_repeat=repeat)
    assert len(episode(env)[0]) == 1000 / repeat
    assert env.observation_space.shape == (5,)


def test_env_kwargs_reach_the_env_and_registered_ids_build_on_ours():
    assert rw.make("Pendulum-v1", env_kwargs={"g": 2.0}).unwrapped.g == 2
    base = "rewardwrap/pendulum-swingup-pixels-v0"
    rw.register("Short-v0", base, env_kwargs={"time_limit": 0.08}, frame_stack=1)
    env = gym.make("Short-v0", render_mode="rgb_array")
    assert (env.observation_space.shape, len(episode(env)[0])) == ((3, 84, 84), 2)
    with pytest.raises(TypeError, match="env_kwargs"):
        rw.register("Wrong-v0", "Pendulum-v1", g=2.0)
