"""Demos that went through a video editor give the reward of the clean ones."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import rewardwrap as rw
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video, write_video
from rewardwrap.rewards.progress.footage import bars, read_footage

DEMOS = Path(__file__).parents[2] / "benchmarks" / "teaching" / "demos"
TASKS = ["MountainCarContinuous-v0", "walker-stand"]
TASKS += [pytest.param(t, marks=pytest.mark.slow) for t in ("Pendulum-v1", "cartpole-swingup")]


def clean(task):
    return read_video(DEMOS / task / "0.mp4", View(), 60)


def score(demo, frames):
    return rw.score({"type": "progress", "demo": demo}, frames)


def title(frames, colour, count):
    image = Image.new("RGB", frames.shape[2:0:-1], colour)
    ImageDraw.Draw(image).text((10, 50), "Episode 1, seed 0", "yellow")
    return np.repeat(np.array(image)[None], count, axis=0)


def faded(frame):
    return (frame * np.linspace(0, 1, 30)[:, None, None, None]).astype(np.uint8)


def pillarboxed(frames):
    return np.pad(frames, ((0, 0), (0, 0), (46, 46), (0, 0)))


EDITS = {
    "first": lambda f: [0 * f[:1], f],
    "middle": lambda f: [f[:9], 0 * f[:1], f[9:]],
    "last": lambda f: [f, 0 * f[:1] + 128],
    "titles": lambda f: [title(f, "black", 150), f, title(f, "maroon", 60)],
    "fades": lambda f: [faded(f[0]), f, faded(f[-1])[::-1]],
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("edit", EDITS)
def test_titles_and_fades_are_left_out(task, edit):
    frames = clean(task)
    with pytest.warns(UserWarning, match="title or a fade"):
        values = score(np.concatenate(EDITS[edit](frames)), frames)
    assert np.abs(values - score(frames, frames)).mean() < 0.05


@pytest.mark.parametrize("task", TASKS)
def test_bars_are_cut_off(task, tmp_path):
    frames = clean(task)
    write_video(tmp_path / "wide.mp4", pillarboxed(frames))
    write_video(tmp_path / "clean.mp4", frames)
    expected = score(tmp_path / "clean.mp4", frames)
    assert np.abs(score(tmp_path / "wide.mp4", frames) - expected).mean() < 0.1
    own = score(tmp_path / "wide.mp4", pillarboxed(frames))  # The env draws the bars itself.
    assert np.abs(own - expected).mean() < 0.1


def test_a_small_thing_on_black_has_no_bars():
    frame = np.zeros((40, 40, 3))
    frame[16:24, 16:24] = 255
    assert bars(frame) == (0, 0)
    frame[5:35] = 90
    assert bars(frame) == (5, 0)


def test_a_thing_that_grows_on_black_is_kept_whole():
    frames = np.zeros((20, 48, 48, 3), np.uint8)
    for t, frame in enumerate(frames):
        frame[18:30, : 4 + 2 * t] = 255
    assert np.array_equal(read_footage(frames, View()).frames, frames)


@pytest.mark.parametrize("task", [folder.name for folder in sorted(DEMOS.iterdir())])
def test_clean_demos_are_kept_whole(task):
    path, view = DEMOS / task / "1.mp4", View((42, 42))
    with warnings.catch_warnings(action="error"):
        footage = read_footage(path, view)
    assert footage.moves and np.array_equal(footage.frames, read_video(path, view, 1000))


def test_a_camera_that_pans_to_a_plain_wall_keeps_its_frames():
    room = np.random.default_rng(0).integers(256, size=(4, 12, 3), dtype=np.uint8)
    room = np.pad(room.repeat(8, 0).repeat(8, 1), ((0, 0), (0, 32), (0, 0)), constant_values=220)
    frames = np.stack([room[:, x : x + 32] for x in range(97)])
    assert len(read_footage(frames, View()).frames) == 97
