"""Prompts for dm_control's tasks, and the target sequence for a prompt."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from rewardwrap.rewards.genrl.scores import Latents

PROMPTS = {
    "acrobot-swingup": "two linked rods pointing straight up",
    "ball_in_cup-catch": "a ball landing in a cup",
    "cartpole-balance": "a pole standing upright on a cart",
    "cartpole-swingup": "a pole standing upright on a cart",
    "cheetah-run": "an animal galloping forwards",
    "dog-run": "a dog running at full speed",
    "dog-stand": "a dog standing still on four legs",
    "dog-trot": "a dog trotting forwards",
    "dog-walk": "a dog walking slowly forwards",
    "finger-spin": "a finger flicking a spinning paddle",
    "fish-swim": "a fish swimming towards a ball",
    "fish-upright": "a fish floating the right way up",
    "hopper-hop": "one leg hopping forwards",
    "hopper-stand": "one leg standing straight",
    "humanoid-run": "a person sprinting",
    "humanoid-stand": "a person standing still and upright",
    "humanoid-walk": "a person walking forwards",
    "humanoid_CMU-stand": "a person standing still and upright",
    "manipulator-bring_ball": "a robot arm carrying a ball",
    "pendulum-swingup": "a pendulum pointing straight up",
    "point_mass-easy": "a ball resting on a target in the middle",
    "quadruped-run": "a four-legged robot scurrying quickly",
    "quadruped-walk": "a four-legged robot taking slow steps",
    "reacher-easy": "a jointed arm touching a ball with its tip",
    "reacher-hard": "a jointed arm touching a dot with its tip",
    "stacker-stack_2": "a robot arm stacking boxes",
    "swimmer-swimmer6": "a snake wriggling towards a ball",
    "walker-run": "a two-legged figure sprinting",
    "walker-stand": "a two-legged figure standing tall and still",
    "walker-walk": "a two-legged figure striding forwards",
}


def target_of(network: Any, embeddings: Tensor, horizon: int, aligner: bool = True) -> Latents:
    """Rolls out the connector from the mean of a prompt's embeddings, (N, D).

    The first latent depends on the embedding alone. It is dropped, as in the authors' code.
    """
    prompt = F.normalize(F.normalize(embeddings, dim=1).mean(0, keepdim=True), dim=1)
    prompt = network.aligner(prompt) if aligner else prompt
    return latents_of(network, network.connector(prompt.expand(1, horizon + 1, -1))[0, 1:])


@torch.no_grad()
def latents_of(network: Any, logs: Tensor) -> Latents:
    return Latents(logs, network.autoencoder.features(logs))
