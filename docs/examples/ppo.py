"""PPO in one file, in CleanRL's manner: it is given an id, and knows nothing of rewardwrap.

Only the call to `rw.register` is new. Its envs share one reward, though each is made alone.
"""

from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
import tyro
from torch import nn

import rewardwrap as rw

DEMO = Path(__file__).with_name("pendulum.mp4")
rw.register("DemoPendulum-v0", "Pendulum-v1", reward=DEMO, action_scale=True)


@dataclass
class Args:
    env_id: str = "DemoPendulum-v0"
    steps: int = 200_000
    num_envs: int = 4
    rollout: int = 512
    epochs: int = 10
    minibatches: int = 16
    gamma: float = 0.95
    gae_lambda: float = 0.95
    seed: int = 0


def mlp(inputs: int, outputs: int) -> nn.Module:
    layers = [nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(64, outputs))


def tensor(array: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(array, dtype=torch.float32)


def main(args: Args) -> None:
    torch.manual_seed(args.seed)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make(args.env_id)] * args.num_envs,
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
    )
    (inputs,), (outputs,) = envs.single_observation_space.shape, envs.single_action_space.shape
    actor, critic = mlp(inputs, outputs), mlp(inputs, 1)
    log_std = nn.Parameter(torch.zeros(outputs))
    parameters = [*actor.parameters(), *critic.parameters(), log_std]
    optimiser = torch.optim.Adam(parameters, 1e-3)

    def policy(states: torch.Tensor) -> torch.distributions.Distribution:
        normal = torch.distributions.Normal(actor(states), log_std.exp())
        return torch.distributions.Independent(normal, 1)

    observations, _ = envs.reset(seed=args.seed)
    for start in range(0, args.steps, args.num_envs * args.rollout):
        rows, returns = [], []
        for _ in range(args.rollout):
            states = tensor(observations)
            actions = policy(states).sample()
            observations, rewards, terminated, truncated, infos = envs.step(actions.numpy())
            ended, following = terminated | truncated, observations.copy()
            if ended.any():
                following[ended] = np.stack(infos["final_obs"][ended])
                returns += infos["final_info"]["env_return"][ended].tolist()
            rows.append((states, actions, *map(tensor, (rewards, following, terminated, ended))))
        states, actions, rewards, following, terminated, ended = map(
            torch.stack, zip(*rows, strict=True)
        )

        with torch.no_grad():
            old, values = policy(states).log_prob(actions), critic(states)[..., 0]
            gains = rewards + args.gamma * (1 - terminated) * critic(following)[..., 0] - values
            for t in reversed(range(args.rollout - 1)):
                gains[t] += args.gamma * args.gae_lambda * (1 - ended[t]) * gains[t + 1]
            targets, gains = values + gains, (gains - gains.mean()) / (gains.std() + 1e-8)
        batch = [part.flatten(0, 1) for part in (states, actions, old, gains, targets)]

        for _ in range(args.epochs):
            for picks in torch.randperm(old.numel()).chunk(args.minibatches):
                state, action, before, gain, target = (part[picks] for part in batch)
                ratio = (policy(state).log_prob(action) - before).exp()
                loss = -torch.min(ratio * gain, ratio.clamp(0.8, 1.2) * gain).mean()
                loss += 0.5 * (critic(state)[:, 0] - target).square().mean()
                optimiser.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(parameters, 0.5)
                optimiser.step()
        if returns:
            print(f"step {start + old.numel()}: true return {np.mean(returns):.0f}")
    envs.close()


if __name__ == "__main__":
    main(tyro.cli(Args))
