"""DrQ-v2's loop, with a small agent that learns from shifted pixels and a reward of your own."""

import copy
import random
from collections import deque
from itertools import pairwise

import numpy as np
import torch
import tyro
from torch import nn

import rewardwrap as rw
from rewardwrap.integrations import drq

GAMMA, NOISE = 0.99, 0.3


def height(frames: np.ndarray) -> np.ndarray:
    """How high the pole is: the mean row of the orange pixels, from 0 at the bottom to 1."""
    orange = (frames[..., 0] > frames[..., 2]).sum(axis=2)
    return orange @ np.linspace(1, 0, frames.shape[1]) / np.maximum(orange.sum(axis=1), 1)


def shifted(images: list[np.ndarray]) -> torch.Tensor:
    """Moves each image by up to 4 pixels, and centres its values."""
    padded = np.pad(images, [(0, 0), (0, 0), (4, 4), (4, 4)], mode="edge")
    corners = np.random.randint(9, size=(len(images), 2))
    crops = [p[:, y : y + 84, x : x + 84] for p, (y, x) in zip(padded, corners, strict=True)]
    return torch.tensor(np.array(crops)) / 255 - 0.5


class Agent(nn.Module):
    def __init__(self, channels: int, actions: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(nn.Conv2d(channels, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 32, 4, 2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 9 * 9, 50), nn.LayerNorm(50), nn.Tanh()),
        )
        self.actor = nn.Sequential(nn.Linear(50, 256), nn.ReLU(), nn.Linear(256, actions))
        self.critic = nn.Sequential(nn.Linear(50 + actions, 256), nn.ReLU(), nn.Linear(256, 1))

    def act(self, features: torch.Tensor) -> torch.Tensor:
        mean = self.actor(features).tanh()
        return (mean + NOISE * torch.randn_like(mean)).clamp(-1, 1)

    def value(self, features: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        return self.critic(torch.cat([features, actions], dim=1))[:, 0]


def update(agent: Agent, target: Agent, optimiser: torch.optim.Optimizer, pairs: list) -> None:
    """A time step holds the action and the reward that led to its observation."""
    before, after = ([step.observation for step in steps] for steps in zip(*pairs, strict=True))
    actions, rewards, discounts = (
        torch.tensor(np.float32([step[name] for _, step in pairs]))
        for name in ("action", "reward", "discount")
    )
    with torch.no_grad():
        following = agent.encoder(shifted(after))
        goals = rewards + GAMMA * discounts * target.value(following, agent.act(following))
    features = agent.encoder(shifted(before))
    optimiser.zero_grad()
    (agent.value(features, actions) - goals).square().mean().backward()
    gain = agent.value(features.detach(), agent.act(features.detach())).mean()
    (-gain).backward(inputs=list(agent.actor.parameters()))
    optimiser.step()
    for slow, fast in zip(target.parameters(), agent.parameters(), strict=True):
        slow.data.lerp_(fast.data, 0.01)


def main(episodes: int = 400, length: int = 125, batch_size: int = 64, seed: int = 0) -> None:
    for seeder in (random.seed, np.random.seed, torch.manual_seed):
        seeder(seed)
    reward = rw.rewards.PerFrame(height, every=25, size=84)  # It shares the policy's render.
    options = {"reward": reward, "quality": "fast", "episode_length": length, "discount": GAMMA}
    env = drq.make("cartpole_swingup", frame_stack=3, action_repeat=8, seed=seed, **options)
    agent = Agent(env.observation_spec().shape[0], env.action_spec().shape[0])
    target, optimiser = copy.deepcopy(agent), torch.optim.Adam(agent.parameters(), 3e-4)
    replay = deque(maxlen=30_000)
    for number in range(1, episodes + 1):
        episode = [env.reset()]
        while not episode[-1].last():
            with torch.no_grad():
                action = agent.act(agent.encoder(shifted([episode[-1].observation])))[0]
            episode.append(env.step(action.numpy()))
            if len(replay) >= batch_size:
                update(agent, target, optimiser, random.sample(replay, batch_size))
        episode = drq.relabel(episode, env)
        replay.extend(pairwise(episode))
        print(f"episode {number}: true return {env.info['env_return']:.0f}")
    env.close()


if __name__ == "__main__":
    tyro.cli(main)
