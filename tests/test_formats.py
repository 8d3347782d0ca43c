"""Files that earlier releases wrote. A sample is never rewritten: a new version gets a new one."""

from pathlib import Path

import numpy as np
import pytest
from dials import Dial, video
from fakes import Counter, counted, episode

import rewardwrap as rw
from rewardwrap.media.videos import iter_frames

FIXTURES = Path(__file__).parent / "fixtures"


def test_recording_version_1():
    path = FIXTURES / "recording-v1.npz"
    recording = rw.Recording.load(path)
    assert np.array_equal(recording.frames, counted(3))
    assert np.array_equal(list(iter_frames(path)), counted(3))
    assert recording.observations["arm/angle"].tolist() == [0, 1, 2, 3]
    assert recording.actions.tolist() == [[0.5], [1.0], [1.5]]
    assert recording.rewards.tolist() == [1, 1, 1]
    assert (recording.terminated, recording.truncated, recording.fps) == (True, False, 40)


def test_a_newer_recording_is_refused_as_a_video_too(tmp_path):
    with np.load(FIXTURES / "recording-v1.npz") as arrays:
        np.savez(tmp_path / "new.npz", **{**arrays, "format_version": 99})
    for read in (rw.Recording.load, lambda path: list(iter_frames(path))):
        with pytest.raises(ValueError, match="Upgrade"):
            read(tmp_path / "new.npz")


def test_a_damaged_recording_is_named(tmp_path):
    content = bytearray((FIXTURES / "recording-v1.npz").read_bytes())
    content[content.index(b"frames.npy") + 60] ^= 255
    (tmp_path / "damaged.npz").write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged\.npz"):
        rw.Recording.load(tmp_path / "damaged.npz")


def test_statistics_version_1():
    """Fitted on cosines of 0.5, 0, -0.5 and -1."""
    reward = rw.rewards.Similarity(Dial(), text="0", standardise=FIXTURES / "statistics-v1.json")
    assert rw.score(reward, video(0, 0)) == pytest.approx([(1 + 0.25) / 0.3125**0.5])


def test_forward_backward_state_version_1():
    """Saved after one episode of 9 steps, with what it then paid for the next."""
    training = {"batch": 4, "hidden": 4, "z_dim": 2}
    options = {"encoder": Dial(), "warmup": 3, "keep_learning": True, "training": training}
    env = rw.wrap(Counter(3), reward=rw.rewards.ForwardBackward(video(0, 3), **options))
    rw.load(env, FIXTURES / "forward-backward-v1")
    paid = [0.393405, 0.415411, 0.459461]
    assert episode(env, action=np.ones(1))[0] == pytest.approx(paid, abs=1e-5)
    assert rw.terms(env)[0].updates == 5 + 2
