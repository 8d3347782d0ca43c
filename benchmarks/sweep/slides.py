"""The sweep's env. Workers import this file, so it loads no torch."""

import functools

import gymnasium as gym
import numpy as np


@functools.cache
def video(side: int, count: int = 16) -> np.ndarray:
    """A square crossing noise. No two rows are equal, which is the worst case for resizing."""
    frames = np.random.default_rng(0).integers(64, size=(side, side, 3), dtype=np.uint8)
    frames = np.stack([frames] * count)
    for frame, left in zip(frames, np.linspace(0, 0.75 * side, count).astype(int), strict=True):
        frame[side // 4 : side // 2, left : left + side // 4] += 160
    return frames


class Slides(gym.Env):
    """Shows the frames of `video` in turn, for `length` steps."""

    render_mode = "rgb_array"

    def __init__(self, side: int, length: int) -> None:
        self.metadata = {"render_modes": [self.render_mode]}
        self.observation_space = gym.spaces.Box(-1, 1, (24,), np.float32)
        self.action_space = gym.spaces.Box(-1, 1, (6,), np.float32)
        self._frames, self._length = video(side), length

    def reset(self, *, seed=None, options=None):
        self._t = 0
        return np.zeros(24, np.float32), {}

    def step(self, action):
        self._t += 1
        ends = self._t >= self._length
        return np.zeros(24, np.float32), 0.0, False, ends, {"success": ends}

    def render(self):
        return self._frames[self._t % len(self._frames)]
