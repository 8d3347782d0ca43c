import math

import fakes
import numpy as np
import ot
import pytest
from dials import Dial, Level, video
from fakes import Counter, episode
from hypothesis import given
from hypothesis import strategies as st

import rewardwrap as rw
from rewardwrap.engine import inputs
from rewardwrap.media.statistics import Statistics
from rewardwrap.rewards.tracking import SETTINGS, demos
from rewardwrap.rewards.tracking.alignment import Orca, best_start, smoothed
from rewardwrap.rewards.tracking.transport import in_band, transport_costs

sides, seeds = st.integers(1, 12), st.integers(0, 999)


def tracking(demo, align, **options):
    """A frame scores minus its difference from a demo's frame."""
    options = {"encoder": Level(), "score": "neg_distance", **options}
    return rw.rewards.Tracking(demo, align=align, **options)


def earned(reward, *levels):
    return rw.score(reward, video(*levels), per_step=True).tolist()


def test_by_time_holds_the_last_frame_and_starts_over_each_episode():
    env = rw.wrap(Counter([5, 2, 3], "terminated"), reward=tracking(video(0, 3, 2, 1), "time"))
    assert [episode(env)[0] for _ in range(3)] == [[-2, 0, -2, -3, -4], [-2, 0], [-2, 0, -2]]


def test_a_demo_is_thinned_by_stride_or_to_a_count_and_keeps_its_end():
    demo = video(0, 1, 2, 3, 4, 5, 6, 7)
    assert earned(tracking(demo, "time", stride=3), 0, 0, 0, 0, 0) == [-3, -6, -7, -7]
    assert earned(tracking(demo[:7], "time", demo_frames=3), 0, 0, 0, 0) == [-3, -6, -6]


def test_several_demos_return_what_the_best_one_does():
    # Alone, they pay 0, -3, -3 and -1, -1, 0. The best totals so far are 0, -2, -2.
    both = tracking([video(0, 1, 5, 6), video(0, 2, 3, 3)], "time")
    assert earned(both, 0, 1, 2, 3) == [0, -2, 0]
    both = tracking([video(9, 9, 9), video(0, 1, 2)], "ot", scale=1)
    assert earned(both, 0, 1, 2) == pytest.approx([0, 0])


def test_best_start_waits_and_then_follows():
    # The first frame matches at step 2, so the targets of frames 0..4 are 0, 0, 0, 1, 2.
    assert earned(tracking(video(5, 7, 9), "initial"), 0, 1, 5, 6, 6) == [-4, 0, -1, -3]
    # A lone 5 at step 1 fools "initial". The sequence fits at the last start that there is.
    levels = (0, 5, 0, 4, 7, 9)
    assert earned(tracking(video(5, 7, 9), "initial"), *levels) == [0, -7, -5, -2, 0]
    assert earned(tracking(video(5, 7, 9), "sequence"), *levels) == [0, -5, -1, 0, 0]


@pytest.mark.parametrize("offset", [-10, 10])
def test_weighting_favours_early_starts_whatever_the_sign(offset):
    scores = offset + np.array([[0, 1], [0.9, 2], [0, 3], [1, 4]])
    assert best_start(scores, 1, 1.0) - offset == pytest.approx([0, 0.9, 0, 1])
    assert best_start(scores, 1, 0.9) - offset == pytest.approx([0, 0.9, 3, 4])


def test_orca_on_a_worked_example():
    cost = -np.log([[1, 0.5, 0.1], [0.5, 1, 0.5], [0.1, 0.5, 1]])
    assert Orca(1, 1).advance(cost) == pytest.approx([0.05, 0.5, 1])


def test_orca_wants_the_order_kept_and_the_goal_held():
    reward = tracking(video(0, 2, 4), "orca", temperature=1)
    assert np.log(earned(reward, 0, 2, 4, 4, 1)) == pytest.approx([-2, 0, 0, -3])
    assert np.log(earned(reward, 0, 4, 4)) == pytest.approx([-2, -2])


@pytest.mark.parametrize("unit", [1, 20])
def test_orca_takes_its_temperature_from_the_demo_so_the_scale_of_costs_does_not_matter(unit):
    # Staying at 0 costs 3 units on average, so three frames give a temperature of 3 units.
    reward = tracking(video(0, 2 * unit, 4 * unit), "orca")
    assert np.log(earned(reward, 0, 0)) == pytest.approx([-(2 + 4) / 3])
    assert np.log(earned(reward, 0, 2 * unit, 4 * unit)) == pytest.approx([-2 / 3, 0])


def test_orca_takes_a_demo_in_which_nothing_moves():
    assert np.log(earned(tracking(video(4), "orca"), 0, 3)) == pytest.approx([-1])


def test_orca_pays_far_less_once_the_agent_leaves_a_goal_that_the_demo_holds():
    # Five frames give a temperature of 5 * 9 / 3. Twenty would pay exp(-0.15) for leaving.
    reward = tracking(video(0, *[9] * 39), "orca")
    assert np.log(earned(reward, 0, 9, 0)) == pytest.approx([0, -9 / 15])


def test_the_default_encoder_sees_where_things_are():
    settings = rw.rewards.Tracking(video(0, 1)).settings
    assert settings["encoder"] == {"model": "dinov2", "tokens": "patches"}


def test_statistics_of_the_first_release_keep_its_defaults(tmp_path):
    demo, path = video(0, *[9] * 39), tmp_path / "statistics.json"
    old = {"type": "tracking", "encoder": "Level", "temperature": None, "demo_frames": None}
    Statistics(0, 1, settings=old).save(path)
    reward = tracking(demo, "orca", standardise=path)
    first = tracking(demo, "orca", temperature=1, smoothing=3, demo_frames=20)
    assert earned(reward, 0, 9, 9, 9, 8) == earned(first, 0, 9, 9, 9, 8)
    assert np.log(earned(reward, 0, 9, 9, 9, 8))[-1] == pytest.approx(-1 / 3)
    Statistics(0, 1, settings=old | {"encoder": "dinov2"}).save(path)
    assert rw.rewards.Tracking(demo, standardise=path).settings["encoder"] == "dinov2"

    fitted = rw.fit_statistics(tracking(demo, "orca"), [video(0, 9, 0)], path)
    assert fitted.mean == pytest.approx((1 + math.exp(-9 / 15)) / 2)
    reward = tracking(demo, "orca", standardise=path)
    assert earned(reward, 0, 9, 0) == pytest.approx([1, -1])


@given(sides, sides, st.integers(1, 4), st.integers(1, 5), seeds)
def test_orca_equals_its_recurrence_however_it_is_fed(steps, frames, span, chunk, seed):
    cost = np.random.default_rng(seed).random((steps, frames))
    covered, expected = [0.0] * frames, []
    for t in range(steps):
        before = 1.0
        for j in range(frames):
            mean = np.mean([cost[max(t - h, 0), max(j - h, 0)] for h in range(span)])
            reach = before * math.exp(-mean / 0.7)
            before = covered[j] = max(covered[j], reach)
        expected.append(reach)
    orca = Orca(0.7, span)
    ours = [orca.advance(cost[t : t + chunk]) for t in range(0, steps, chunk)]
    assert np.concatenate(ours) == pytest.approx(expected, rel=1e-9)


def test_smoothing_looks_ahead_along_the_diagonal():
    assert smoothed(np.array([[0.0, 2], [4, 6], [8, 10]]), 2).tolist() == [[3, 4], [7, 8], [9, 10]]


@pytest.mark.filterwarnings("ignore:Sinkhorn did not converge")
@given(sides, sides, st.sampled_from([None, 1, 3]), st.sampled_from([0.1, 2, 500]), seeds)
def test_transport_equals_pot_even_where_the_plain_kernel_underflows(
    steps, frames, band, top, seed
):
    cost = top * np.random.default_rng(seed).random((steps, frames))
    masked = cost if band is None else np.where(in_band(steps, frames, band), cost, np.inf)
    plan = ot.sinkhorn([], [], masked, 0.01, "sinkhorn_log", numItermax=100, stopThr=0)
    assert transport_costs(cost, 0.01, 100, band) == pytest.approx((plan * cost).sum(1), rel=1e-6)


@given(st.integers(1, 40), st.integers(1, 40))
def test_the_narrowest_band_holds_a_plan(steps, frames):
    assert ot.emd2([], [], 1.0 - in_band(steps, frames, 1)) == pytest.approx(0, abs=1e-12)


def test_only_the_band_cares_about_order():
    assert in_band(4, 4, 1).tolist() == (abs(np.subtract.outer(range(4), range(4))) <= 1).tolist()
    demo, backwards = video(0, 1, 2, 3, 4), (5, 4, 3, 2, 1)
    assert earned(tracking(demo, "ot", scale=1), *backwards) == pytest.approx([0] * 4)
    banded = tracking(demo, "temporal_ot", scale=1, band=1, smoothing=1, iterations=5000)
    # The best that the band allows is to swap the middle two, at costs of 3, 0, 0 and 3.
    assert sum(earned(banded, *backwards)) == pytest.approx(-6 / 4, abs=0.01)


@pytest.mark.parametrize("steps", [1, 3, 30])
def test_standing_still_returns_minus_ten_at_any_length(steps):
    values = earned(tracking(video(1, 2, 4, 9), "ot"), *[1] * (steps + 1))
    assert values == pytest.approx([-10 / steps] * steps)


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("align", SETTINGS)
def test_live_equals_offline_even_when_frames_are_scored_early(align, lag, monkeypatch):
    options = {"encoder": Dial(), "score": "cosine", "standardise": {"mean": 1, "std": 2}}
    reward = tracking([video(0, 2, 3, 5), video(1, 1, 4)], align, **options)
    expected = {length: earned(reward, *range(length + 1)) for length in (9, 1, 4)}
    monkeypatch.setattr(inputs, "FRAME_BUDGET", 2 * 8 * 8 * 3)
    env = rw.wrap(Counter([9, 1, 4], ["truncated", "terminated"]), reward=reward, lag=lag)
    for values in expected.values():
        rewards, infos = episode(env)
        assert fakes.earned(infos) == pytest.approx(values, abs=1e-6)
        assert sum(rewards) == pytest.approx(sum(values), abs=1e-5)
    env.close()


def test_what_flushed_steps_earned_goes_to_the_last_step():
    reward = tracking(video(0, 5), "ot", scale=4, standardise={"mean": -1, "std": 1})
    env = rw.wrap(Counter(4), reward=reward)
    env.reset()
    env.step(0), env.step(0)
    assert not env.engine.flush().any()
    _, paid, _, _, info = [env.step(0) for _ in range(2)][-1]
    assert paid == pytest.approx(-3 - 2 - 1 - 0)
    assert info["step_rewards"][-4:] == pytest.approx([0, 0, -2 + 1, -1 - 4 - 3 + 3])


def test_a_demo_for_each_episode_is_embedded_once_and_only_if_used():
    encoder, goals = Level(), {"up": video(0, 9), "down": video(0, 0), "unused": video(7, 7)}
    reward = tracking(goals, "time", goal_key="task", encoder=encoder)
    for task, expected in [("up", -8), ("down", -1), ("up", -8)]:
        assert rw.score(reward, video(0, 1), options={"task": task}).tolist() == [expected]
    assert [call for call in encoder.calls if len(call) == 2] == [[[0], [9]], [[0], [0]]]


@pytest.mark.parametrize(
    ("align", "options", "message"),
    [
        ("orka", {}, "Did you mean 'orca'"),
        ("ot", {"band": 3}, "belongs to \\['temporal_ot'\\]"),
        ("ot", {"every": 8}, "whole episode"),
        ("ot", {"epsilon": 0}, "above 0"),
        ("orca", {"score": "dot"}, "needs a cost"),
        ("time", {"encoder": Level(frames=4)}, "single frames"),
        ("time", {"stride": 2, "demo_frames": 2}, "takes the place"),
        ("orca", {"stride": 2}, "takes no stride"),
        ("time", {"goal_key": "task"}, "dict of goals"),
        ("time", {}, "may have 3 frames"),
    ],
)
def test_bad_arguments_are_refused_at_once(align, options, message, monkeypatch):
    monkeypatch.setattr(demos, "MAX_FRAMES", 3)
    with pytest.raises(ValueError, match=message):
        tracking(video(0, 1, 2, 3), align, **options)
