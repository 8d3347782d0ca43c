"""Goals and demos as people have them. Each gives the clean frames, or an error with its cause."""

import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from rewardwrap.demos import find_images, find_videos
from rewardwrap.media.images import View
from rewardwrap.media.videos import iter_frames, last_frames, read_video

COLOURS = np.uint8([[200, 30, 30], [30, 200, 30], [30, 30, 200], [120, 120, 120]])
FRAMES = COLOURS[:, None, None] * np.ones((32, 48, 1), np.uint8)


def encode(path, frames, codec="libx264", pixels="yuv420p", options=None, prepare=None, **colour):
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, 10)
        stream.codec_context.height, stream.codec_context.width, stream.codec_context.pix_fmt = (
            *frames[0].shape[:2],
            pixels,
        )
        if prepare:
            prepare(stream)
        for frame in frames:
            converted = av.VideoFrame.from_ndarray(frame, "rgb24").reformat(format=pixels, **colour)
            container.mux(stream.encode(converted))
        container.mux(stream.encode())
    return path


def colours(source):
    (video,) = find_videos(source)
    return read_video(video, View((2, 2)))[:, 0, 0].astype(int)


def save_all(folder, names, frames=FRAMES):
    for name, frame in zip(names, frames, strict=False):
        Image.fromarray(frame).save(folder / name)
    return folder


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("démo 1.MOV", "libx264", "yuv420p"),
        ("a:b %d.mp4", "mpeg4", "yuv420p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.mkv", "ffv1", "yuv444p10le"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.mov", "png", "rgba"),
    ],
)
def test_containers_and_codecs(tmp_path, name, codec, pixels):
    assert colours(encode(tmp_path / name, FRAMES, codec, pixels)) == pytest.approx(COLOURS, abs=4)


@pytest.mark.parametrize(("levels", "tag"), [("MPEG", 1), ("JPEG", 2)])
def test_hd_colours_and_full_range(tmp_path, levels, tag):
    def mark(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, tag

    conversion = {"dst_colorspace": "ITU709", "dst_color_range": levels}
    path = encode(tmp_path / "a.mp4", FRAMES, prepare=mark, **conversion)
    assert colours(path) == pytest.approx(COLOURS, abs=4)


@pytest.mark.parametrize(
    ("matrix", "corner"), [((0, 1, -1, 0), (0, -1)), ((-1, 0, 0, -1), (-1, -1))]
)
def test_a_phones_rotation_flag(tmp_path, matrix, corner):
    """(0, 1, -1, 0) is what a phone held upright writes: show it turned 90 degrees clockwise."""

    def packed(a, b, c, d):
        return (np.array([a, b, 0, c, d, 0, 0, 0, 2**14]) * 2**16).astype(">i4").tobytes()

    frames = np.zeros_like(FRAMES)
    frames[:, :8, :8] = 255
    path = encode(tmp_path / "a.mov", frames)
    before, _, after = path.read_bytes().rpartition(packed(1, 0, 0, 1))
    path.write_bytes(before + packed(*matrix) + after)
    frame = next(iter_frames(path))
    assert frame.shape == ((48, 32, 3) if matrix[1] else (32, 48, 3))
    assert frame[corner].min() > 200 > frame[0, 0].max()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("start", [0, -20, 30])
def test_longer_sound_or_a_trimmed_start_is_not_taken_for_a_cut(tmp_path, name, start):
    """Frames before time 0 are what trimming without re-encoding leaves in an mp4."""
    with av.open(str(tmp_path / name), "w") as container:
        sound, stream = container.add_stream("aac", 8000), container.add_stream("libx264", 10)
        stream.codec_context.height, stream.codec_context.width = FRAMES.shape[1:3]
        for index, frame in enumerate(FRAMES.repeat(10, axis=0), start):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture.pts = index
            container.mux(stream.encode(picture))
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 48000), np.float32), "fltp")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*stream.encode(), *sound.encode(silence), *sound.encode()])
    assert colours(tmp_path / name)[-1] == pytest.approx(COLOURS[-1], abs=4)


def test_pixels_that_are_not_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    assert next(iter_frames(encode(tmp_path / "a.mp4", FRAMES, prepare=widen))).shape == (32, 64, 3)


@pytest.mark.parametrize("name", ["a.GIF", "a.png", "a.webp", "a.tiff"])
def test_an_animation_keeps_the_frames_in_which_nothing_moves(tmp_path, name):
    order = [0, 1, 2, 2, 2, 0, 3, 3]
    first, *rest = (Image.fromarray(frame) for frame in FRAMES[order])
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=40, lossless=True)
    assert colours(tmp_path / name).tolist() == COLOURS[order].tolist()


def test_photos(tmp_path):
    Image.fromarray(np.full((5, 7), 100 * 257, np.uint16)).save(tmp_path / "deep.png")
    assert colours(tmp_path / "deep.png").tolist() == [[100] * 3]
    photo, depth = map(Image.fromarray, FRAMES[:2])
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.save(tmp_path / "phone.JPG", "MPO", save_all=True, append_images=[depth], exif=exif)
    (frame,) = iter_frames(tmp_path / "phone.JPG")
    assert frame.shape == (48, 32, 3)
    assert frame[0, 0].tolist() == pytest.approx(COLOURS[0].tolist(), abs=3)


def test_frames_in_memory_or_listed_by_path(tmp_path):
    paths = sorted(save_all(tmp_path, ["a.png", "b.png", "c.png", "d.png"]).iterdir())
    images = [Image.fromarray(frame).convert("RGBA") for frame in FRAMES]
    np.savez_compressed(tmp_path / "f.npz", np.asfortranarray(FRAMES))
    for source in (paths, images, tmp_path / "f.npz"):
        assert colours(source).tolist() == COLOURS.tolist()
    np.save(tmp_path / "observation.npy", FRAMES[0].transpose(2, 0, 1))
    goals = [paths[0], images[0], FRAMES[0].transpose(2, 0, 1), tmp_path / "observation.npy"]
    assert (
        last_frames(find_images(goals), View((1, 1)))[:, 0, 0].tolist() == [COLOURS[0].tolist()] * 4
    )


@pytest.mark.parametrize(
    "names",
    [
        ["9.png", "10.PNG", "011.bmp", "100.png"],
        ["t=0.png", "t=0.25.png", "t=0.5.png", "t=1.0.png"],
        ["Scène (1).png", "Scène (2).png", "scène (10).png", "Scène (11).png"],
    ],
)
def test_numbered_images_come_in_order(tmp_path, names):
    assert colours(save_all(tmp_path, names)).tolist() == COLOURS.tolist()


@pytest.mark.parametrize("stray", ["plot.png", "2 copy.png", "2.jpg", "2_depth.png", "preview.gif"])
def test_a_stray_file_among_numbered_images_is_named(tmp_path, stray):
    with pytest.raises(ValueError, match=stray):
        colours(save_all(tmp_path, ["1.png", "2.png", "3.png", stray]))


def test_thumbnails_are_passed_over_and_other_arrays_hide_no_video(tmp_path):
    videos = [encode(tmp_path / f"{n}.mp4", FRAMES) for n in (1, 2)]
    assert find_videos(save_all(tmp_path, ["1.png", "2.png", "poster.png"])) == videos
    np.save(tmp_path / "1.npy", FRAMES)
    assert videos[0] in find_videos(tmp_path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.gif", "a.npy", "a.npz", "2.png"])
def test_a_file_that_was_cut_off_is_named(tmp_path, name):
    path, noise = tmp_path / name, np.random.default_rng(0).integers(256, size=(40, 32, 32, 3))
    frames = noise.astype(np.uint8)
    first, *rest = map(Image.fromarray, frames)
    {
        "a.mp4": lambda: encode(path, frames, options={"movflags": "faststart"}),
        "a.mkv": lambda: encode(path, frames),
        "a.gif": lambda: first.save(path, save_all=True, append_images=rest),
        "a.npy": lambda: np.save(path, frames),
        "a.npz": lambda: np.savez(path, frames),
        "2.png": lambda: save_all(tmp_path, ["1.png", "2.png", "3.png"], frames),
    }[name]()
    assert len(colours(tmp_path)) in (3, 40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ValueError, match=name):
        colours(tmp_path)


@pytest.mark.parametrize(("name", "cause"), [("notes.txt", "no video"), ("a.HEIC", "as JPEG")])
def test_what_ffmpeg_would_misread_is_refused(tmp_path, name, cause):
    (tmp_path / name).write_text("Some notes on the demo.\n" * 200)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        colours(tmp_path / name)


@pytest.mark.parametrize("name", ["a.mp4", "a.npy", "a.npz"])
def test_a_long_video_is_sampled_in_bounded_memory_from_first_to_last(tmp_path, name):
    levels = np.arange(751) // 3
    frames = np.broadcast_to(np.uint8(levels)[:, None, None, None], (751, 96, 96, 3))
    {"a.mp4": encode, "a.npy": np.save, "a.npz": np.savez_compressed}[name](tmp_path / name, frames)
    tracemalloc.start()
    sampled = read_video(tmp_path / name, View((96, 96)), limit=16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sampled[:, 0, 0, 0].astype(int) == pytest.approx(levels[::50], abs=3)
    assert peak < frames.size / 5


def test_a_title_that_is_not_utf8_and_a_name_like_an_address_are_read(tmp_path, monkeypatch):
    path = encode(tmp_path / "a.mkv", FRAMES, prepare=lambda s: s.metadata.update(title="cafe"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run:%d.mkv").write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9"))
    assert colours("run:%d.mkv") == pytest.approx(COLOURS, abs=4)
