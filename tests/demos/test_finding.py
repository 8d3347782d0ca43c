"""Folders, time ranges, crops and videos of several episodes."""

import av
import numpy as np
import pytest
from datasets_on_disk import lossless, slide
from PIL import Image

from rewardwrap.demos import find_demos, find_videos
from rewardwrap.media.images import View, as_frame
from rewardwrap.media.recordings import Recording
from rewardwrap.media.videos import count_frames, read_frames, write_video

EPISODES = [slide(length, row=4 + number) for number, length in enumerate([12, 15, 11])]


def frames_of(videos):
    return [read_frames(video, View()).tolist() for video in videos]


def lists(episodes):
    return [episode.tolist() for episode in episodes]


def save_images(folder, name, episodes=EPISODES):
    for number, episode in enumerate(episodes):
        for t, frame in enumerate(episode):
            Image.fromarray(frame).save(folder / name.format(n=number, t=t))
    return folder


@pytest.mark.parametrize("suffix", ["webp", "PNG"])
def test_each_animation_is_a_video(tmp_path, suffix):
    for number, episode in enumerate(EPISODES):
        first, *rest = map(Image.fromarray, episode)
        first.save(
            tmp_path / f"{number}.{suffix}", save_all=True, append_images=rest, lossless=True
        )
    assert frames_of(find_videos(tmp_path)) == lists(EPISODES)


@pytest.mark.parametrize("name", ["ep{n}_{t:03}.png", "{t} Episode-{n}.png", "v2_demo_{n}_{t}.png"])
def test_images_that_are_numbered_by_episode(tmp_path, name):
    assert frames_of(find_videos(save_images(tmp_path, name))) == lists(EPISODES)


def test_images_that_are_numbered_by_camera(tmp_path):
    save_images(tmp_path, "{t:03}_cam{n}.png")
    with pytest.raises(ValueError, match="3 cameras: cam0, cam1, cam2"):
        find_videos(tmp_path)
    assert frames_of(find_videos({"path": tmp_path, "camera": "cam1"})) == lists(EPISODES[1:2])


@pytest.mark.parametrize("name", ["{n}_{t}.png", "{t}_{n}.png"])
def test_two_counters_with_no_names_are_refused(tmp_path, name):
    with pytest.raises(ValueError, match="count in two numbers"):
        find_videos(save_images(tmp_path, name))


@pytest.mark.parametrize(
    "name",
    [lambda t: f"12-{(55 + t) // 60:02}-{(55 + t) % 60:02}", lambda t: f"{t}_t={t / 30:.3f}"],
)
def test_a_clock_in_the_names_is_one_video(tmp_path, name):
    for t, frame in enumerate(EPISODES[0]):
        Image.fromarray(frame).save(tmp_path / f"{name(t)}.png")
    assert frames_of(find_videos(tmp_path)) == lists(EPISODES[:1])


def test_failures_links_and_one_frame_files_are_no_demos(tmp_path):
    good = [lossless(tmp_path / f"rl-video-episode-{n}.mp4", EPISODES[n]) for n in (0, 1)]
    lossless(tmp_path / "rl-video-episode-2.mp4", EPISODES[2][:1])
    bad = lossless(tmp_path / "Failed" / "0.mp4", EPISODES[2])
    (tmp_path / "best.mp4").symlink_to(good[1])
    (tmp_path / "again").symlink_to(tmp_path)
    assert find_videos(tmp_path) == [bad, *good]
    with pytest.warns(UserWarning, match="1 of 3 episodes are failures"):
        assert find_demos(tmp_path) == good
    assert find_demos(tmp_path / "Failed") == [bad]
    assert find_demos(f"{tmp_path}/*-[01].mp4") == good
    assert find_demos({"path": tmp_path, "episodes": [2]}) == good[1:]


def stream(path, frames, codec, **options):
    with av.open(str(path), "w", options=options) as container:
        video = container.add_stream(codec, 30, options={"g": "10", "crf": "4"})
        video.codec_context.height, video.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(video.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "libx264"), ("a.MTS", "libx264"), ("a.webm", "libvpx")]
)
def test_a_stream_that_states_no_duration_is_found_and_its_cut_is_noticed(tmp_path, name, codec):
    noise = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
    path = stream(tmp_path / name, noise, codec, **({"live": "1"} if "webm" in name else {}))
    assert find_videos(tmp_path) == [path] and count_frames(path) == 40
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    for _ in range(2):
        with pytest.raises(ValueError, match=f"{name}.*cut off"):
            count_frames(path)
    assert count_frames(*find_videos({"path": path, "end": 0.2})) == 6
    assert av.logging.get_level() is None


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.npz", "a.npy"])
def test_a_time_range_and_a_crop(tmp_path, name):
    frames, path = np.zeros((60, 32, 48, 3), np.uint8), tmp_path / name
    frames[:, 8:24, 16:40] = 4 * np.arange(60)[:, None, None, None]
    crop = {"left": 20, "top": 12, "width": 16, "height": 8}
    chosen = {"path": str(path), "start": 0.5, "end": 1.2, "crop": crop}
    if name == "a.npz":
        Recording(frames, np.zeros(60), np.zeros(59), np.zeros(59), True, False, 30).save(path)
    elif name == "a.npy":
        np.save(path, frames)
        with pytest.raises(ValueError, match="needs 'fps'"):
            find_demos(chosen)
        chosen["fps"] = 30
    else:
        stream(path, frames, "libx264")
    clip = read_frames(*find_demos(chosen), View())
    assert clip.shape == (21, 8, 16, 3)
    assert (clip.mean((1, 2, 3)) / 4).round().tolist() == list(range(15, 36))
    with pytest.raises(ValueError, match="no frame"):
        count_frames(*find_videos(chosen | {"start": 3, "end": None}))
    with pytest.raises(ValueError, match="48 wide and 32 high"):
        frames_of(find_videos(chosen | {"crop": crop | {"top": 25}}))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"episode": [0]}, "Did you mean 'episodes'"),
        ({"episodes": 5}, "list of numbers"),
        ({"start": 2, "end": 1}, "start < end"),
        ({"crop": [0, 0, 8, 8]}, "left, top, width and height"),
        ({"camera": "front"}, "has no cameras"),
        ({"task": "go"}, "names no tasks"),
        ({"split": "false"}, "True or False"),
    ],
)
def test_a_wrong_choice_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        find_demos({"path": EPISODES[0], **options})


def test_messages_name_the_cause(tmp_path):
    with pytest.raises(TypeError, match="in a list"):
        find_demos(tmp_path.glob("*.mp4"))
    with pytest.raises(ValueError, match="needs goal_key"):
        find_demos({"open": "a.mp4"})
    write_video(path := tmp_path / "a.mp4", EPISODES[0])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match=r"a.mp4.*cut off.*recorder was not closed"):
        find_demos(path)
    with pytest.raises(ValueError, match=r"render\(\) returns None"):
        as_frame(None)
    with pytest.raises(ValueError, match=r"int64.*20 to 250.*with frame.astype"):
        as_frame(EPISODES[0][0].astype(np.int64))


@pytest.mark.parametrize("tail", [0, 1, 4])
def test_a_video_of_several_episodes_is_split(tmp_path, tail):
    path = lossless(tmp_path / "a.mp4", np.concatenate([*EPISODES, EPISODES[0][:tail]]))
    with pytest.warns(UserWarning, match="at frame 12, 27.* 3 episodes"):
        demos = find_demos(path)
    assert frames_of(demos) == lists(EPISODES) and find_demos(demos) == demos
    assert find_videos(path) == [path]
    assert len(find_demos(find_demos({"path": path, "split": False}))) == 1


def edits():
    def painted(times, rows, colour):
        frames = slide(40)
        frames[times, rows] = colour
        return frames

    yield painted([0, 1, 2, 3, 4, 5, -3, -2, -1], slice(None), 0)  # Titles.
    yield painted(slice(30, None), slice(None), 255)  # A light comes on.
    yield painted(20, slice(22, None), 0)  # A damaged frame.
    for times in (slice(1, 30), slice(10, 20), slice(0, 15), slice(25, None)):  # A pop-up.
        yield painted(times, slice(14, 22), 255)
    yield np.delete(slide(40), range(10, 25), axis=0)  # Dropped frames.
    yield slide(6).repeat(8, axis=0)  # A grid world.
    yield np.concatenate([slide(20), slide(20)[::-1]])  # There and back.


@pytest.mark.parametrize("frames", list(edits()))
def test_other_jumps_do_not_split_a_video(frames):
    (video,) = find_demos(frames)
    assert video is frames
