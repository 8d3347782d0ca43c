"""Commands keep what is there, write where they are told, and run agents as they were trained."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import rewardwrap as rw
from rewardwrap.cli import main, record, train
from rewardwrap.cli.arguments import parse_spec
from rewardwrap.media.videos import write_video

SHORT = ["--episodes", 1, "--options", '{"episode_length": 4}']


def run(*arguments):
    main([str(argument) for argument in arguments])


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty working folder, and a home folder with a small demo."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path))
    frames = np.tril(np.full((16, 16), 200, np.uint8))[:, None, :, None]
    write_video(tmp_path / "demos" / "a.mp4", frames.repeat(16, 1).repeat(3, 3))
    return tmp_path


def before_first_call(monkeypatch, module, name, action):
    original = getattr(module, name)

    def patched(*arguments):
        monkeypatch.setattr(module, name, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(module, name, patched)


def test_records_that_overlap_in_time_keep_all_their_episodes(home, monkeypatch):
    command = ["record", "Pendulum-v1", "--out=~/out", "--size", 8, *SHORT]
    before_first_call(monkeypatch, record, "record_episode", lambda: run(*command))
    run(*command)
    run(*command)
    assert names(home / "out") == [f"episode_00{n}.{x}" for n in range(3) for x in ("mp4", "npz")]
    starts = {rw.Recording.load(path).observations[0, 0] for path in home.glob("out/*.npz")}
    assert len(starts) == 3 and not names(".")


def test_trainings_that_overlap_in_time_get_a_folder_each(home, monkeypatch):
    command = ["train", "Pendulum-v1", "--reward=~/demos", "--out=~/run", "--steps", 4, *SHORT]
    before_first_call(monkeypatch, train, "make_agent", lambda: run(*command, "--seed", 2))
    run(*command, "--seed", 1)
    for seed, folder in ((1, home / "run"), (2, home / "run-2")):
        assert json.loads((folder / "result.json").read_text())["seed"] == seed
        assert names(folder) == sorted(train._RESULTS)
    assert not names(".")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_training_keeps_an_agent_that_record_runs_with_its_options(number, monkeypatch):
    def learn(agent, steps, on_step):
        original(agent, 8, on_step)
        if number == signal.SIGINT:
            raise KeyboardInterrupt  # A shell's background jobs ignore the signal itself.
        os.kill(os.getpid(), number)

    original = train.learn
    monkeypatch.setattr(train, "learn", learn)
    with pytest.raises(SystemExit, match="130"):
        run("train", "Pendulum-v1", "--reward=~/demos", "--out", "run", *SHORT)
    assert sb3.SAC.load("run/agent.zip").num_timesteps == 8
    assert names("run/reward") == ["reward.safetensors"]
    assert len(Path("run/curve.csv").read_text().splitlines()) == 1 + 2
    run("record", "Pendulum-v1", "--policy", "run/agent.zip", "--out", "out", "--episodes", 1)
    assert len(rw.Recording.load("out/episode_000.npz").actions) == 4


def test_a_read_only_folder_is_refused_before_training(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "")

    monkeypatch.setattr(Path, "mkdir", refuse)  # The tests may run as root, who can write anywhere.
    monkeypatch.delattr(train, "make_agent")
    with pytest.raises(SystemExit, match=r"Cannot write run/agent\.zip: Read-only"):
        run("train", "Pendulum-v1", "--reward=~/demos", "--out", "run")


@pytest.mark.parametrize(
    "arguments",
    [
        "score b.mp4 --reward ~/demos/a.mp4 --out ../demos/a.mp4",
        "score b.mp4 --reward ~/demos --out=~/demos/scored.mp4",
        "score b.mp4 --reward ~/demos/*.mp4 --out=~/demos/a.mp4",
        "score b.mp4 --reward spec.yaml --out=~/demos/a.mp4",
        "train Pendulum-v1 --reward ~/demos --out=~/demos/run",
    ],
)
def test_no_output_may_be_an_input(arguments, home):
    shutil.copy(home / "demos" / "a.mp4", "b.mp4")
    Path("spec.yaml").write_text("- {type: progress, demo: [~/demos/a.mp4]}")
    with pytest.raises(SystemExit, match="would change the input"):
        run(*arguments.split())
    assert names(home / "demos") == ["a.mp4"]
    assert (home / "demos" / "a.mp4").read_bytes() == Path("b.mp4").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_spec_may_be_yaml(encoding):
    Path("r.YML").write_text("# Mine\r\ntype: progress\r\nname: é\r\nweight: 1e-3\r\n", encoding)
    assert parse_spec("r.YML") == {"type": "progress", "name": "é", "weight": 0.001}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("type: [", "not valid YAML"),
        ("!!python/name:os.getcwd", "not valid YAML"),
        ("{type: progress, demo: {a: ~/demos}, goal_key: to}", """--options '{"to": "NAME"}'"""),
    ],
)
def test_a_spec_that_cannot_be_scored_gets_the_cause(content, message):
    Path("r.yaml").write_text(content)
    with pytest.raises(SystemExit, match=message):
        run("score", "~/demos/a.mp4", "--reward", "r.yaml")


@pytest.mark.parametrize(
    ("agent_file", "statistics"),
    [("agent.zip", "vecnormalize.pkl"), ("m_8_steps.zip", "m_vecnormalize_8_steps.pkl")],
)
def test_record_normalises_and_scales_as_training_did(agent_file, statistics):
    env = VecNormalize(DummyVecEnv([lambda: rw.make("Pendulum-v1", action_scale=True)]))
    agent = sb3.PPO("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8)
    agent.save(agent_file)
    command = ["record", "Pendulum-v1", "--policy", agent_file, "--out", "out", "--size", 8, *SHORT]
    with pytest.raises(SystemExit, match="trained with VecNormalize"):
        run(*command)
    env.save(statistics)
    run(*command)
    recording = rw.Recording.load("out/episode_000.npz")
    unit = agent.predict(env.normalize_obs(recording.observations[:-1]), deterministic=True)[0]
    np.testing.assert_allclose(recording.actions, 2 * unit, atol=1e-6)


def test_record_refuses_an_agent_with_other_actions():
    sb3.PPO("MlpPolicy", gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), 0, 1)).save("a.zip")
    with pytest.raises(SystemExit, match="The agent acts in"):
        run("record", "Pendulum-v1", "--policy", "a.zip", "--out", "out")
