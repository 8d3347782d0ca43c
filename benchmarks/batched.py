"""What a reward costs around a batched simulator, in microseconds for each env and step.

The simulator is a few tensor operations, and its episodes end at different steps. The model reads
one pixel. The time of the same steps without a reward is taken off.
"""

import time

import gymnasium as gym
import torch
import tyro
from gymnasium.vector import AutoresetMode

import rewardwrap as rw
from rewardwrap.rewards import PerClip, PerFrame
from rewardwrap.vector.simulators import WHOLE_FINALS

WARM_UP, STEPS, ROUNDS = 150, 32, 3


class Simulator(gym.vector.VectorEnv):
    """As ManiSkill and Isaac Lab do, it resets within the step and gives a whole final batch."""

    def __init__(self, num_envs: int, side: int, device: str) -> None:
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, WHOLE_FINALS: True}
        image = gym.spaces.Box(0, 255, (side, side, 3), "uint8")
        self.num_envs, self.single_observation_space = num_envs, gym.spaces.Dict(rgb=image)
        self.single_action_space = gym.spaces.Box(-1, 1, (6,))
        self._frames = {"rgb": torch.ones(num_envs, *image.shape, dtype=torch.uint8, device=device)}
        self._lengths = 50 + torch.arange(num_envs, device=device) % 100

    def reset(self, *, seed=None, options=None):
        self._steps = torch.zeros_like(self._lengths)
        return self._frames, {}

    def step(self, actions):
        self._steps = (self._steps + 1) % self._lengths
        ended = self._steps == 0
        return self._frames, actions[:, 0], ended, ended & False, {"final_obs": self._frames}


def one_pixel(frames):
    return frames.reshape(len(frames), -1)[:, 0]


REWARDS = {
    "each step": lambda: PerFrame(one_pixel, tensors=True),
    "each step, `every=8`": lambda: PerFrame(one_pixel, 8, tensors=True),
    "clips, 8 frames in 128": lambda: PerClip(one_pixel, tensors=True),
    "clips, 4 frames in 16": lambda: PerClip(one_pixel, 16, 4, tensors=True),
}


def microseconds(envs: gym.vector.VectorEnv, device: str) -> float:
    actions, best = torch.zeros(envs.num_envs, 6, device=device), float("inf")
    envs.reset()
    for steps in (WARM_UP, *[STEPS] * ROUNDS):
        start = time.perf_counter()
        for _ in range(steps):
            rewards = envs.step(actions)[1]
        rewards.sum().item()  # This waits for the device.
        best = min(best, (time.perf_counter() - start) / steps) if steps == STEPS else best
    envs.close()
    return 1e6 * best / envs.num_envs


def main(
    device: str = "cpu", envs: tuple[int, ...] = (1024, 4096), sides: tuple[int, ...] = (32, 84)
) -> None:
    sizes = [(count, side) for side in sides for count in envs]
    print("| Reward |", " | ".join(f"{count:,} envs, {side} px" for count, side in sizes), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for name, reward in REWARDS.items():
        costs = []
        for size in sizes:
            wrapped = rw.wrap(Simulator(*size, device), frames_from="rgb", reward=reward())
            bare = microseconds(Simulator(*size, device), device)
            costs.append(f"{microseconds(wrapped, device) - bare:.2f}")
        print(f"| {name} |", " | ".join(costs), "|", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
