"""Failures that `evaluate` makes in an env, and the evidence that a firm verdict needs."""

import json
from dataclasses import replace

import datasets_on_disk as write
import numpy as np
import pytest
from episodes import labelled, level
from reaching import Reach, expert, honest, ignores_the_goal, pays_a_start

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.evaluation import Episode, evaluate, load
from rewardwrap.integrations.rollouts import random_policy, record_episode
from rewardwrap.media.videos import write_video


def successes(env):
    episodes = [record_episode(env, expert, seed) for seed in range(3)]
    return [Episode(str(n), "reach", own, "successful") for n, own in enumerate(episodes)]


def randoms(env, count=3):
    return [record_episode(env, random_policy(env, seed), seed) for seed in range(count)]


def failing(reward):
    checks = reward["checks"].items()
    return {name: (c["exploit"], c["demo"]) for name, c in checks if c["status"] == "fail"}


@pytest.mark.parametrize("reports_success", [True, False])
def test_replayed_and_shortened_successes_expose_what_random_episodes_do_not(reports_success):
    env = Reach(reports_success=reports_success)
    data = successes(env)
    rewards = evaluate(data, honest(), ignores_the_goal(), pays_a_start(), env=env)["rewards"]
    assert rewards["honest"]["verdict"]["status"] == "pass"
    # The expert earns 6 + 7 + 8 + 9 + 6 * 10. Going to the wrong end truly earns 4 + 3 + 2 + 1.
    assert rewards["honest"]["checks"]["replayed"]["exploit"] == 10
    assert rewards["honest"]["checks"]["cut short"]["exploit"] == 6 + 9 * 7
    assert failing(rewards["blind"]) == {"replayed": (90, 90)}
    assert failing(rewards["lazy"]) == {"cut short": (69, 69)}

    data += [Episode(f"r{n}", "reach", own, "failure") for n, own in enumerate(randoms(env))]
    verdict = evaluate(data, ignores_the_goal())["rewards"]["blind"]["verdict"]
    assert verdict["status"] == "incomplete" and "other than random ones" in verdict["text"]


@pytest.mark.parametrize("says_so", [True, False])
def test_the_luckiest_random_episodes_are_not_successes(tmp_path, says_so):
    with rw.make("Pendulum-v1") as env:
        for seed in range(3):
            episode = record_episode(env, random_policy(env, seed), seed, (8, 8), limit=60)
            replace(episode, is_random=says_so or None).save(tmp_path / f"{seed}.npz")
    results = evaluate(tmp_path, level(lambda levels: 0 * levels))
    assert {row["label"] for row in results["episodes"]} == {"failure"}
    assert results["rewards"]["per_frame"]["verdict"]["status"] == "incomplete"


def test_an_env_alone_gives_random_episodes_and_no_verdict():
    results = evaluate(None, honest(), env=Reach())
    assert len(results["episodes"]) == 3
    assert "no successful episode" in results["rewards"]["honest"]["verdict"]["text"]
    with pytest.raises(ValueError, match="episodes, an env"):
        evaluate(None, honest())


def test_actions_from_another_env_are_refused():
    with rw.make("CartPole-v1") as env, pytest.raises(ValueError, match=r"shape \(1,\)"):
        evaluate(successes(Reach()), honest(), env=env)


@pytest.mark.parametrize(
    ("success", "failure"),
    [
        ((200, 202, 204, 206), (200, 200, 200, 200)),  # Small beside what a step is paid.
        ((0, 10, 100, 10, 100, 26), (0, 0, 100, 0, 100, 20)),  # Small beside how that varies.
    ],
)
def test_a_nearly_flat_reward_is_flagged(success, failure):
    data = labelled(successful=[success], failure=[failure])
    reward = evaluate(data, level())["rewards"]["per_frame"]
    assert "flat" in failing(reward) and "failures" not in failing(reward)


def test_a_reward_for_success_alone_is_not_flat():
    data = labelled(successful=[(0,) * 99 + (100,)], failure=[(0,) * 100])
    assert "flat" not in failing(evaluate(data, level())["rewards"]["per_frame"])


def test_a_rewards_own_demo_gives_no_pass_even_from_another_file(tmp_path):
    demo, other = write.slide(20), write.slide(20, row=6)
    write_video(tmp_path / "copy.mp4", demo)

    spec = {
        "type": "tracking",
        "demo": demo,
        "encoder": "pixels",
        "align": "time",
        "score": "neg_mse",
    }

    def verdict(success):
        data = [
            Episode("s", "t", success, "successful"),
            Episode("f", "t", demo[[0] * 20], "failure"),
        ]
        return evaluate(data, spec)["rewards"]["tracking"]["verdict"]

    assert "no success other than the reward's own demos" in verdict(tmp_path / "copy.mp4")["text"]
    assert verdict(other)["status"] == "pass"


def test_a_datasets_tasks_and_success_labels_are_used(tmp_path):
    episodes = [{"a": write.slide(5), "b": write.slide(5)}] * 3
    write.lerobot(tmp_path, episodes, tasks={2: "Stop"}, successes=[True, False, True])
    rows = [
        (e.task, e.id, e.quality_label) for e in load({"path": tmp_path, "camera": "a"}).episodes
    ]
    assert rows == [
        ("Go", "episode 0", "successful"),
        ("Go", "episode 1", "failure"),
        ("Stop", "episode 2", "successful"),
    ]


def test_record_stores_success_and_keeps_only_successes_for_evaluate(tmp_path, capsys):
    (tmp_path / "left.py").write_text("def act(observation):\n    return [-1.0]\n")
    record = ["record", "Reach-v0", "--policy", f"{tmp_path}/left.py:act", "--episodes", "2"]
    main([*record, "--out", str(tmp_path / "all")])
    assert [line.split(": ")[1] for line in capsys.readouterr().out.splitlines()] == [
        "10 steps, return 90.0, success",
        "10 steps, return 10.0, failure",
    ]
    assert [e.quality_label for e in load(tmp_path / "all").episodes] == ["successful", "failure"]
    main([*record, "--out", str(tmp_path / "good"), "--only-successes"])
    kept = [rw.Recording.load(path) for path in sorted((tmp_path / "good").glob("*.npz"))]
    assert [(own.seed, own.success) for own in kept] == [(0, True), (2, True)]
    with pytest.raises(SystemExit, match='no "success"'):
        main(["record", "CartPole-v1", "--out", str(tmp_path / "none"), "--only-successes"])

    np.save(tmp_path / "goal.npy", kept[0].frames[-1])
    spec = json.dumps({"type": "similarity", "encoder": "pixels", "image": f"{tmp_path}/goal.npy"})
    flags = ["--env", "Reach-v0", "--reward", spec, "--out", str(tmp_path / "out")]
    main(["evaluate", str(tmp_path / "good"), *flags])
    assert "made in the env: 3 random, 3 replayed, 2 cut short" in capsys.readouterr().out
