"""Lower bounds on the time of a step: the simulator alone, and the model alone."""

from collections.abc import Callable

import numpy as np
import torch

from rewardwrap.encoders.base import Frozen
from rewardwrap.encoders.placement import Placement
from rewardwrap.simulators import suite
from rewardwrap.simulators.adapters import FromDmEnv


def precisions(device: str = "auto") -> list[str]:
    """The precisions to time: bf16 if the hardware has it, and fp32."""
    return ["bf16", "fp32"] if Placement(device).resolve()[1] == torch.bfloat16 else ["fp32"]


def walker_alone(actions: np.ndarray, side: int, quality: str, every: int) -> Callable[[], None]:
    """A run of walker-walk that renders one step in `every`."""
    simulator = suite.load("walker", "walk", random=0)
    renderer = FromDmEnv(simulator).view_renderer
    renderer.reserve((side, side), None, quality)

    def run() -> None:
        simulator.reset()
        with renderer.aimed((side, side), None):
            for step, action in enumerate(actions, 1):
                simulator.step(action)
                if step % every == 0:
                    renderer.render()

    return run


def model_alone(encoder: Frozen, batch: np.ndarray, passes: int) -> Callable[[], None]:
    """A run of passes over one batch of clips that is already normalised and on the device."""
    pixels = encoder.pixels(torch.from_numpy(batch).to(encoder.runtime.device))
    pixels = pixels if encoder.frames > 1 else pixels[:, 0]

    @torch.no_grad()
    def run() -> None:
        for _ in range(passes):
            embedded = encoder.forward(pixels)
        embedded.sum().item()  # Waits for a GPU.

    return run


def in_turn(*rates: float) -> float:
    """The steps per second when every step runs several stages, each at its own rate."""
    return 1 / sum(1 / rate for rate in rates)
