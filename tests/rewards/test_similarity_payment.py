"""What `similarity` pays, under encoders whose numbers can be worked out by hand."""

import json

import numpy as np
import pytest
import torch
from dials import Dial, Level, video
from fakes import Counter, counted, episode
from hypothesis import given
from hypothesis import strategies as st

import rewardwrap as rw
from rewardwrap.rewards.scores import compare, projected


def cos(*degrees):
    return np.cos(np.radians(degrees))


def distance_to(level, frames=1, **options):
    """Pays minus the distance between a clip's pixel values and `level`."""
    options = {"image": video(level)[0], "score": "neg_distance", **options}
    return rw.rewards.Similarity(Level(frames), **options)


@pytest.mark.parametrize(
    ("score", "expected"),
    {"cosine": 1, "dot": 2, "max_cosine": 0.5, "neg_mse": -0.7071, "exp_neg_mse": 0.4931}.items(),
)
def test_scores(score, expected):
    value = compare(score, torch.tensor([[1.0, 0]]), torch.tensor([[2.0, 0]]))
    assert value.item() == pytest.approx(expected, abs=1e-4)
    assert compare(score, torch.zeros(1, 2), torch.zeros(1, 2)).isfinite()


def test_a_sentence_an_image_and_several_averaged():
    for goal in ({"text": "3"}, {"text": ["2", "4"]}, {"image": list(video(1, 5))}):
        reward = rw.rewards.Similarity(Dial(), **goal)
        assert rw.score(reward, counted(3)) == pytest.approx(cos(60, 30, 0), abs=1e-6)


def test_each_episode_has_its_own_goal():
    env = rw.wrap(
        Counter(2), reward=rw.rewards.Similarity(Dial(), text={0: "1", 1: "4"}, goal_key="k")
    )
    with pytest.raises(KeyError, match="needs 'k'"):
        env.reset()
    for goal, expected in [(1, cos(90, 60)), (0, cos(0, 30)), (1, cos(90, 60))]:
        env.reset(options={"k": goal})
        assert [env.step(0)[1], env.step(0)[1]] == pytest.approx(expected, abs=1e-6)


@given(st.floats(0, 1), st.integers(0, 999))
def test_the_baseline_projection_equals_vlm_rms_matrix(alpha, seed):
    vectors = np.random.default_rng(seed).normal(size=(5, 4))
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    goal, line = units[1:3].mean(0), units[1:3].mean(0) - units[3:].mean(0)
    matrix = alpha * np.outer(line, line) / (line @ line) + (1 - alpha) * np.eye(4)
    expected = 1 - 0.5 * np.sum((matrix @ (units[0] - goal)) ** 2)
    assert projected(*torch.tensor(vectors).split([1, 2, 2]), alpha).item() == pytest.approx(
        expected
    )


def test_a_baseline_keeps_only_the_way_to_the_goal():
    reward = rw.rewards.Similarity(Dial(), text="0", baseline="6", alpha=1)
    assert rw.score(reward, video(0, 0, 2, 3, 6)) == pytest.approx([1, 0.875, 0.5, -1], abs=1e-6)
    with pytest.raises(ValueError, match="same as the goal"):
        rw.score(rw.rewards.Similarity(Dial(), text="1", baseline="1"), counted(1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [-2, -1, 0, -1]),
        ({"every": 3}, [0, 0, -3, -1]),
        ({"pay": "change"}, [1, 1, 1, -1]),
        ({"pay": "change", "gamma": 0.5, "every": 2}, [0, 2 + 1.5, 0, 1 - 0.5]),
        ({"pay": "end", "every": 2}, [0, 0, 0, -1]),
        ({"pay": "end", "every": 2, "standardise": {"mean": -3, "std": 4}}, [0, 0, 0, 0.5]),
    ],
)
def test_the_score_its_change_or_only_the_last(options, expected):
    reward = distance_to(3, **options)
    env = rw.wrap(Counter(4, ["terminated", "truncated"]), reward=reward)
    assert [episode(env)[0] for _ in range(2)] == [expected] * 2
    assert rw.score(reward, counted(4)).tolist() == expected


def test_the_raw_score_stays_in_info():
    infos = episode(rw.wrap(Counter(2), reward=distance_to(3, pay="change")))[1]
    assert [info["reward/similarity/raw"] for info in infos] == [-2, -1]


@pytest.mark.parametrize(
    ("options", "clips"),
    [
        ({}, [[2, 4], [6, 8], [9, 9]]),
        ({"window": 8}, [[2, 4], [4, 8], [6, 9]]),
        ({"window": "episode"}, [[0, 4], [0, 8], [0, 9]]),
        ({"pay": "end"}, [[0, 9]]),
    ],
)
def test_windows_against_a_goal_video(options, clips):
    reward = distance_to(0, 2, image=None, video=video(1, 7, 7, 5), every=4, **options)
    env = rw.wrap(Counter(9), reward=reward)
    expected = [-np.hypot(first - 1, last - 5) for first, last in clips]
    for _ in range(2):
        assert [value for value in episode(env)[0] if value] == pytest.approx(expected)
    assert reward.encoder.calls == [[[1, 5]], *[[clip] for clip in clips] * 2]


def test_statistics_standardise_any_term_and_keep_the_raw_score(tmp_path):
    def brightness(frames):
        return frames[:, 0, 0, 0]

    path, videos = tmp_path / "statistics.json", [video(9, 1, 1), video(9, 5, 5)]
    fitted = rw.fit_statistics(rw.rewards.PerFrame(brightness, weight=7, every=2), videos, path)
    assert (fitted.mean, fitted.std, fitted.count) == (3, 2, 4)
    env = rw.wrap(Counter(3), reward=rw.rewards.PerFrame(brightness, standardise=path, weight=10))
    for _ in range(2):
        rewards, infos = episode(env)
        assert rewards == [-10, -5, 0]
        assert [info["reward/per_frame/raw"] for info in infos] == [1, 2, 3]
    assert rw.fit_statistics(env, videos) == fitted


def test_statistics_skip_the_steps_on_which_nothing_is_scored():
    fitted = rw.fit_statistics(distance_to(0, pay="end", every=2), [counted(5), counted(9)])
    assert (fitted.mean, fitted.std, fitted.count) == (-7, 2, 2)


@pytest.mark.parametrize(
    "change", [{"score": "dot"}, {"image": video(1)[0]}, {"size": 4}, {"pay": "change"}]
)
def test_statistics_refuse_other_settings(tmp_path, change):
    rw.fit_statistics(distance_to(3), counted(4), tmp_path / "s.json")
    with pytest.raises(ValueError, match=f"fitted with {next(iter(change))}="):
        rw.score(distance_to(3, standardise=tmp_path / "s.json", **change), counted(1))


def test_constant_scores_and_broken_files_are_refused(tmp_path):
    with pytest.raises(ValueError, match="do not vary"):
        rw.fit_statistics(distance_to(3), video(1, 1, 1))
    for fields in [[], {"mean": 0, "std": 1}, {"format_version": 1, "mean": 0, "std": 0}]:
        (tmp_path / "s.json").write_text(json.dumps(fields))
        with pytest.raises(ValueError, match=r"Cannot read .*s\.json"):
            distance_to(3, standardise=tmp_path / "s.json")
