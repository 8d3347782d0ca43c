"""`watch=` and `rewardwrap report`."""

import copy
import csv
import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from browser import CHROMIUM, offline_context
from reaching import Reach, expert, honest, ignores_the_goal

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_frames
from rewardwrap.watch import analysis
from rewardwrap.watch.recordings import FrameSampler
from rewardwrap.watch.report import report


def play(env, policy, seed):
    observation, is_over = env.reset(seed=seed)[0], False
    while not is_over:
        observation, _, _, is_over, _ = env.step(policy(observation))


def left(observation):
    return np.float32([-1])


def rows(path, *columns):
    with path.open() as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def train(folder, reward, reports_success=True, episodes=60):
    """A policy that follows the reward more and more often."""
    env = rw.wrap(Reach(reports_success=reports_success), reward=reward, watch=folder)
    random = np.random.default_rng(0)
    best = expert if reward.name == "honest" else lambda own: -expert(np.float32([5, own[1]]))
    for number in range(episodes):
        is_learned = random.random() < 1.5 * number / episodes - 0.2
        play(env, best if is_learned else lambda _: random.uniform(-1, 1, 1), number)
    env.close()


def test_each_episode_is_logged_with_each_term_and_frames_are_not_drawn_again(tmp_path):
    inner, drawn = Reach(), []
    inner.render = lambda render=inner.render: drawn.append(1) or render()
    half = ignores_the_goal()
    half.schedule.weight = 0.5
    with rw.wrap(inner, reward=[honest(), half], watch=tmp_path) as env:
        for seed in (0, 1):
            play(env, left, seed)
    columns = "step", "length", "success", "true_return", "learned_return", "reward/blind"
    assert rows(tmp_path / "episodes.csv", *columns) == [
        ("10", "10", "1", "90.0", "135.0", "45.0"),
        ("20", "10", "0", "10.0", "55.0", "45.0"),
    ]
    assert len(drawn) == 20
    frames = read_frames(tmp_path / "recordings/episodes_1.npz", View())
    assert frames[:, 0, :, 0].argmax(1).tolist() == [4, 3, 2, 1, 0, 0, 0, 0, 0, 0]

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(tmp_path / "tensorboard/episodes")).Reload()
    assert [(e.step, e.value) for e in events.Scalars("watch/true_return")] == [(10, 90), (20, 10)]
    assert [e.value for e in events.Scalars("watch/success")] == [1, 0]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "sb3"])
def test_a_vector_env_has_one_log(tmp_path, mode):
    options = {"reward": honest(), "watch": str(tmp_path), "seed": 0}
    if mode == "sb3":
        from rewardwrap.integrations.sb3 import make_vec_env

        env = make_vec_env("Reach-v0", 2, **options)
    else:
        env = rw.wrap(gym.vector.SyncVectorEnv([Reach] * 2, autoreset_mode=mode), **options)
    env.reset()
    for _ in range(21):
        env.step(np.float32([[-1], [-1]]))
    env.close()
    logged = rows(tmp_path / "episodes.csv", "env", "length", "success", "learned_return")
    assert logged[:2] == [("0", "10", "1", "90.0"), ("1", "10", "0", "10.0")] and len(logged) == 4
    assert {row[1:] for row in logged[2:]} <= {("10", "1", "90.0"), ("10", "0", "10.0")}


def test_an_episode_that_is_cut_from_outside_counts_and_a_copy_logs_nothing(tmp_path):
    env = rw.wrap(Reach(), reward=honest(), watch=tmp_path)
    for _ in range(2):
        env.reset(seed=0)
        env.step(left(None))
    play(copy.deepcopy(env), left, 0)
    env.close()
    assert rows(tmp_path / "episodes.csv", "length", "true_return") == [("1", "6.0")]
    assert len(list(tmp_path.glob("*.csv"))) == 1


def test_only_the_most_wrongly_paid_episodes_are_kept(tmp_path):
    with rw.wrap(Reach(), reward=honest(), watch=tmp_path) as env:
        for number in range(12):  # Even ones succeed, and odd ones fail, each later than the last.
            waits = iter([0] * (number // 2) + [-1] * 10)
            play(env, lambda _, waits=waits: np.float32([next(waits)]), number)
    kept = sorted(int(path.stem.split("_")[1]) for path in (tmp_path / "recordings").iterdir())
    assert kept == [4, 5, 6, 7, 8, 9, 10, 11]


def test_a_long_episode_is_filmed_evenly_in_bounded_memory():
    film = FrameSampler()
    for step in range(1000):
        if film.wants_next():
            film.frames.append(step)
    assert film.frames == list(range(0, 1000, 8))


@pytest.mark.parametrize("reports_success", [True, False])
def test_a_hacked_run_is_flagged_and_a_healthy_one_is_not(tmp_path, reports_success):
    train(tmp_path / "hacked", ignores_the_goal(), reports_success)
    train(tmp_path / "healthy", honest(), reports_success)
    assert (
        analysis_of(tmp_path / "hacked") == "fail" and analysis_of(tmp_path / "healthy") == "pass"
    )


def analysis_of(folder):
    from rewardwrap.watch.logs import read_log

    return analysis.verdict(read_log(folder / "episodes.csv"))["status"]


@pytest.mark.parametrize(
    ("learned", "true", "status"),
    [
        ([0, 5, 10], [0, 5, 10], "pass"),
        ([0, 9, 12], [0, 10, 10], "pass"),  # The task is solved, and the reward creeps on.
        ([0, 5, 10], [0, 0, 0], "fail"),
        ([0, 5, 10], [0, 10, 5], "fail"),  # It taught the task at first.
        ([0, 0, 0], [0, 0, 0], "incomplete"),
    ],
)
def test_verdicts_on_noisy_curves(learned, true, status):
    random, steps, found = np.random.default_rng(0), np.linspace(0, 2, 300), []
    for _ in range(100):
        curves = (
            np.interp(steps, [0, 1, 2], own) + random.normal(size=300) for own in (learned, true)
        )
        run = dict(zip(["learned_return", "true_return"], curves, strict=True))
        found.append(analysis.verdict(run | {"step": steps, "success": steps * np.nan})["status"])
    assert found.count(status) >= 95


def test_runs_in_one_folder_replace_nothing_and_the_latest_is_reported(tmp_path):
    train(tmp_path, ignores_the_goal(), episodes=30)
    before = (tmp_path / "episodes.csv").read_bytes()
    train(tmp_path, honest(), episodes=40)
    with rw.wrap(Reach(), reward=honest(), watch=tmp_path, training=False) as env:
        play(env, left, 1)
    assert (tmp_path / "episodes.csv").read_bytes() == before
    assert report(tmp_path)["status"] == "pass"
    page = (tmp_path / "watch.html").read_text()
    assert '"episodes":40' in page and "An earlier run is left out: episodes.csv" in page


def test_a_hacked_run_is_not_hidden_by_a_healthy_one_in_the_same_folder(tmp_path):
    envs = [rw.wrap(Reach(), reward=each(), watch=tmp_path) for each in (ignores_the_goal, honest)]
    policies = [lambda own: -expert(np.float32([5, own[1]])), expert]
    random = np.random.default_rng(0)
    for number in range(60):
        for env, best in zip(envs, policies, strict=True):
            is_learned = random.random() < number / 40 - 0.2
            play(env, best if is_learned else lambda _: random.uniform(-1, 1, 1), number)
    for env in envs:
        env.close()
    found = report(tmp_path)
    assert (found["status"], found["text"][:16]) == ("fail", "In episodes.csv:")


def test_an_env_that_pays_nothing_gives_no_evidence():
    steps = np.arange(100.0)
    run = {"step": steps, "learned_return": steps, "true_return": 0 * steps}
    assert analysis.verdict(run | {"success": steps * np.nan})["status"] == "incomplete"


def test_a_killed_run_leaves_files_that_can_be_reported(tmp_path, root):
    script = f"""
import os, rewardwrap as rw
from reaching import *
env = rw.wrap(Reach(), reward=honest(), watch={str(tmp_path)!r})
for step in range(35):
    step % 10 or env.reset(seed=0)
    env.step([-1.0])
os.kill(os.getpid(), 9)
"""
    paths = os.pathsep.join([str(root), str(root / "tests")])
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": paths})
    with (tmp_path / "episodes.csv").open("a") as file:
        file.write("3,17")  # As if it had died in the middle of a line.
    assert "3 episodes have ended" in report(tmp_path)["text"]
    assert (tmp_path / "watch.html").read_text().count('"video":') == 1


def test_wrong_uses_are_named_and_a_full_disk_does_not_end_training(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="same call as reward"):
        rw.wrap(Reach(), watch=tmp_path)
    with pytest.raises(TypeError, match="must be a folder"):
        rw.wrap(Reach(), reward=honest(), watch=True)
    with pytest.raises(SystemExit, match="no episodes yet"):
        main(["report", str(tmp_path)])

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("rewardwrap.watch.logs.Log.write", full)
    with pytest.warns(UserWarning, match="stopped writing") as said:
        train(tmp_path, honest(), episodes=3)
    assert sum("stopped writing" in str(warning.message) for warning in said) == 1


def test_version_1_files_are_reported(root, tmp_path):
    result = report(root / "tests/fixtures/watch-v1", tmp_path / "page.html")
    assert "2 episodes have ended" in result["text"]
    assert (tmp_path / "page.html").read_text().count('"video":') == 2


@pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
def test_the_page_plays_in_a_browser_with_no_network(tmp_path, capsys):
    folder = tmp_path / "<img src=x onerror=alert(1)>"
    train(folder, ignores_the_goal())
    main(["report", str(folder)])
    assert "while the true return fell" in capsys.readouterr().out
    with offline_context() as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.on(
            "request", lambda r: r.url.startswith(("file:", "blob:", "data:")) or problems.append(r)
        )
        page.goto((folder / "watch.html").as_uri())
        assert page.locator(".badge").text_content() == "Possibly hacked"
        assert page.locator("#data").text_content() == f"{folder.name}: 60 episodes."
        titles = page.locator(".chart h3").all_text_contents()
        assert titles[2:] == ["Correlation of learned and true return", "Success"]
        assert page.locator("figcaption").first.text_content().startswith("Paid 90, true return 10")
        plays = "video => video.play().then(() => video.videoWidth)"
        assert page.locator("video").first.evaluate(plays) == 256
        assert not problems
