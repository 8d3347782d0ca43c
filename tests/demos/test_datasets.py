"""Every dataset gives the frames that were put in it."""

import json
import pickle
import shutil
import tracemalloc
from functools import partial

import datasets_on_disk as write
import numpy as np
import pytest
from datasets_on_disk import slide

import rewardwrap as rw
from rewardwrap.demos import find_demos, find_images, find_videos
from rewardwrap.media.images import View
from rewardwrap.media.videos import count_frames, iter_frames, last_frames, read_frames

LENGTHS = [12, 7, 21]
FRONT = [slide(length, row=2 + 4 * number) for number, length in enumerate(LENGTHS)]
WRIST = [255 - frames for frames in FRONT]
ONE = [{"front": frames} for frames in FRONT]
TWO = [{"front": a, "wrist": b} for a, b in zip(FRONT, WRIST, strict=True)]
WRITERS = {
    "v3": write.lerobot,
    "v2": partial(write.lerobot, version=2),
    "v3 images": partial(write.lerobot, dtype="image"),
    "v2 images": partial(write.lerobot, version=2, dtype="image"),
    "robomimic.hdf5": write.robomimic,
    "maniskill.h5": write.maniskill,
    "minari": write.minari_dataset,
}


def same(videos, expected):
    frames = [read_frames(video, View()) for video in videos]
    return len(frames) == len(expected) and all(map(np.array_equal, frames, expected))


def test_the_same_episodes_pay_the_same_from_every_container(tmp_path):
    def paid(demo, episode):
        return rw.score({"type": "progress", "demo": demo}, episode)

    expected = paid(FRONT, FRONT[1])
    assert expected[-1] > expected[0] + 0.5
    for name, writer in {**WRITERS, "libero.hdf5": write.libero}.items():
        path = writer(tmp_path / name, ONE)
        videos = pickle.loads(pickle.dumps(find_demos(path)))
        assert same(videos, FRONT) and list(map(count_frames, videos)) == LENGTHS, name
        assert np.array_equal(paid(path, {"path": path, "episodes": [1]}), expected), name


@pytest.mark.parametrize("name", WRITERS)
def test_cameras_episodes_and_success_labels(tmp_path, name):
    path = str(WRITERS[name](tmp_path / name, TWO, successes=[True, False, True]))
    with pytest.raises(ValueError, match=r"2 cameras: .*front.*wrist"):
        find_demos(path)
    with pytest.raises(ValueError, match=r"matches none .*front.*wrist"):
        find_demos({"path": path, "camera": "side"})
    wrist = {"path": path, "camera": "Wrist"}
    assert same(find_videos(wrist), WRIST) and same(find_demos(wrist | {"failures": True}), WRIST)
    with pytest.warns(UserWarning, match="1 of 3 episodes are failures"):
        assert same(find_demos(wrist), WRIST[::2])
    assert same(find_demos(wrist | {"episodes": [2, 0]}), WRIST[::-2])
    with pytest.raises(ValueError, match="All 1 episodes"):
        find_demos(wrist | {"episodes": [1]})
    with pytest.raises(ValueError, match=r"no episode 3.*from 0 to 2"):
        find_demos(wrist | {"episodes": [3]})


def test_a_dataset_of_several_tasks_needs_a_choice(tmp_path):
    tasks = {0: "Open the drawer.", 1: "Close the drawer.", 2: "Open the drawer."}
    path = write.lerobot(tmp_path / "a", ONE, tasks=tasks)
    with pytest.raises(ValueError, match=r"2 tasks: 'Open the drawer.', 'Close"):
        find_demos(path)
    with pytest.raises(ValueError, match="matches 2 of the tasks"):
        find_demos({"path": path, "task": "drawer"})
    assert same(find_demos({"path": path, "task": "open the drawer"}), FRONT[::2])
    assert same(find_demos(path, one_task=False), FRONT)
    assert np.array_equal(
        last_frames(find_images({"path": path, "task": "close"}), View()), FRONT[1][-1:]
    )
    (suite := tmp_path / "libero").mkdir()
    write.libero(suite / "a_demo.hdf5", ONE[:1])
    write.libero(suite / "b_demo.hdf5", ONE[1:], "stack the bowls")
    assert same(find_demos({"path": suite, "task": "bowls"}), FRONT[1:])


def test_episode_10_comes_after_episode_2(tmp_path):
    episodes = [slide(3 + number) for number in range(11)]
    path = write.robomimic(tmp_path / "a.hdf5", [{"front": frames} for frames in episodes])
    assert same(find_demos(path), episodes)


def test_a_lerobot_file_stands_for_the_episodes_in_it(tmp_path):
    videos = write.lerobot(tmp_path, TWO) / "videos/observation.images.wrist/chunk-000"
    assert same(find_videos(videos / "file-000.mp4"), WRIST[:2])
    assert same(find_videos(videos), WRIST)


def test_only_the_chosen_episodes_are_read_and_damage_is_named(tmp_path):
    videos = write.lerobot(tmp_path, ONE) / "videos/observation.images.front/chunk-000"
    (videos / "file-001.mp4").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert same(find_demos({"path": tmp_path, "episodes": [1]}), FRONT[1:2])
    with pytest.raises(ValueError, match=r"file-001.mp4.*git lfs pull"):
        same(find_demos(tmp_path), FRONT)
    write.lossless(videos / "file-001.mp4", FRONT[2][:15])
    with pytest.raises(ValueError, match=r"15 frames of episode 2.*says 21"):
        same(find_demos(tmp_path), FRONT)


def test_a_dataset_cannot_name_a_file_outside_itself(tmp_path):
    info = write.lerobot(tmp_path / "a", ONE) / "meta/info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"video_path": "../other.mp4"}))
    with pytest.raises(ValueError, match="outside its own folder"):
        same(find_demos(tmp_path / "a"), FRONT)


def test_states_without_images_are_refused_but_hide_no_video(tmp_path):
    with pytest.raises(ValueError, match="states but no images"):
        find_demos(write.robomimic(tmp_path / "states.h5", [{}]))
    video = write.lossless(tmp_path / "0.mp4", FRONT[0])
    assert find_demos(tmp_path) == [video]


def test_a_long_episode_is_read_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("rewardwrap.demos.hdf5._BLOCK_BYTES", 2**18)
    frames = slide(2000)
    (video,) = find_demos(write.maniskill(tmp_path / "a.h5", [{"front": frames}]))
    tracemalloc.start()
    assert all(map(np.array_equal, iter_frames(video), frames))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frames.size / 10


def test_a_minari_id_and_its_jpeg_frames(tmp_path, monkeypatch):
    write.minari_dataset(tmp_path, ONE, jpeg=True)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path / "tests")
    frames = read_frames(find_demos("tests/slide-v0")[2], View())
    assert 0 < np.abs(frames.astype(int) - FRONT[2]).mean() < 8


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub, with its layout of the cache. Lists the files that were fetched."""
    remote, snapshot, fetched = write.lerobot(tmp_path / "remote", TWO), tmp_path / "0a1b", []

    def snapshot_download(repo_id, *, repo_type, allow_patterns):
        fetched.append(allow_patterns)
        if (repo_id, repo_type) != ("lab/slide", "dataset"):
            raise OSError("Repository Not Found")
        shutil.copytree(remote / "meta", snapshot / "meta")
        return str(snapshot)

    def hf_hub_download(repo_id, name, *, repo_type, revision):
        fetched.append(name)
        (tmp_path / revision / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(remote / name, tmp_path / revision / name)

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", hf_hub_download)
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return fetched


def test_a_hub_id_fetches_only_the_chosen_files(hub):
    assert same(find_demos({"path": "lab/slide", "camera": "wrist", "episodes": [2]}), WRIST[2:])
    assert hub == ["meta/*", "videos/observation.images.wrist/chunk-000/file-001.mp4"]


def test_local_datasets_and_mistyped_paths_do_not_reach_the_hub(hub, tmp_path):
    write.lerobot(tmp_path / "home/me/recorded", ONE)
    assert same(find_demos("me/recorded"), FRONT)
    for name in ("remote/typo", "demos/reach.mp4", "demos", "./demos/reach", "demos/reach/"):
        with pytest.raises(FileNotFoundError, match="no file or folder"):
            find_demos(name)
    assert not hub
    with pytest.raises(FileNotFoundError, match=r"no file or folder 'lab/typo'.*Not Found"):
        find_demos("lab/typo")
