"""A batched simulator whose states and frames are exactly the same on every device."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from rewardwrap import arrays
from rewardwrap.vector.simulators import WHOLE_FINALS
from rewardwrap.wrappers.base import Info, VectorEnv

SIDE = 32
_SQUARE, _TOP_SPEED = 8, 4


class MovingSquares(VectorEnv):
    """Each env moves a square in a frame of 32 px. Its reward is the square's column.

    As in ManiSkill and Isaac Lab, envs end on different steps and reset within the step, and the
    frames of each step overwrite those of the step before.

    Args:
        device: Where the arrays live. With None, they are returned as NumPy arrays.
    """

    def __init__(self, num_envs: int, device: torch.device | None) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, WHOLE_FINALS: True}
        self.num_envs, self._device = num_envs, device
        self.single_observation_space = gym.spaces.Dict(
            position=gym.spaces.Box(0, SIDE, (2,)),
            rgb=gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8),
        )
        self.single_action_space = gym.spaces.Box(-_TOP_SPEED, _TOP_SPEED, (2,))
        self._pixels = torch.arange(SIDE, device=device)
        rows = torch.arange(num_envs, device=device)
        self._lengths = 11 + rows % 7
        self._starts = torch.stack([5 * rows, 7 * rows + 3], 1) % (SIDE - _SQUARE)
        self._color = torch.tensor([255, 160, 40], dtype=torch.uint8, device=device)
        self._frames = self._color.new_zeros(num_envs, SIDE, SIDE, 3)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._position, self._steps = self._starts, torch.zeros_like(self._lengths)
        return self._exported(self._observations()), {}

    def step(self, actions: Any) -> Any:
        moves = arrays.like(self._position, actions).round().long()
        self._position = (self._position + moves).clamp(0, SIDE - _SQUARE)
        self._steps = (self._steps + 1) % self._lengths
        ended, reward = self._steps == 0, self._position[:, 1].float()
        terminated = ended & (self._lengths % 2 == 0)
        infos = {"final_obs": arrays.copy(self._observations())}
        self._position = torch.where(ended[:, None], self._starts, self._position)
        return self._exported(
            (self._observations(), reward, terminated, ended & ~terminated, infos)
        )

    def random_actions(self, steps: int) -> Any:
        """Seeded actions (steps, N, 2) in [-1, 1], which `action_scale` maps to whole pixels."""
        shape = steps, self.num_envs, 2
        moves = np.random.default_rng(0).integers(-_TOP_SPEED, _TOP_SPEED + 1, shape)
        return self._exported(arrays.floats(self._starts, moves / _TOP_SPEED))

    def _observations(self) -> dict[str, Tensor]:
        offsets = self._pixels - self._position[:, :, None]
        rows, columns = ((offsets >= 0) & (offsets < _SQUARE)).unbind(1)
        self._frames[:] = (rows[:, :, None] & columns[:, None])[..., None] * self._color
        return {"position": self._position.float(), "rgb": self._frames}

    def _exported(self, tree: Any) -> Any:
        return arrays.to_numpy(tree) if self._device is None else tree


def column_of(frames: Tensor) -> Tensor:
    """Maps frames (..., H, W, 3) to the column of the square's centre, from 0 to 1."""
    weights = frames[..., 0].float().sum(-2)
    columns = torch.linspace(0, 1, weights.shape[-1], device=frames.device)
    return (weights * columns).sum(-1) / weights.sum(-1)
