"""A batched simulator in torch, whose envs act as `fakes.Counter` does."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space


class TensorCounters(gym.vector.VectorEnv):
    """Each env cycles through its own `lengths`, and through `endings`. The buffers are reused.

    With `whole`, the final observation is promised to hold every env's step. Otherwise the rows of
    the envs that go on are garbage, as gymnasium allows.
    """

    def __init__(self, lengths, endings=("truncated",), mode="same_step", whole=False, side=8):
        self.mode = AutoresetMode[mode.upper()] if isinstance(mode, str) else mode
        self.metadata = {"autoreset_mode": self.mode, "whole_final_obs": whole}
        self.num_envs, self.lengths = len(lengths), torch.tensor(lengths).reshape(len(lengths), -1)
        self.ends = torch.tensor([[end != "truncated", end != "terminated"] for end in endings])
        image = gym.spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.single_observation_space = gym.spaces.Dict(t=gym.spaces.Box(0, 1e6, (1,)), image=image)
        self.single_action_space = gym.spaces.Box(-2, 4, (1,))
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.image = torch.zeros(self.num_envs, *image.shape, dtype=torch.uint8)
        self.t, self.episodes = torch.zeros(self.num_envs, 1), torch.full((self.num_envs,), -1)
        self.over = torch.zeros(self.num_envs, dtype=torch.bool)

    def reset(self, *, seed=None, options=None):
        self._restart(torch.as_tensor((options or {}).get("reset_mask", self.over | True)))
        return self._observations(), {}

    def step(self, actions):
        self.t += 1
        self._restart(is_filler := self.over.clone())
        length = self.lengths[torch.arange(self.num_envs), self.episodes % self.lengths.shape[1]]
        self.over = ended = self.t[:, 0] == length
        terminated, truncated = (self.ends[self.episodes % len(self.ends)] & ended[:, None]).T
        infos = {"t": self.t[:, 0].clone()}
        if self.mode is AutoresetMode.SAME_STEP:
            final = {key: value.clone() for key, value in self._observations().items()}
            if not self.metadata["whole_final_obs"]:
                final["image"][~ended], final["t"][~ended] = 99, 99
            infos |= {"final_obs": final, "final_info": dict(infos)}
            self._restart(ended)
        return self._observations(), (~is_filler).float(), terminated, truncated, infos

    def _restart(self, mask):
        self.t[mask], self.over = 0, self.over & ~mask
        self.episodes += mask

    def _observations(self):
        self.image[:] = self.t[:, :, None, None].byte()
        return {"t": self.t, "image": self.image}
