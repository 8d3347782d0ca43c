import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Counter, Seen, Spy, counted, counters, episode, episodes_of, vec_episodes_of
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import DummyVecEnv
from tensor_envs import TensorCounters

import rewardwrap as rw
from rewardwrap.rewards import PerClip, PerFrame, Reward

every_mode = pytest.mark.parametrize("mode", AutoresetMode)
ZEROS = np.zeros((2, 1))


class Opaque(gym.vector.VectorWrapper):
    """Hides its envs, as a batched simulator does."""

    unwrapped = property(lambda self: self)


def opaque(lengths, mode, ending="truncated"):
    return Opaque(SyncVectorEnv(counters(lengths, ending, Seen), autoreset_mode=mode))


@every_mode
def test_each_episode_is_scored_to_its_true_last_frame(mode):
    spy = Spy()
    reward = PerClip(spy, every=3, frames=4, window="episode")
    envs = rw.make_vec(
        "Counter-v0", 2, autoreset_mode=mode, env_kwargs={"length": 3}, reward=reward
    )
    assert [own[:3] for own in episodes_of(envs, 11)] == [[[0, 0, 3]] * 3] * 2
    assert spy.calls == [[[0, 1, 2, 3]] * 2] * 3


@every_mode
def test_no_env_repeats_across_its_own_reset(mode):
    envs = SyncVectorEnv(counters([3, 8]), autoreset_mode=mode)
    short, long = episodes_of(rw.wrap(envs, action_repeat=4, reward=PerFrame(Spy())), 6)
    assert (short[:2], long[:2]) == ([[3]] * 2, [[4, 8]] * 2)


@pytest.mark.parametrize(("mode", "steps"), [("next_step", 2 * 6), ("same_step", 2 * 8)])
def test_only_real_steps_are_counted_and_scored(mode, steps):
    spy = Spy()
    options = {"autoreset_mode": mode, "env_kwargs": {"length": 3}}
    envs = rw.make_vec("Counter-v0", 2, reward=PerFrame(spy), **options)
    episodes_of(envs, 8)
    assert rw.terms(envs)[0].schedule.steps == np.size(spy.calls) == steps


def test_eight_envs_that_are_due_together_cause_one_call():
    spy = Spy()
    envs = rw.make_vec("Counter-v0", 8, env_kwargs={"length": 4}, reward=PerFrame(spy, every=4))
    assert episodes_of(envs, 4) == [[[0, 0, 0, 10]]] * 8
    assert spy.calls == [[1, 2, 3, 4] * 8]


def test_infos_are_laid_out_as_gymnasium_lays_out_those_of_single_envs():
    def wrapped(env):
        return rw.wrap(env, reward=PerFrame(Spy(), 2), env_weight=0.5)

    ours, theirs = (
        wrapped(SyncVectorEnv(counters([2, 3]))),
        SyncVectorEnv(counters([2, 3], wrapper=wrapped)),
    )
    assert ours.reset()[1].keys() == theirs.reset()[1].keys()
    for _ in range(7):
        seen, expected = ours.step(ZEROS), theirs.step(ZEROS)
        assert seen[1].tolist() == expected[1].tolist()
        assert seen[4].keys() == expected[4].keys()
        for key in [key for key in seen[4] if not key.startswith("_")]:
            mask = seen[3] if key.endswith("_return") else expected[4].get("_t", [False] * 2)
            assert seen[4][f"_{key}"].tolist() == list(mask)
            assert seen[4][key][mask].tolist() == expected[4][key][mask].tolist()


def test_same_step_returns_are_in_final_info_and_statistics_are_whole():
    envs = SyncVectorEnv(counters([3, 9]), autoreset_mode=AutoresetMode.SAME_STEP)
    envs = wrappers.RecordEpisodeStatistics(rw.wrap(envs, reward=PerFrame(Spy(), 2)))
    envs.reset()
    for _ in range(2):
        infos = [envs.step(ZEROS)[4] for _ in range(3)][-1]
        final = infos["final_info"]
        assert final["_env_return"].tolist() == [True, False]
        assert (final["env_return"][0], final["learned_return"][0], final["t"][0]) == (3, 6, 3)
        assert (infos["episode"]["r"][0], infos["episode"]["l"][0]) == (6, 3)
        assert not [key for key in (*infos, *final) if "capture" in key]


@every_mode
@pytest.mark.parametrize("hidden", [False, True])
def test_a_partial_reset_leaves_the_other_envs_alone(mode, hidden):
    envs = opaque([9, 9], mode)
    envs = rw.wrap(envs if hidden else envs.env, frames_from="image", reward=PerFrame(Spy(), 3))
    options = {"reset_mask": np.array([True, False])}
    envs.reset()
    envs.step(ZEROS)
    envs.reset(options=options)
    assert [envs.step(ZEROS)[1].tolist() for _ in range(3)] == [[0, 0], [0, 6], [6, 0]]
    assert "reset_mask" in options


def test_switches_reach_the_envs_in_mid_episode():
    envs = rw.make_vec("Counter-v0", 2, reward=PerFrame(Spy(), start_step=5))
    with pytest.raises(gym.error.ResetNeeded):
        rw.wrap(SyncVectorEnv(counters([3, 3])), reward=PerFrame(Spy())).step(ZEROS)
    envs.reset()
    assert [envs.step(ZEROS)[1][0] for _ in range(3)] == [0, 0, 3]
    rw.disable(envs)
    assert envs.step(ZEROS)[1][0] == 0
    assert envs.unwrapped.envs[1].unwrapped.rendered == [3]


def test_an_existing_vector_env_takes_per_env_options_under_its_wrappers():
    inner = wrappers.RecordEpisodeStatistics(gym.make_vec("Counter-v0", 2))
    envs = rw.wrap(inner, pixels=4, frame_stack=2, action_scale=True, reward=PerFrame(Spy()))
    envs.reset()
    observations = envs.step(ZEROS)[0]
    assert observations in envs.observation_space
    assert observations[:, ::3, 0, 0].tolist() == [[0, 1]] * 2
    assert envs.single_action_space == gym.spaces.Box(-1, 1, (1,))
    envs.close()
    assert all(env.unwrapped.closed for env in inner.unwrapped.envs)


def test_seed_is_offset_for_each_env_and_serves_the_first_reset_only():
    envs, twin = rw.make_vec("Pendulum-v1", 2, seed=3), gym.make_vec("Pendulum-v1", 2)
    np.testing.assert_array_equal(envs.reset()[0], twin.reset(seed=[3, 4])[0])
    np.testing.assert_array_equal(envs.reset()[0], twin.reset()[0])


def test_gymnasium_makes_our_ids_with_one_engine():
    spy = Spy()
    rw.register("Spied-v0", "Counter-v0", reward=PerFrame(spy, every=5))
    envs = gym.make_vec("Spied-v0", 3, autoreset_mode="same_step")
    for each in (envs, gym.make_vec(envs.spec)):
        assert episodes_of(each, 5) == [[[0, 0, 0, 0, 15]]] * 3
    assert spy.calls == [[1, 2, 3, 4, 5] * 3] * 2
    suite = gym.make_vec("rewardwrap:rewardwrap/cartpole-swingup-v0", 2, frame_stack=2)
    assert suite.reset()[0].shape == (2, 2, 5)


def test_gymnasiums_batched_cartpole_is_rendered_in_the_parent():
    seen = []
    inner = gym.make_vec("CartPole-v1", 2, render_mode="rgb_array")
    envs = rw.wrap(inner, reward=PerFrame(lambda frames: seen.append(frames) or [1, 2]))
    envs.reset(seed=0)
    assert envs.step(np.array([0, 1]))[1].tolist() == [1, 2]
    np.testing.assert_array_equal(seen[0], inner.render())


class TorchCounters(gym.vector.VectorEnv):
    """Two counters, of lengths 2 and 3, in tensors that are reused."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    num_envs = 2
    single_action_space = gym.spaces.Box(0, 10, (1,))
    single_observation_space = gym.spaces.Dict(rgb=gym.spaces.Box(0, 255, (8, 8, 3), np.uint8))

    def __init__(self, final_key):
        self.final_key, self.rgb = final_key, torch.zeros(2, 8, 8, 3, dtype=torch.uint8)

    def reset(self, *, seed=None, options=None):
        return {"rgb": self.rgb.zero_()}, {}

    def step(self, actions):
        self.rgb += 1
        ended = self.rgb[:, 0, 0, 0] == torch.tensor([2, 3])
        infos = {self.final_key: {"rgb": self.rgb.clone()}} if ended.any() else {}
        self.rgb[ended] = 0
        return {"rgb": self.rgb}, torch.ones(2), ended, torch.zeros_like(ended), infos


@pytest.mark.parametrize("key", ["final_obs", "final_observation"])
def test_a_batched_simulators_tensors_stay_tensors(key):
    reward = PerFrame(lambda f, a: f[:, 0, 0, 0] * a[:, 0], 9, inputs=("frames", "actions"))
    envs = rw.wrap(TorchCounters(key), frames_from="rgb", reward=reward)
    envs.reset()
    steps = [envs.step(torch.tensor([[1.0], [10.0]])) for _ in range(4)]
    assert [step[1].tolist() for step in steps] == [[0, 0], [3, 0], [0, 60], [3, 0]]
    assert all(torch.is_tensor(part) for part in (steps[1][0]["rgb"], *steps[1][1:4]))
    assert steps[1][1].dtype == torch.float32


def test_a_batched_simulator_that_loses_the_last_frame_says_so():
    envs = rw.wrap(TorchCounters("other"), frames_from="rgb", reward=PerFrame(Spy()))
    envs.reset()
    envs.step(torch.ones(2, 1))
    with pytest.raises(ValueError, match="last frame is lost"):
        envs.step(torch.ones(2, 1))


class Stepped(Reward):
    def __init__(self, **needs):
        super().__init__()
        self.declare(view=None, info=("t",), **needs)

    def score(self, windows, learn):
        return [window.samples[0].info["t"] + 10 * window.terminated for window in windows]


@every_mode
def test_hidden_envs_give_a_reward_their_own_infos_and_flags(mode):
    short, long = episodes_of(rw.wrap(opaque([2, 3], mode, "terminated"), reward=Stepped()), 8)
    assert (short[:2], long[:2]) == ([[1, 12]] * 2, [[1, 2, 13]] * 2)


@every_mode
def test_a_batch_gives_the_observations_and_actions_of_wrapped_envs(mode):
    options = {"frames_from": "image", "pixels": 4, "frame_stack": 2, "action_scale": True}
    inner = opaque([2, 3], mode)
    ours, theirs = rw.wrap(inner, **options), rw.wrap(opaque([2, 3], mode).env, **options)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    np.testing.assert_equal(ours.reset(), theirs.reset())
    for _ in range(7):
        (*seen, infos), (*expected, their_infos) = ours.step(ZEROS), theirs.step(ZEROS)
        np.testing.assert_equal(seen, expected)
        finals = (list(each.get("final_obs", [])) for each in (infos, their_infos))
        np.testing.assert_equal(*finals)
        if mode is AutoresetMode.DISABLED and seen[3].any():
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": seen[3]}) for e in (ours, theirs))
            )
    assert set(np.ravel(inner.env.envs[0].unwrapped.actions)) == {1}


def test_stacked_observations_of_a_batched_simulator_are_tensors_too():
    envs = rw.wrap(TorchCounters("final_observation"), frame_stack=2)
    envs.reset()
    observations, *_, infos = [envs.step(torch.ones(2, 1)) for _ in range(2)][-1]
    assert torch.equal(observations["rgb"][:, ::3, 0, 0], torch.tensor([[0, 0], [1, 2]]).byte())
    assert infos["final_observation"]["rgb"][0, ::3, 0, 0].tolist() == [1, 2]


def undeclared():
    envs = opaque([3], AutoresetMode.NEXT_STEP)
    envs.metadata = {}
    return envs


@pytest.mark.parametrize(
    ("envs", "options", "message"),
    [
        (lambda: opaque([3], AutoresetMode.SAME_STEP), {}, r"last frame.*rw\.make_vec"),
        (lambda: opaque([3], AutoresetMode.NEXT_STEP), {"action_repeat": 2}, "action_repeat must"),
        (lambda: opaque([3], AutoresetMode.NEXT_STEP), {"frames_from": "rgb"}, "names 'rgb'"),
        (lambda: opaque([3], AutoresetMode.DISABLED), {"reward": Stepped(probe_ends=True)}, "ends"),
        (undeclared, {}, r'metadata\["autoreset_mode"\]'),
        (lambda: gym.make_vec("CartPole-v1", 2), {}, 'render_mode="rgb_array"'),
        (lambda: gym.make_vec("Pendulum-v1", 2), {}, 'render_mode="rgb_array"'),
        (lambda: wrappers.DictInfoToList(gym.make_vec("Counter-v0")), {}, "wrap first"),
        (lambda: wrappers.FlattenObservation(gym.make_vec("Counter-v0")), {"pixels": 8}, "first"),
        (lambda: rw.make_vec("Counter-v0", reward=PerFrame(Spy())), {}, "in one call"),
        (lambda: rw.make_vec("Counter-v0", reward=PerFrame(Spy())).unwrapped, {}, "in one call"),
    ],
)
def test_what_cannot_work_is_refused_when_wrapping(envs, options, message):
    with pytest.raises(ValueError, match=message):
        rw.wrap(envs(), **{"reward": PerFrame(Spy()), **options})


@pytest.mark.parametrize(
    "wrong", [{"num_envs": 0}, {"mode": "fork"}, {"autoreset_mode": "next"}, {"seed": -1}]
)
def test_bad_settings_are_refused(wrong):
    with pytest.raises(ValueError, match=f"(got|mode) {next(iter(wrong.values()))!r}"):
        rw.make_vec("Counter-v0", **wrong)


@settings(max_examples=40)
@given(
    lengths=st.lists(st.lists(st.integers(1, 20), min_size=2, max_size=2), min_size=1, max_size=3),
    ending=st.lists(st.sampled_from(["terminated", "truncated", "both"]), min_size=2, max_size=2),
    repeat=st.sampled_from([1, 1, 2, 3]),
    every=st.tuples(st.integers(1, 7), st.integers(1, 7)),
    window=st.sampled_from([None, 8, "episode"]),
    lag=st.integers(0, 2),
)
def test_every_way_in_pays_the_same(lengths, ending, repeat, every, window, lag):
    terms = [
        PerFrame(Spy(), every[0], weight=0.5),
        PerClip(lambda clips: clips.mean((1, 2, 3, 4)), every[1], 4, window=window),
    ]
    payment = {"reward": terms, "lag": lag}
    options = {"action_repeat": repeat, **payment}
    steps = max(map(sum, lengths)) // repeat + 4

    expected = []
    for own in lengths:
        with rw.wrap(Counter(own, ending), **options) as env:
            expected.append([episode(env)[0] for _ in own])
        with rw.wrap(rw.ToDmEnv(Counter(own, ending)), **options) as env:
            for rewards, length in zip(expected[-1], own, strict=True):
                assert [env.step([0]).reward for _ in range(len(rewards) + 1)] == [None, *rewards]
                offline = rw.score(terms, counted(length), stride=repeat).tolist()
                assert sum(offline) == sum(rewards) if lag else offline == rewards

    def check(envs, run):
        assert [own[:2] for own in run(envs, steps)] == expected
        envs.close()

    check(rw.wrap(DummyVecEnv(counters(lengths, ending)), **options), vec_episodes_of)
    for mode in AutoresetMode:
        envs = SyncVectorEnv(counters(lengths, ending), autoreset_mode=mode)
        check(rw.wrap(envs, **options), episodes_of)
        repeated = counters(lengths, ending, lambda env: Seen(rw.ActionRepeat(env, repeat)))
        envs = Opaque(SyncVectorEnv(repeated, autoreset_mode=mode))
        source = "image" if mode is AutoresetMode.SAME_STEP else None
        check(rw.wrap(envs, frames_from=source, **payment), episodes_of)

    # In torch, by way of the host and on the device. A repeat has to be inside such a simulator.
    on_device = [
        PerFrame(lambda frames: frames[:, 0, 0, 0], every[0], weight=0.5, tensors=True),
        PerClip(lambda c: c.float().mean((1, 2, 3, 4)), every[1], 4, window=window, tensors=True),
    ]
    for mode, reward in itertools.product(AutoresetMode if repeat == 1 else (), (terms, on_device)):
        envs = TensorCounters(lengths, ending, mode, whole=reward is terms)
        check(rw.wrap(envs, frames_from="image", reward=reward, lag=lag), episodes_of)
