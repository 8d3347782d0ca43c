"""Wrapping leaves alone whatever it was not asked to change."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Counter, Spy, episode
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor

import rewardwrap as rw
from rewardwrap.rewards import PerClip, PerFrame


@pytest.mark.parametrize("length", [3, 7])
def test_a_monitor_beneath_logs_the_episodes_that_we_end(length):
    wrapper = functools.partial(rw.wrap, episode_length=length, reward=PerFrame(Spy()))
    envs = make_vec_env(lambda: gym.wrappers.TimeLimit(Counter(99), 5), wrapper_class=wrapper)
    envs.reset()
    for _ in range(2):
        *_, last = (envs.step(np.zeros((1, 1)))[3][0] for _ in range(length))
        assert (last["episode"]["l"], last["episode"]["r"]) == (length, length)


def test_a_monitor_beneath_a_repeat_logs_the_envs_own_steps():
    env = rw.wrap(monitor := Monitor(Counter(99)), action_repeat=2, episode_length=3)
    for _ in range(2):
        episode(env)
    assert monitor.get_episode_lengths() == monitor.get_episode_rewards() == [6, 6]


class Doubler(Counter):
    """Scales its action in place."""

    def step(self, action):
        action *= 2
        return super().step(action.copy())


@pytest.mark.parametrize(
    "options",
    [{"action_repeat": 3}, {"action_prior": {"type": "hold", "steps": 3}}],
    ids=["repeat", "hold"],
)
def test_an_env_that_edits_its_action_gets_a_fresh_one_each_time(options):
    env = rw.wrap(Doubler(3), **options)
    env.reset()
    while not env.step(np.ones(1))[3]:
        pass
    assert np.ravel(env.unwrapped.actions).tolist() == [2, 2, 2]


def test_a_reward_sees_the_action_as_it_was_before_the_env_edited_it():
    env = rw.wrap(Doubler(1), reward=PerFrame(lambda actions: actions[:, 0], inputs="actions"))
    assert episode(env, action=np.full(1, 1.5))[0] == [1.5]


OPTIONS = {"action_repeat": 2, "action_scale": True, "episode_length": 9, "frame_stack": 2}


@pytest.mark.parametrize("prior", [None, {"type": "hold", "steps": 2}, {"type": "ez_greedy"}])
def test_our_wrappers_hide_no_common_attribute_of_the_env(prior):
    names = ["length", "size", "steps", "repeat", "frames", "camera", "view", "count", "seed"]
    vars(inner := Counter()).update(dict.fromkeys(names, "own"))
    options = {"pixels": 8, "lab": True, "reward": PerFrame(Spy()), "action_prior": prior}
    env = rw.wrap(inner, **OPTIONS, **options, seed=0)
    assert [name for name in names if env.get_wrapper_attr(name) != "own"] == []
    env.set_wrapper_attr("length", 4)
    assert inner.length == 4


@pytest.mark.parametrize("option", [*OPTIONS, "pixels"])
def test_a_reward_with_several_objectives_passes_through(option):
    inner = gym.wrappers.TransformReward(Counter(), lambda reward: np.array([reward, 10]))
    env = rw.wrap(inner, **{option: OPTIONS.get(option, 8)})
    env.reset()
    steps = 2 if option == "action_repeat" else 1
    assert env.step(np.zeros(1))[1].tolist() == [steps, 10 * steps]


@pytest.mark.parametrize(
    ("shape", "stacked"),
    [((64, 48, 6), (12, 64, 48)), ((7, 7, 20), (40, 7, 7)), ((6, 48, 64), (12, 48, 64))],
)
def test_an_image_of_any_depth_is_stacked_along_its_channels(shape, stacked):
    image, space = np.zeros(shape, np.uint8), gym.spaces.Box(0, 255, shape, np.uint8)
    env = rw.wrap(
        gym.wrappers.TransformObservation(Counter(), lambda _: image, space), frame_stack=2
    )
    assert env.reset()[0].shape == env.observation_space.shape == stacked


class Flicker(Counter):
    """Every pixel is the number of times that it has been drawn."""

    def render(self):
        return np.full_like(super().render(), len(self.rendered))


@pytest.mark.parametrize("pixels", [None, 4])
def test_recording_draws_nothing_a_second_time(pixels):
    plain, recorded = (rw.wrap(Flicker(3), pixels=pixels, reward=PerFrame(Spy())) for _ in range(2))
    paid, recorded = episode(plain)[0], gym.wrappers.RenderCollection(recorded)
    assert np.diff(episode(recorded)[0]).tolist() == np.diff(paid).tolist() == [1, 1]
    assert recorded.render()[-1].shape == (8, 8, 3)


class Alternating(Counter):
    """Allows only the action that has the parity of its step."""

    def __init__(self):
        super().__init__(40)
        self.action_space = gym.spaces.Discrete(2)

    def action_masks(self):
        return np.arange(2) == self.t % 2


@pytest.mark.parametrize(
    "options",
    [
        {"action_prior": {"type": "ez_greedy", "epsilon": 0.9}},
        {"action_prior": {"type": "hold", "steps": 3}},
    ],
    ids=["ez_greedy", "hold"],
)
def test_a_prior_runs_no_action_that_the_mask_forbids(options):
    env = rw.wrap(inner := Alternating(), **options)
    env.reset(seed=0)
    while not env.step(inner.t % 2)[3]:
        pass
    assert inner.actions == [0, 1] * 20


@pytest.mark.parametrize(
    ("id", "repeat", "steps"), [("Pendulum-v1", 30, 7), ("rewardwrap/cartpole-swingup-v0", 250, 4)]
)
def test_the_specs_limit_counts_agent_steps(id, repeat, steps):
    env = rw.make(id, action_repeat=repeat)
    for each in (env, gym.make(env.spec)):
        assert each.spec.max_episode_steps == len(episode(each)[0]) == steps


@pytest.mark.parametrize("bad", [{"reward": "missing.mp4"}, {"camera": "missing"}])
def test_an_env_that_could_not_be_wrapped_keeps_its_limit(bad):
    env = gym.wrappers.TimeLimit(Counter(99), 4)
    with pytest.raises((FileNotFoundError, ValueError)):
        rw.wrap(env, episode_length=9, **bad)
    assert len(episode(env)[0]) == 4


def test_wrapping_a_dm_env_again_keeps_its_seed():
    envs = [rw.ToDmEnv(gym.make("Pendulum-v1"), seed=3) for _ in range(2)]
    expected = envs[0].reset().observation
    assert rw.wrap(envs[1]).reset().observation.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("reward", "paid"),
    [(PerClip(Spy(), frames=2, every=8), [0, 0, 3]), (PerFrame(Spy(), 8), [0, 0, 6])],
)
def test_a_limit_given_to_gym_make_is_paid_for(reward, paid):
    rw.register("Limited-v0", "Counter-v0", reward=reward)
    env = gym.make("Limited-v0", max_episode_steps=3)
    del gym.registry["Limited-v0"]
    assert [episode(env)[0] for _ in range(2)] == [paid] * 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_trainers_autocast_does_not_reach_the_reward(dtype):
    def product(frames):
        return torch.tensor(frames[:, 0, 0, :1]).float() @ torch.tensor([100_001.0])

    with torch.autocast("cpu", dtype):
        assert episode(rw.wrap(Counter(2), reward=PerFrame(product)))[0] == [100_001, 200_002]
