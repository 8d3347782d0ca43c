"""An env and a reward whose payments are known, under an id that worker processes can import."""

import gymnasium as gym
import numpy as np
from fakes import Counter

import rewardwrap as rw

PAID = [0, 0, 0, 1 + 2 + 3 + 4, 0, 5 + 6]
"""What an episode of "Levels-v0" pays."""


class Levels(Counter):
    """Has no info of its own. On odd steps, only its second action is allowed."""

    def __init__(self, render_mode="rgb_array", discrete=False):
        super().__init__(6, render_mode=render_mode)
        box = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(2) if discrete else box

    def step(self, action):
        return (*super().step(action)[:4], {})

    def action_masks(self):
        return np.array([self.t % 2 == 0, True])


class Level(rw.rewards.PerFrame):
    """Pays a frame's pixel value, which is its step number."""

    def __init__(self, every=4):
        super().__init__(level, every=every, name="level")


def level(frames):
    return frames[:, 0, 0, 0]


gym.register("PlainLevels-v0", "levels:Levels")
rw.register("Levels-v0", "levels:PlainLevels-v0", reward=Level())
