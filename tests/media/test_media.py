import numpy as np
import pytest
from PIL import Image

from rewardwrap.demos import find_videos
from rewardwrap.media.images import View, resize
from rewardwrap.media.videos import read_video, write_video

LEVELS = [0, 20, 40, 60, 80, 100, 120, 140, 160, 180, 200]


def ramp(height=16, width=16):
    return np.uint8(LEVELS)[:, None, None, None] * np.ones((height, width, 3), np.uint8)


def levels(video, **options):
    return read_video(video, View((4, 4)), **options)[:, 2, 2, 1].tolist()


@pytest.mark.parametrize("size", [(16, 16), (15, 17)])
def test_videos_round_trip(tmp_path, size):
    write_video(tmp_path / "é 1.MP4", ramp(*size))
    assert levels(tmp_path / "é 1.MP4") == pytest.approx(LEVELS, abs=3)
    assert levels(tmp_path / "é 1.MP4", limit=3) == pytest.approx([0, 100, 200], abs=3)


def test_other_forms_give_the_same_frames(tmp_path):
    frames = ramp()
    np.save(tmp_path / "a.npy", frames.transpose(0, 3, 1, 2))
    np.savez(tmp_path / "b.npz", anything=frames[..., 0])
    images = [Image.fromarray(frame[..., 0]) for frame in frames]
    images[0].save(tmp_path / "c.gif", save_all=True, append_images=images[1:])
    (tmp_path / "d").mkdir()
    for number, image in enumerate(images):
        image.convert("RGBA").save(tmp_path / "d" / f"frame{number}.PNG")
    (tmp_path / "._a.mp4").touch()
    (tmp_path / "notes.txt").touch()
    assert [levels(video) for video in find_videos(tmp_path)] == [LEVELS] * 4
    assert [levels(video) for video in find_videos([frames, list(frames)])] == [LEVELS] * 2
    assert len(find_videos(np.stack([frames] * 3))) == 3


@pytest.mark.parametrize("name", ["bad.mp4", "bad.npz", "bad.npy", "bad.png"])
@pytest.mark.parametrize("content", [b"", b"not what it says" * 9])
def test_a_corrupt_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        levels(tmp_path / name)


def test_empty_folders_and_float_frames_are_refused(tmp_path):
    with pytest.raises(ValueError, match="Found no video"):
        find_videos(tmp_path)
    with pytest.raises(ValueError, match="must be uint8"):
        levels(ramp() / 255)


@pytest.mark.parametrize("size", [(84, 84), (69, 103), (64, 64), (150, 700), (400, 101)])
@pytest.mark.parametrize("run", [1, 7, 400])
def test_resize_gives_pillows_bytes_however_many_rows_repeat(size, run):
    rows = np.random.default_rng(0).integers(256, size=(400, 500, 3), dtype=np.uint8)
    frame = rows[np.arange(400) // run]
    frame[250, -1, 2] ^= 128  # One byte is enough to end a run.
    image = Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=3)
    assert np.array_equal(resize(frame, size), image)
    assert np.array_equal(resize(np.asfortranarray(frame), size), image)


def test_resize_stretches_or_cuts_out_the_centre():
    frame = np.zeros((8, 24, 3), np.uint8)
    frame[:, 6:18] = 200
    assert resize(frame, (4, 4), crop=True)[0, :, 0].tolist() == [200] * 4
    assert resize(frame, (4, 4))[0, 0, 0] < 50
