"""`doctor --gpu` passes on a device that is right, and reports each kind of wrong result."""

import pytest
import torch
from fake_gpu import DEVICE, FakeGpu

from rewardwrap import arrays
from rewardwrap.cli import main
from rewardwrap.device_check import results
from rewardwrap.device_check.encoders import check_encoder
from rewardwrap.device_check.results import Result
from rewardwrap.device_check.rewards import check_array_path, check_student
from rewardwrap.encoders import base
from rewardwrap.engine import calls
from rewardwrap.media import tensors

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def one_round_of_timing(monkeypatch):
    monkeypatch.setattr(results, "_ROUNDS", 1)


@pytest.fixture
def fake_gpu(monkeypatch):
    monkeypatch.setattr(calls, "_callers_stream", FakeGpu)  # A mode holds for one thread only.
    with FakeGpu():
        yield


def failed(result):
    return {name for name, (error, limit) in result.errors.items() if not error <= limit}


@pytest.mark.parametrize("device", [CPU, DEVICE], ids=["cpu", "fake gpu"])
def test_every_part_passes(device, capsys, request):
    if device is DEVICE:
        request.getfixturevalue("fake_gpu")
    main(f"doctor --gpu --device {device} --small".split())
    lines = capsys.readouterr().out.splitlines()
    assert [line[:27].split(maxsplit=1)[0] for line in lines if line[0] != " "] == ["ok"] * 6


def test_the_fake_gpu_refuses_what_cuda_refuses(fake_gpu):
    there = torch.arange(2, device=DEVICE)
    with pytest.raises(RuntimeError, match="combines"):
        there + torch.arange(2)
    with pytest.raises(TypeError, match="NumPy"):
        there.numpy()
    assert (there + 1).cpu().numpy().tolist() == [1, 2]


def test_a_wrong_resize_is_found(monkeypatch):
    resize = tensors.resize_frames
    monkeypatch.setattr(tensors, "resize_frames", lambda *a: resize(*a).flip(2))
    assert failed(check_array_path(CPU, 2)) == {"observations"}


def test_rewards_on_the_wrong_envs_are_found(monkeypatch):
    add_at = arrays.add_at

    def reversed_for_tensors(totals, indices, values):
        add_at(totals, indices, values.flip(0) if torch.is_tensor(values) else values)

    monkeypatch.setattr(arrays, "add_at", reversed_for_tensors)
    assert failed(check_array_path(CPU, 2)) == {"rewards", "step_rewards"}


def test_a_student_that_fits_or_pays_wrongly_is_found(monkeypatch, fake_gpu):
    cdist = torch.cdist
    monkeypatch.setattr(torch, "cdist", lambda a, b: cdist(a, b) * (1 if a.is_cpu else 500))
    assert failed(check_student(DEVICE, 2)) == {"rewards", "against the teacher"}


def test_clips_that_reach_the_model_in_the_wrong_order_are_found(monkeypatch):
    monkeypatch.setattr(base, "upload", lambda rows, _: torch.tensor(rows).flip(0))
    assert {"fp32 embeddings", "fp32 scores"} <= failed(
        check_encoder("DINOv2 patches", CPU, 2, small=True)
    )


def test_a_difference_or_a_crash_is_a_problem_and_the_other_parts_still_run(monkeypatch, capsys):
    module = "rewardwrap.device_check"
    monkeypatch.setattr(f"{module}.rewards.check_array_path", lambda *_: 1 / 0)
    monkeypatch.setattr(
        f"{module}.rewards.check_student", lambda *_: Result({"rewards": (torch.nan, 1)}, "")
    )
    monkeypatch.setattr(f"{module}.encoders.check_encoder", lambda *_: Result({"a": (1, 1)}, ""))
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["doctor", "--gpu", "--device", "cpu"])
    printed = " ".join(capsys.readouterr().out.split())
    assert "problem array path Traceback" in printed and "ZeroDivisionError" in printed
    assert "problem student Errors: rewards nan (limit 1)" in printed
    assert "ok X-CLIP text" in printed


@pytest.mark.parametrize(("flags", "message"), [("--gpu", "sees no GPU"), ("--small", "Add --gpu")])
def test_mistakes_are_explained(flags, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match=message):
        main(["doctor", flags])
