import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Counter, Spy, counted, earned, episode
from hypothesis import given
from hypothesis import strategies as st

import rewardwrap as rw
from rewardwrap.engine import inputs
from rewardwrap.rewards import PerClip, PerFrame, Reward


@pytest.mark.parametrize("ending", ["terminated", "truncated"])
def test_per_step_values_are_paid_as_a_sum_when_due_and_at_the_end(ending):
    spy = Spy()
    env = rw.wrap(Counter(5, ending), reward=PerFrame(spy, every=2))
    for _ in range(2):
        rewards, infos = episode(env)
        assert rewards == [0, 1 + 2, 0, 3 + 4, 5]
        credits = [info["step_rewards"].tolist() for info in infos]
        assert credits == [[0, 0], [1, 2], [0, 0], [3, 4], [0, 5]]
        assert (infos[-1]["env_return"], infos[-1]["learned_return"]) == (5, 15)
    assert spy.calls == [[1, 2], [3, 4], [5]] * 2


def test_only_a_clips_frames_are_rendered():
    spy = Spy()
    env = rw.wrap(Counter(21), reward=PerClip(spy, every=8, frames=4))
    for _ in range(2):
        rewards, infos = episode(env)
        assert {t: r for t, r in enumerate(rewards, 1) if r} == {8: 8, 16: 16, 21: 21}
        assert infos[7]["step_rewards"] == [8]
    assert spy.calls == [[[2, 4, 6, 8]], [[10, 12, 14, 16]], [[18, 20, 21, 21]]] * 2
    assert env.unwrapped.rendered == [*range(2, 21, 2), 21] * 2


@pytest.mark.parametrize(
    ("options", "clip"),
    [
        ({"every": 10, "frames": 3}, [64, 67, 70]),
        ({"every": 2, "frames": 4}, [69, 69, 70, 70]),
        ({"every": 1000, "frames": 2}, [70, 70]),
        ({"every": 1, "frames": 8, "window": 8}, list(range(63, 71))),
        ({"every": 10, "frames": 2, "window": 40}, [50, 70]),
        ({"every": 10, "frames": 8, "window": "episode"}, list(range(0, 71, 10))),
    ],
)
def test_the_clip_at_step_70(options, clip):
    spy = Spy()
    env = rw.wrap(Counter(70), reward=PerClip(spy, **options))
    for _ in range(2):
        episode(env)
        assert spy.calls[-1] == [clip]


def test_weights_add_up_and_every_step_has_the_same_keys():
    terms = [PerFrame(Spy(), name="a", weight=2), PerClip(Spy(), 2, 1, name="b", weight=-10)]
    rewards, infos = episode(rw.wrap(Counter(3), reward=terms, env_weight=0.5))
    assert rewards == [2 + 0.5, 4 - 20 + 0.5, 6 - 30 + 0.5]
    assert infos[0] == {
        "t": 1,
        "env_reward": 1,
        "learned_reward": 2,
        "env_return": 1,
        "learned_return": 2,
        "step_rewards": [2],
        **{"reward/a": 2, "reward/a/score": 1, "reward/a/scored": 1},
        **{"reward/b": 0, "reward/b/score": 0, "reward/b/scored": 0},
    }
    assert infos[1].keys() == infos[0].keys() == infos[2].keys()


def test_the_policy_and_the_rewards_share_one_render():
    terms = [PerFrame(Spy(), name="a", size=4), PerFrame(Spy(), name="b")]
    env = rw.wrap(Counter(4), action_repeat=2, pixels=6, reward=terms)
    assert episode(env)[0] == [4, 8]
    assert env.unwrapped.rendered == [0, 2, 4]


def test_start_step_counts_over_episodes_and_nothing_is_rendered_before_it():
    env = rw.wrap(Counter(3), reward=PerFrame(Spy(), every=3, start_step=5))
    assert [episode(env)[0] for _ in range(3)] == [[0, 0, 0], [0, 0, 2 + 3], [0, 0, 6]]
    assert env.unwrapped.rendered == [2, 3, 1, 2, 3]


def test_switching_a_term_off_and_on():
    spy = Spy()
    env = rw.wrap(Counter(6), reward=PerFrame(spy, start_step=1000))
    env.reset()
    paid = []
    for switch in (rw.enable, rw.disable, rw.enable):
        switch(gym.wrappers.RecordEpisodeStatistics(env), "per_frame")
        paid += [env.step([0])[1] for _ in range(2)]
    assert paid == [1, 2, 0, 0, 5, 6]
    assert env.unwrapped.rendered == [1, 2, 5, 6]
    assert spy.calls == [[1], [2], [5], [6]]
    with pytest.raises(ValueError, match="Choose from: per_frame"):
        rw.disable(env, "other")


def test_actions_are_those_that_led_to_the_frames():
    def product(frames, actions):
        return frames[:, 0, 0, 0] * actions[:, 0]

    reward = PerFrame(product, every=2, inputs=("frames", "actions"))
    env = rw.wrap(Counter(2), reward=reward)
    env.reset()
    action = np.array([3.0])
    env.step(action)
    action[0] = -1  # A trainer may reuse its buffer.
    assert env.step(action)[4]["step_rewards"].tolist() == [3, -2]
    assert rw.score(reward, counted(2), actions=[[3], [-1]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="needs actions"):
        rw.score(reward, counted(2))
    for wrong in ([[3]], [[3]] * 3):
        with pytest.raises(ValueError, match="T - 1 actions"):
            rw.score(reward, counted(2), actions=wrong)


class Informed(Reward):
    extras = ("ended",)

    def __init__(self):
        super().__init__()
        self.declare(view=None, info=("t",), reset_info=("scale",))

    def score(self, windows, learn):
        (window,) = windows
        window.extras["ended"] = window.terminated
        return [window.samples[0].info["t"] * window.episode.first.info["scale"]]


def test_a_reward_can_use_info_and_end_flags_without_frames():
    env = rw.wrap(Counter(2, "terminated", render_mode=None), reward=Informed())
    env.reset(options={"scale": 10})
    steps = [env.step([0]) for _ in range(2)]
    assert [(step[1], step[4]["reward/reward/ended"]) for step in steps] == [(10, 0), (20, 1)]
    with pytest.raises(KeyError, match="needs 'scale'"):
        rw.wrap(Counter(), reward=Informed()).reset()
    with pytest.raises(ValueError, match="needs info"):
        rw.score(Informed(), counted(2))


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize(
    ("returned", "message"),
    [([np.nan], "NaN"), ([np.inf], "infinity"), ([[1.0]], r"shape \(1, 1\)"), (1.0, r"shape \(\)")],
)
def test_a_bad_score_raises_and_names_the_term(returned, message, lag):
    env = rw.wrap(Counter(), reward=PerFrame(lambda _: returned, name="mine"), lag=lag)
    with env, pytest.raises(ValueError, match=f"'mine'.*{message}"):
        episode(env)


def test_a_function_may_return_a_tensor():
    reward = PerFrame(lambda frames: torch.ones(len(frames), requires_grad=True).bfloat16())
    assert episode(rw.wrap(Counter(2), reward=reward))[0] == [1, 1]


def test_evaluation_pays_the_env_and_reports_the_rest():
    reward = PerFrame(Spy())
    rewards, infos = episode(rw.wrap(Counter(3), reward=reward, training=False))
    assert (rewards, infos[-1]["learned_return"], reward.schedule.steps) == ([1, 1, 1], 6, 0)


def test_lag_pays_whole_windows_late_while_the_env_steps_on():
    gate, spy = threading.Event(), Spy()
    reward = PerFrame(lambda frames: gate.wait(10) * spy(frames), every=2)
    with rw.wrap(Counter(7), reward=reward, lag=1) as env:
        env.reset()
        assert [env.step([0])[1] for _ in range(3)] == [0, 0, 0]
        assert (spy.calls, env.engine.uncredited()[0]) == ([], 3)
        gate.set()
        steps = [env.step([0]) for _ in range(4)]
    assert [step[1] for step in steps] == [1 + 2, 0, 3 + 4, 5 + 6 + 7]
    assert [step[4]["step_rewards"].tolist() for step in steps] == [
        [1, 2, 0, 0],
        [0, 0, 0, 0],
        [3, 4, 0, 0],
        [0, 5, 6, 7],
    ]
    assert not [t for t in threading.enumerate() if t.name.startswith("rewardwrap")]


def test_flush_hands_out_credit_once_and_leaves_payment_alone():
    env = rw.wrap(Counter(4), reward=PerFrame(Spy(), every=4))
    env.reset()
    paid = [env.step([0])[1] for _ in range(2)]
    assert [env.engine.flush().tolist() for _ in range(2)] == [[[0, 0, 1, 2]], [[0, 0, 0, 0]]]
    steps = [env.step([0]) for _ in range(2)]
    assert paid + [step[1] for step in steps] == [0, 0, 0, 10]
    assert steps[-1][4]["step_rewards"].tolist() == [0, 0, 3, 4]


def test_frames_past_the_budget_are_scored_early_and_paid_on_time(monkeypatch):
    monkeypatch.setattr(inputs, "FRAME_BUDGET", 2 * 8 * 8 * 3)
    spy = Spy()
    rewards, infos = episode(rw.wrap(Counter(5), reward=PerFrame(spy, every=5)))
    assert spy.calls == [[1, 2], [3, 4], [5]]
    assert (rewards, earned(infos)) == ([0, 0, 0, 0, 15], [1, 2, 3, 4, 5])


def test_a_reset_in_mid_episode_carries_nothing_over_and_a_habit_of_it_warns():
    spy = Spy()
    env = rw.wrap(Counter(9), reward=PerClip(spy, 2, 2))
    with pytest.warns(UserWarning, match="episode_length="):
        for _ in range(4):
            env.reset()
            assert [env.step([0])[1] for _ in range(3)] == [0, 2, 0]
    assert spy.calls == [[[1, 2]]] * 4


def test_misuse_is_refused():
    env = rw.wrap(Counter(1), reward=PerFrame(Spy()))
    episode(env)
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0])
    with pytest.raises(ValueError, match="in one call"):
        rw.wrap(env, action_repeat=2)
    for option in ({"training": False}, {"env_weight": 1}, {"lag": 1}):
        with pytest.raises(ValueError, match="would not change"):
            rw.wrap(env, **option)
        rw.wrap(rw.wrap(Counter(1), reward=PerFrame(Spy()), **option), frame_stack=2, **option)
    with pytest.raises(ValueError, match="different names"):
        rw.wrap(Counter(), reward=[PerFrame(Spy()), PerFrame(Spy())])


@pytest.mark.parametrize("options", [{"action_repeat": 2}, {"reward": PerFrame(Spy())}])
def test_hindsight_relabelling_cannot_bypass_a_changed_reward(options):
    inner = Counter()
    inner.compute_reward = lambda *goals: 1.0
    with pytest.raises(NotImplementedError, match="compute_reward cannot"):
        rw.wrap(inner, **options).get_wrapper_attr("compute_reward")(0, 0, {})


@given(
    lengths=st.lists(st.integers(1, 150), min_size=2, max_size=3),
    ending=st.sampled_from(["terminated", "truncated", "both"]),
    repeat=st.integers(1, 4),
    every=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    frames=st.integers(1, 5),
    window=st.sampled_from([None, 12, "episode"]),
    lag=st.integers(0, 2),
)
def test_live_and_offline_scores_agree(lengths, ending, repeat, every, frames, window, lag):
    terms = [
        PerFrame(Spy(), every[0], weight=0.5),
        PerClip(lambda clips: clips.mean((1, 2, 3, 4)), every[1], frames, window=window),
    ]
    with rw.wrap(Counter(lengths, ending), action_repeat=repeat, reward=terms, lag=lag) as env:
        for length in lengths:
            rewards, infos = episode(env)
            credit = earned(infos)
            video = counted(length)
            assert credit == pytest.approx(rw.score(terms, video, stride=repeat, per_step=True))
            assert sum(rewards) == pytest.approx(sum(credit))
            assert lag or rewards == pytest.approx(rw.score(terms, video, stride=repeat))
