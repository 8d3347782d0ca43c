import json

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from fakes import Spy

import rewardwrap as rw
from rewardwrap.cli import main
from rewardwrap.demos import find_videos
from rewardwrap.media.videos import iter_frames


def run(*arguments):
    main([str(argument) for argument in arguments])


def test_record_saves_videos_and_recordings_and_keeps_earlier_ones(tmp_path):
    (tmp_path / "my policy.py").write_text("def act(observation):\n    return observation / 2\n")
    options = json.dumps({"env_kwargs": {"length": 5, "ending": "terminated"}})
    for _ in range(2):
        policy = f"{tmp_path / 'my policy.py'}:act"
        flags = ["--policy", policy, "--episodes", 1, "--action-repeat", 2, "--options", options]
        run("record", "Counter-v0", "--out", tmp_path / "out", *flags)
    first, second = find_videos(tmp_path / "out")
    assert (first.name, second.name) == ("episode_000.npz", "episode_001.npz")
    recording = rw.Recording.load(second)
    assert recording.observations[:, 0].tolist() == [0, 2, 4, 5]
    assert recording.actions[:, 0].tolist() == [0, 1, 2]
    assert recording.rewards.tolist() == [2, 2, 1]
    assert (recording.terminated, recording.truncated, recording.fps) == (True, False, 20)
    assert rw.score(rw.rewards.PerFrame(Spy()), second).tolist() == [2, 4, 5]
    assert len(list(iter_frames(second.with_suffix(".mp4")))) == 4


@pytest.mark.parametrize(
    ("algorithm", "id"),
    [
        ("SAC", "Pendulum-v1"),
        ("TD3", "Pendulum-v1"),
        ("A2C", "CartPole-v1"),
        ("DQN", "CartPole-v1"),
    ],
)
def test_record_runs_a_saved_agent(tmp_path, algorithm, id):
    agent = getattr(sb3, algorithm)("MlpPolicy", gym.make(id), seed=0)
    agent.save(tmp_path / "agent.zip")
    flags = ["--episodes", 1, "--size", 16, "--options", '{"episode_length": 4}']
    run("record", id, "--policy", tmp_path / "agent.zip", "--out", tmp_path, *flags)
    recording = rw.Recording.load(tmp_path / "episode_000.npz")
    expected = agent.predict(recording.observations[:-1], deterministic=True)[0]
    np.testing.assert_allclose(recording.actions, expected, atol=1e-6)
    assert recording.frames.shape == (5, 16, 16, 3)


@pytest.mark.parametrize("id", ["Pendulum-v1", "CartPole-v1"])
def test_train_reports_and_writes_its_results(tmp_path, demo, capsys, id):
    flags = ["--steps", 520, "--episodes", 1, "--options", '{"episode_length": 8}']
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "agent.zip").write_text("an earlier run")
    run("train", id, "--reward", demo, "--out", tmp_path / "run", *flags)
    printed = capsys.readouterr()
    result = json.loads((tmp_path / "run-2" / "result.json").read_text())
    assert (
        f"{result['true_return']:.1f} (random policy: {result['random_return']:.1f})" in printed.out
    )
    assert "520/520" in printed.err
    assert (tmp_path / "run" / "agent.zip").read_text() == "an earlier run"
    assert (tmp_path / "run-2" / "curve.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(iter_frames(tmp_path / "run-2" / "result.mp4"))) == 9
    env = rw.make(id, reward=demo)
    rw.load(env, tmp_path / "run-2" / "reward")
    assert rw.terms(env)[0].schedule.steps >= 520


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "Pendulum-v1", "--reward", "gone.mp4"], "no file or folder 'gone.mp4'"),
        (["train", "Pendulum-v1", "--reward", "{type: 1}"], "not valid JSON"),
        (["record", "Pendulum-v1", "--options", '{"pixel": 8}'], "Did you mean 'pixels'"),
        (["record", "Pendulun-v1"], "Did you mean"),
        (["record", "Pendulum-v1", "--policy", "clever"], "policy must be"),
    ],
)
def test_mistakes_get_one_message(tmp_path, arguments, message):
    with pytest.raises(SystemExit, match=message):
        run(*arguments, "--out", tmp_path)
