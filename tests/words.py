"""A space that gymnasium cannot put in shared memory, as MiniGrid's mission is."""

import gymnasium as gym


class Words(gym.spaces.Space):
    def contains(self, value):
        return isinstance(value, str)

    def __eq__(self, other):
        return isinstance(other, Words)
