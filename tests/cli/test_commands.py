import json
import shutil
from importlib import metadata

import numpy as np
import pytest
import torch
from dials import video
from episodes import save

import rewardwrap as rw
from rewardwrap.cli import doctor, main
from rewardwrap.evaluation.pictures import annotated
from rewardwrap.integrations.rollouts import random_policy, true_return
from rewardwrap.media.videos import iter_frames


def run(*arguments):
    main([str(argument) for argument in arguments])


def test_evaluate_takes_recordings_a_path_json_and_a_file(tmp_path, root, demo, capsys):
    expert = f"{root}/docs/examples/pendulum_policy.py:swing_up"
    for policy in (expert, "random"):
        flags = ["--episodes", 1, "--size", 32, "--action-repeat", 2, "--policy", policy]
        run("record", "Pendulum-v1", "--out", tmp_path / "data", *flags)
    spec = json.dumps({"type": "similarity", "encoder": "pixels", "image": demo})
    (tmp_path / "spec.json").write_text(spec)
    rewards = ["--reward", demo, "--reward", spec, "--reward", tmp_path / "spec.json"]
    run("evaluate", tmp_path / "data", *rewards, "--out", tmp_path / "out")
    printed = capsys.readouterr().out
    results = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert {row["id"]: row["label"] for row in results["episodes"]} == {
        "episode_000.npz": "successful",
        "episode_001.npz": "failure",
    }
    assert list(results["rewards"]) == ["progress", "similarity", "similarity 2"]
    for name, reward in results["rewards"].items():
        assert f"{name}: {reward['verdict']['text']}" in " ".join(printed.split())


def test_score_gives_csv_a_plot_and_a_video(tmp_path, demo, capsys):
    spec = {"type": "similarity", "encoder": "pixels", "image": demo, "name": "=$\\bad$, x"}
    outs = [part for name in ("a.csv", "a.PNG", "a.mp4") for part in ("--out", tmp_path / name)]
    run("score", demo, "--reward", json.dumps(spec | {"every": 4}), "--stride", 10, *outs)
    printed = capsys.readouterr().out
    header, *rows = printed.splitlines()
    assert header == 'step,"reward/=$\\bad$, x"'
    expected = rw.score(spec, demo, stride=10)
    assert np.loadtxt(rows, delimiter=",").tolist() == [[*row] for row in enumerate(expected, 1)]
    assert (tmp_path / "a.csv").read_text() == printed
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    assert len(list(iter_frames(tmp_path / "a.mp4"))) == len(rows) + 1


def test_an_annotated_video_fills_its_curve_in_step_with_its_frames():
    frames = list(annotated(video(0, 10, 20, 30, 40), {"r": np.array([0.0, 1, 0, 1])}))
    assert [frame[0, 0, 0] for frame in frames] == [0, 10, 20, 30, 40]
    drawn = [np.nonzero((frame == (0x25, 0x63, 0xEB)).all(-1))[1] for frame in frames]
    assert len(drawn[0]) == 0
    assert [columns.max() for columns in drawn[1:]] == pytest.approx([103, 195, 287, 379], abs=1)


def test_score_can_use_what_a_run_learned(tmp_path, demo, capsys):
    with rw.make("Pendulum-v1", reward=demo) as env:
        true_return(env, random_policy(env, 0), episodes=3, seed=0)
        rw.save(env, tmp_path)
    run("score", demo, "--reward", demo, "--load", tmp_path)
    values = np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",")[:, 1]
    assert values == pytest.approx(rw.score(env, demo))
    assert values != pytest.approx(rw.score(demo, demo))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score v.mp4 --reward v.mp4 --out ./v.mp4", "would change the input"),
        ("score v.mp4 --reward v.mp4 --out v.gif", "Choose from: .csv"),
        ("score v.mp4", "Give a --reward"),
        ("evaluate . --reward v.mp4", r"v\.mp4 has no label"),
        ("evaluate failure --reward v.mp4 --labels failure", "two or more different names"),
        ('evaluate failure --reward {"type":"success","key":"k"}', "Score it in a live env"),
    ],
)
def test_mistakes_get_one_message(tmp_path, demo, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo, "v.mp4")
    save(tmp_path / "failure" / "1.npz", 0, 1)
    with pytest.raises(SystemExit, match=message):
        run(*arguments.split())


def test_doctor_renders_a_frame_and_lists_what_is_installed(capsys, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    run("doctor")
    printed = " ".join(capsys.readouterr().out.split())
    assert f"(torch {torch.__version__})" in printed
    assert f"ok extra dm-control dm-control {metadata.version('dm-control')}" in printed
    assert "problem" not in printed


def test_doctor_gives_a_fix_for_each_problem(capsys, monkeypatch):
    def version(name):
        if name.startswith("pygame"):
            raise metadata.PackageNotFoundError(name)
        return "1.0"

    monkeypatch.setenv("MUJOCO_GL", "vulkan")
    monkeypatch.setattr(doctor.metadata, "version", version)
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(SystemExit, match="1"):
        run("doctor")
    printed = " ".join(capsys.readouterr().out.split())
    assert "problem rendering vulkan fails" in printed
    assert "Fix: Unset MUJOCO_GL" in printed
    assert "NVIDIA driver Fix: Install a CUDA build" in printed
    assert 'lacks pygame-ce Fix: Run: pip install "stable-baselines3>=' in printed
