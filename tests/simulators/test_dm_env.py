import copy
import unittest

import dm_env
import gymnasium as gym
import numpy as np
import pytest
from dm_control import manipulation, suite
from dm_env import test_utils
from fakes import Counter, DmCounter, Spy

import rewardwrap as rw
from rewardwrap.rewards import PerClip, PerFrame


def run(env, steps):
    action = env.action_spec().generate_value()
    return [env.step(action) for _ in range(steps)]


def test_repeat_follows_the_envs_own_discount():
    env = rw.wrap(DmCounter(discount=0.5), action_repeat=2)
    step = run(env, 2)[1]
    assert (step.reward, step.discount) == (1.5, 0.25)


def test_a_step_after_last_starts_afresh_in_every_wrapper():
    options = {"frames_from": "image", "pixels": 8, "frame_stack": 2, "episode_length": 2}
    steps = run(rw.wrap(DmCounter(9), action_repeat=2, reward=PerFrame(Spy(), 5), **options), 6)
    assert [step.step_type for step in steps] == [0, 1, 2] * 2
    assert [step.reward for step in steps] == [None, 0, 2 + 4] * 2
    assert [step.observation[::3, 0, 0].tolist() for step in steps] == [[0, 0], [0, 2], [2, 4]] * 2


@pytest.mark.parametrize(("ending", "discount"), [("terminated", 0), ("truncated", 1), ("both", 0)])
def test_endings_survive_a_round_trip(ending, discount):
    assert run(rw.ToDmEnv(Counter(1, ending)), 2)[1].discount == discount
    env = rw.FromDmEnv(rw.ToDmEnv(Counter(1, ending)))
    env.reset()
    assert env.step([0])[2:4] == (discount == 0, discount == 1)


def test_specs_attributes_info_and_close_reach_through():
    inner = DmCounter(last_discount=0.9, length=1)
    env = rw.wrap(rw.wrap(inner), frames_from="image", reward=PerFrame(Spy()))
    assert isinstance(env, dm_env.Environment)
    assert env.observation_spec() == inner.observation_spec()
    assert env.action_spec().name == "torque"
    assert (run(env, 2)[1].discount, env.info["env_return"], env.last_discount) == (0.9, 1, 0.9)
    assert run(copy.deepcopy(env), 2)[1].reward == 1
    env.close()
    assert inner.closed


def test_a_plain_env_without_pictures_says_what_to_do():
    with pytest.raises(ValueError, match="frames_from="):
        rw.wrap(DmCounter(), pixels=8)


def test_seeding_a_suite_task_equals_loading_it_with_that_seed():
    env = rw.wrap(suite.load("walker", "walk"), seed=7, episode_length=1)
    twin = suite.load("walker", "walk", task_kwargs={"random": 7})
    for step in run(env, 4)[::2]:
        np.testing.assert_equal(step.observation, twin.reset().observation)


def test_a_suite_task_can_run_past_its_own_limit():
    inner = suite.load("pendulum", "swingup", task_kwargs={"time_limit": 0.1})
    steps = run(rw.wrap(inner, episode_length=9), 10)
    assert [step.last() for step in steps] == [False] * 9 + [True]
    assert steps[-1].discount == 1


def test_a_composer_task_is_seeded_and_rendered_in_every_episode():
    inner = manipulation.load("reach_site_features")
    env = rw.wrap(rw.FromDmEnv(inner), pixels=32)
    frames = []
    for seed in (1, 2, 1):
        frames.append(env.reset(seed=seed)[0])
        np.testing.assert_array_equal(
            frames[-1].transpose(1, 2, 0), inner.physics.render(32, 32, 0)
        )
    assert np.array_equal(frames[0], frames[2])
    assert not np.array_equal(frames[0], frames[1])


class Conforms(test_utils.EnvironmentTestMixin):
    """The mixin takes 20 steps, so with these short episodes it crosses several ends."""

    def make_object_under_test(self):
        return self.build()


def everything():
    reward = [PerFrame(Spy(), 2, size=8), PerClip(Spy(), 2, 2, size=8)]
    stack = {"pixels": 8, "lab": True, "frame_stack": 2, "quality": "draft"}
    return {
        "action_scale": True,
        "action_repeat": 2,
        "episode_length": 3,
        "reward": reward,
        **stack,
    }


BUILDERS = {
    "Plain": lambda: rw.wrap(DmCounter(3, 0.5, 0.0)),
    "Stacked": lambda: rw.wrap(DmCounter(3), frame_stack=2),
    "Everything": lambda: rw.wrap(DmCounter(9), frames_from="image", **everything()),
    "Suite": lambda: rw.wrap(suite.load("cartpole", "swingup"), **everything()),
    "Composer": lambda: rw.wrap(
        manipulation.load("reach_site_vision"),
        frames_from="front_close",
        pixels=8,
        episode_length=9,
    ),
    "Discrete": lambda: rw.ToDmEnv(gym.make("CartPole-v1", max_episode_steps=4)),
}
for name, build in BUILDERS.items():
    members = {"build": staticmethod(build)}
    globals()[f"Test{name}"] = type(f"Test{name}", (Conforms, unittest.TestCase), members)
