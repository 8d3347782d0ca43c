"""Demos against an env's first frame."""

import re
import warnings

import imageio.v3 as iio
import numpy as np
import pytest
from datasets_on_disk import episode, scene

import rewardwrap as rw
from rewardwrap.demos import find_demos
from rewardwrap.demos.comparison import compare
from rewardwrap.demos.matching import Shot, match_env, match_shot
from rewardwrap.demos.transforms import TRANSFORMS, transform
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import read_frames, write_video

DEMO, FRAME = episode(scene(0)), episode(scene(0), row=45)[3]


def match_frame(videos, frame, cameras=None, **options):
    shots = cameras and {name: Shot(own) for name, own in cameras.items()}
    return match_shot(videos, Shot(frame), lambda: shots, **options)


def each(function, frames):
    return np.array([function(frame) for frame in frames])


@pytest.mark.parametrize("names", [*([name] for name in TRANSFORMS), ["flip", "bgr"]])
def test_a_turned_or_bgr_demo_is_restored_exactly(names):
    wrong = each(lambda frame: transform(names, frame), DEMO)
    with pytest.warns(UserWarning, match="The demo is .* Corrected") as said:
        good, restored = match_frame([DEMO, wrong], FRAME)
    assert len(said) == 1 and good is DEMO
    assert np.array_equal(read_frames(restored, View()), DEMO)


def test_many_demos_get_one_line_and_a_transform_can_be_given():
    with pytest.warns(UserWarning, match="and 29 more are upside down") as said:
        restored = match_frame([DEMO[:, ::-1]] * 30, FRAME)
    assert len(said) == 1 and np.array_equal(read_frames(restored[1], View()), DEMO)
    (given,) = find_demos({"path": DEMO[:, ::-1, :, ::-1], "transform": ["flip", "bgr"]})
    assert np.array_equal(read_frames(given, View()), DEMO)


def test_shading_compression_bars_titles_and_pop_ups_pass(tmp_path):
    write_video(tmp_path / "a.mp4", each(lambda frame: resize(frame, (40, 40)), DEMO))
    covered, titled = DEMO.copy(), np.concatenate([0 * DEMO[:2], DEMO])
    covered[:, :10, :24] = 255
    demos = [tmp_path / "a.mp4", covered, titled, DEMO[-1:], DEMO.mean(-1).astype(np.uint8)]
    demos += [((DEMO / 255) ** 1.6 * 230).astype(np.uint8), DEMO[:, 8:-8]]
    demos += [np.pad(DEMO, [(0, 0), (0, 0), (20, 20), (0, 0)])]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert list(map(id, match_frame(demos, FRAME))) == list(map(id, demos))


def test_an_object_that_lies_elsewhere_is_not_taken_for_a_flip():
    demo = episode(np.full((64, 64, 3), 255, np.uint8))
    for video in (demo, demo[-1:]):
        assert match_frame([video], demo[-1, ::-1])[0] is video


def test_a_large_object_does_not_set_the_tone_of_a_blank_background():
    demo, frame = np.zeros((2, 48, 48, 3), np.uint8), np.zeros((48, 48, 3), np.uint8)
    frame[:12, :32] = 240  # It covers a sixth of the frame.
    comparison = compare(demo, frame)
    assert comparison.error == pytest.approx(240 / 6, rel=0.01)
    assert not comparison.is_mismatch


def glow(centre):
    x, y = np.exp(-8 * (np.linspace(-1, 1, 32) - centre[:, None]) ** 2)
    return (255 * np.outer(y, x)).astype(np.uint8)[..., None].repeat(3, 2)


def test_a_large_object_that_rests_on_black_is_not_taken_for_bars_or_another_scene():
    for start, seen in np.random.default_rng(0).uniform(-1, 0, (12, 2, 2)):
        path = np.linspace(start, [0.3, 0.3], 6)
        demo = each(glow, [*path, *[path[-1]] * 10])  # It rests at the goal for most of the video.
        assert match_frame([demo], glow(seen * [1, -1]))[0] is demo


def test_a_lone_object_that_hardly_moves_is_not_taken_for_scenery():
    for goal, seen in np.random.default_rng(0).uniform(-1, 1, (30, 2, 2)) * [[0.6], [1]]:
        demo = each(glow, np.linspace(goal + 0.06, goal, 8))
        assert match_frame([demo], glow(seen))[0] is demo


def test_a_large_object_on_a_blank_background_is_not_taken_for_a_flip():
    for start, seen in np.random.default_rng(0).uniform(-1, 1, (12, 2, 2)):
        demo = each(glow, np.linspace(start, [0.5, -0.4], 8))
        assert match_frame([demo], glow(seen))[0] is demo


def test_a_checkered_floor_under_a_camera_that_moves_is_not_taken_for_a_mirror_image():
    squares = (np.indices((8, 8)).sum(0) % 2 * 200).astype(np.uint8)
    floor = squares.repeat(8, 0).repeat(8, 1)[..., None].repeat(3, 2)
    demo = episode(floor)
    assert match_shot([demo], Shot(np.roll(floor, 8, axis=1), is_fixed=False))[0] is demo


def test_a_sky_that_darkens_to_grey_is_not_taken_for_bgr():
    background = np.full((64, 64, 3), 120, np.uint8)
    background[:24] = (40, 55, 70)
    demo = episode(background, row=40)
    demo[:, 40:48][demo[:, 40:48, :, 0] == 230] = (200, 130, 60)
    darker = (demo * 0.7).astype(np.uint8)
    assert match_frame([darker], demo[0])[0] is darker


def test_a_symmetric_scene_is_not_guessed_at():
    half = scene(0)[:, :32]
    demo = episode(np.hstack([half, half[:, ::-1]]))
    with pytest.raises(ValueError, match=r"upside down or turned by 180.*'transform': \['flip'\]"):
        match_frame([demo[:, ::-1]], demo[0])


def test_another_camera_is_refused_with_a_picture_and_the_right_one(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cameras = {"top": scene(2), "side": FRAME, "front": scene(1)}
    with pytest.raises(ValueError, match="set camera='side'") as error:
        match_frame([DEMO], scene(1), cameras)
    picture = iio.imread(re.search(r"in (\S+\.png)", str(error.value))[1])
    assert np.array_equal(picture[:, 256:512], resize(scene(1), (256, 256)))
    with pytest.raises(ValueError, match="another camera or scene"):
        match_frame([DEMO], scene(1, hue=(0.2, 1, 0.3)))
    with pytest.warns(UserWarning, match="another camera or scene"):  # Perhaps another level.
        match_frame([DEMO], scene(1))
    unchecked = find_demos({"path": DEMO, "check": False})
    assert match_frame(unchecked, scene(1), cameras) == unchecked
    assert match_frame([DEMO], scene(1), cameras, strict=False)[0] is DEMO


def test_a_mujoco_env_names_its_camera_and_is_left_as_it_was(root, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    demo = root / "benchmarks/teaching/demos/cartpole-swingup/0.mp4"
    seen = []
    for is_checked in (True, False):
        with rw.make("rewardwrap/cartpole-swingup-v0", pixels=(60, 80), camera="lookatcart") as env:
            env.reset(seed=0)
            if is_checked:
                with pytest.raises(ValueError, match="set camera='fixed'"):
                    match_env([demo], View((60, 80)), lambda function: function(env))
            seen.append([env.step(np.ones(1, np.float32))[0], env.reset()[0]])
    assert np.array_equal(*seen)
