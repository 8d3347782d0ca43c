"""Demos that went through a video editor give the reward of the clean ones."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import rewardwrap as rw
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video, write_video
from rewardwrap.rewards.progress.cleaning import bars, read_clean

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
    assert np.array_equal(read_clean(frames, View()).frames, frames)


@pytest.mark.parametrize("task", [folder.name for folder in sorted(DEMOS.iterdir())])
def test_clean_demos_are_kept_whole(task):
    path, view = DEMOS / task / "1.mp4", View((42, 42))
    with warnings.catch_warnings(action="error"):
        demo = read_clean(path, view)
    assert demo.moves and np.array_equal(demo.frames, read_video(path, view, 1000))


def test_a_camera_that_pans_to_a_plain_wall_keeps_its_frames():
    room = np.random.default_rng(0).integers(256, size=(4, 12, 3), dtype=np.uint8)
    room = np.pad(room.repeat(8, 0).repeat(8, 1), ((0, 0), (0, 32), (0, 0)), constant_values=220)
    frames = np.stack([room[:, x : x + 32] for x in range(97)])
    assert len(read_clean(frames, View()).frames) == 97


@pytest.fixture(scope="module")
def swing(demo):
    return read_video(demo, View((48, 48)))


def covered(frames, when, rows, columns):
    frames = frames.copy()
    frames[when, slice(*rows), slice(*columns)] = 30
    return frames


def sliding(count=40):
    frames = np.full((count, 48, 48, 3), 40, np.uint8)
    for t, frame in enumerate(frames):
        frame[20:28, t : t + 8] = (240, 160, 40)
    return frames


FLAWS = {
    "next episode": lambda f: np.concatenate([f, f[:1]]),
    "three frames of the next": lambda f: np.concatenate([f, f[:3]]),
    "another start": lambda f: np.concatenate([f, np.rot90(f[:1], axes=(1, 2))]),
    "torn frame": lambda f: covered(f, 100, (32, 48), (0, 48)),
    "torn last frame": lambda f: covered(f, -1, (32, 48), (0, 48)),
    "notification": lambda f: covered(f, slice(-30, None), (1, 9), (29, 47)),
    "passing notification": lambda f: covered(f, slice(20, 60), (1, 9), (29, 47)),
    "window": lambda f: covered(f, slice(-15, None), (8, 40), (6, 42)),
    "window first": lambda f: np.concatenate([covered(f, slice(15), (8, 40), (6, 42))[:15], f]),
}


@pytest.mark.parametrize("flaw", FLAWS)
def test_stray_frames_and_overlays_change_little(flaw, swing):
    with pytest.warns(UserWarning, match="left out|painted out"):
        values = score(FLAWS[flaw](swing), swing)
    assert np.abs(values - score(swing, swing)).mean() < 0.03


def test_a_success_is_paid_though_the_demo_ends_on_the_next_reset():
    frames = clean("MountainCarContinuous-v0")
    with pytest.warns(UserWarning, match="next episode: 1 are"):
        spec = {"type": "progress", "demo": np.concatenate([frames, frames[:1]])}
        assert rw.score(spec, frames, terminated=True)[-1] == pytest.approx(100)


@pytest.mark.parametrize(("before", "after"), [(0, 30_000), (10_000, 10_000)])
def test_long_idling_leaves_the_task_its_frames(before, after):
    task = sliding()
    frames = read_clean([task[0]] * before + [*task] + [task[-1]] * after, View()).frames
    assert len(np.unique(frames, axis=0)) == len(task)


def test_a_long_slow_task_is_thinned_evenly():
    ramp = 40 * (np.linspace(0, 48, 2400)[:, None] - np.arange(48)).clip(0, 1)
    frames = np.full((2400, 48, 48, 3), 40, np.uint8)
    frames[:, 20:28] += ramp.astype(np.uint8)[:, None, :, None]
    assert np.array_equal(read_clean(frames, View()).frames, read_video(frames, View(), 1000))


@pytest.mark.parametrize("lit", [np.s_[:], np.s_[:, 2:16, 30:46]], ids=["room", "lamp"])
@pytest.mark.parametrize("lasts", [1, 10])
def test_a_light_that_comes_on_at_the_goal_pays_most(lit, lasts):
    goal = sliding()[-1:].repeat(lasts, axis=0)
    goal[lit] = np.minimum(goal[lit] + 170.0, 255)
    frames = np.concatenate([sliding(), goal])
    with warnings.catch_warnings(action="error"):
        values = score(frames, frames)
    assert values[-lasts:].min() > values[:-lasts].max() + 0.05


def test_an_overlay_that_the_env_draws_too_does_not_lower_the_reward():
    frames = covered(sliding(), slice(28, None), (2, 16), (10, 40))
    frames[28:, 2:16, 10:40] = 255
    with pytest.warns(UserWarning, match="painted out"):
        assert score(frames, frames) == pytest.approx(score(sliding(), sliding()))


@pytest.mark.parametrize("tone", [lambda f: 0.9 * f, lambda f: 30 + 160 * (f / 255) ** 1.5])
def test_a_demo_in_another_tone_scores_a_video_as_the_clean_one_does(tone, swing):
    values = score(tone(swing).astype(np.uint8), swing)
    assert np.abs(values - score(swing, swing)).mean() < 0.02


def test_a_square_that_jumps_and_a_cart_that_jitters_are_kept_whole():
    cart = read_video(DEMOS / "CartPole-v1" / "0.mp4", View((84, 84)))[:25]
    for frames in (sliding()[::8], sliding()[:27:9], cart):
        with warnings.catch_warnings(action="error"):
            assert np.array_equal(read_clean(frames, View()).frames, frames)
