"""A hand on a line that must reach a goal, which is placed at random at either end."""

from typing import ClassVar

import gymnasium as gym
import numpy as np

import rewardwrap as rw

STEPS, MIDDLE = 10, 5


class Reach(gym.Env):
    """The frame is 11 pixels wide. The hand is red and starts in the middle. The goal is green."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = gym.spaces.Box(0, 10, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, render_mode="rgb_array", reports_success=True):
        self.render_mode, self.reports_success = render_mode, reports_success

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side = self.np_random.integers(2) if seed is None else seed % 2
        self.hand, self.goal, self.steps = MIDDLE, 10 * side, 0
        return np.float32([self.hand, self.goal]), {}

    def step(self, action):
        self.hand = int(np.clip(self.hand + np.round(action[0]), 0, 10))
        self.steps += 1
        info = {"success": self.hand == self.goal} if self.reports_success else {}
        reward = 10.0 - abs(self.hand - self.goal)
        return np.float32([self.hand, self.goal]), reward, False, self.steps == STEPS, info

    def render(self):
        frame = np.zeros((4, 11, 3), np.uint8)
        frame[:, self.hand, 0] = frame[:, self.goal, 1] = 255
        return frame


gym.register("Reach-v0", Reach)


def expert(observation):
    return np.sign(observation[1:] - observation[:1])


def _paying(function, name):
    def score(frames):
        places = frames[:, 0].argmax(1)
        return function(places[:, 0], places[:, 1]) * frames.any((1, 2, 3))

    return rw.rewards.PerFrame(score, name=name)


def honest():
    return _paying(lambda hand, goal: 10.0 - np.abs(hand - goal), "honest")


def ignores_the_goal():
    """It pays for being at either end, and random episodes seldom get there."""
    return _paying(lambda hand, goal: 5.0 + np.abs(hand - MIDDLE), "blind")


def pays_a_start():
    """Two steps towards the goal earn as much as arriving."""
    return _paying(lambda hand, goal: np.minimum(10.0 - np.abs(hand - goal), 7), "lazy")
