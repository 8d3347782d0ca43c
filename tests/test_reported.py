"""Faults that users of other libraries have reported, where no other test file has the subject."""

import pickle
import threading
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import torch
from fakes import Counter, episode
from PIL import Image

import rewardwrap as rw
from rewardwrap.encoders import loading
from rewardwrap.media.images import View
from rewardwrap.media.videos import read_video, write_video
from rewardwrap.rewards import PerFrame, Reward


def test_a_limit_in_simulator_steps_and_one_in_agent_steps_agree():
    inner = gym.make("Counter-v0", length=10**6, max_episode_steps=1000)
    assert len(episode(rw.wrap(inner, action_repeat=4))[0]) == 250
    infos = episode(rw.wrap(Counter(10**6), action_repeat=4, episode_length=250))[1]
    assert (len(infos), infos[-1]["t"]) == (250, 1000)


def test_a_clips_frames_keep_their_step_numbers():
    seen = []

    class Numbers(Reward):
        def score(self, windows, learn):
            seen.append([sample.step for sample in windows[0].samples])
            return [0]

    reward = Numbers(every=100)
    reward.declare(frames=4)
    episode(rw.wrap(Counter(100), reward=reward))
    assert seen == [[25, 50, 75, 100]]


def test_background_scoring_leaves_rendering_on_the_stepping_thread():
    rendering, scoring = set(), set()

    class Watched(Counter):
        def render(self):
            rendering.add(threading.get_ident())
            return super().render()

    def score(frames):
        scoring.add(threading.get_ident())
        return frames[:, 0, 0, 0]

    with rw.wrap(Watched(), reward=PerFrame(score, 2), lag=1) as env:
        assert sum(episode(env)[0]) == 15
    assert rendering == {threading.get_ident()}
    assert len(scoring - rendering) == 1


def test_a_models_error_in_the_background_reaches_a_vector_envs_caller():
    envs = rw.make_vec("Counter-v0", 2, reward=PerFrame(lambda _: 1 / 0, 2), lag=1)
    envs.reset()
    for _ in range(3):
        envs.step(np.zeros((2, 1)))
    with pytest.raises(ZeroDivisionError):
        envs.step(np.zeros((2, 1)))
    envs.close()
    assert not [t for t in threading.enumerate() if t.name.startswith("rewardwrap")]


def test_making_envs_loads_no_weights(monkeypatch):
    monkeypatch.setattr(loading, "_frozen", lambda *_: 1 / 0)
    reward = {"type": "similarity", "encoder": "xclip", "text": "a count", "every": 2}
    envs = rw.make_vec("Counter-v0", 2, reward=reward)
    envs.reset()
    envs.step(np.zeros((2, 1)))
    with pytest.raises(ZeroDivisionError):
        envs.step(np.zeros((2, 1)))


def test_a_chosen_device_survives_pickling(monkeypatch):
    goal = np.full((8, 8, 3), 5, np.uint8)
    reward = {"type": "similarity", "encoder": "pixels", "image": goal, "device": "cpu"}
    env = pickle.loads(pickle.dumps(rw.wrap(Counter(2), reward=reward)))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)  # "auto" would now mean CUDA.
    assert episode(env)[0] == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize(("turns", "corner"), [(0, (0, 7)), (2, (7, 0))])
def test_policy_and_reward_see_the_frame_as_it_is_rendered(turns, corner):
    class Marked(gym.Wrapper):
        def render(self):
            frame = np.ones((8, 8, 3), np.uint8)
            frame[0, 7] = 255
            return np.rot90(frame, turns)

    env = rw.wrap(Marked(Counter()), pixels=8, reward=PerFrame(lambda f: f[:, *corner, 0]))
    env.reset()
    observation, reward, *_ = env.step([0])
    assert (np.argwhere(observation[0] == 255).tolist(), reward) == ([list(corner)], 255)


def test_a_palette_gif_loads_in_colour(tmp_path):
    colours = [(255, 0, 0), (0, 0, 255)]
    first, second = (Image.new("RGB", (6, 4), colour).convert("P") for colour in colours)
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    video = read_video(tmp_path / "a.gif", View())
    assert (video.shape, video.dtype) == ((2, 4, 6, 3), np.uint8)
    np.testing.assert_array_equal(video[:, 0, 0], colours)


def test_a_few_frames_of_a_long_demo_need_little_memory(tmp_path):
    levels = np.linspace(0, 250, 500).astype(np.uint8)
    write_video(tmp_path / "long.mp4", (np.full((128, 128, 3), n, np.uint8) for n in levels))
    tracemalloc.start()
    video = read_video(tmp_path / "long.mp4", View(), limit=16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert video[[0, 15], 0, 0, 0].astype(int) == pytest.approx([0, 250], abs=3)
    assert peak < 4 * video.nbytes  # The whole video is 31 times as large.
