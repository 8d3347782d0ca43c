"""rsl_rl's PPO learns from a video on a batch of torch envs: a puck must slide to where it ends."""

import tempfile
from pathlib import Path

import gymnasium as gym
import imageio.v3 as iio
import torch
import tyro
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

import rewardwrap as rw
from rewardwrap.integrations import rsl_rl

GOAL, LENGTH, SIZE = torch.tensor([0.5, -0.4]), 40, 32


class Pucks(gym.vector.VectorEnv):
    """Actions push a glowing puck. The true reward is minus its distance from GOAL."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012
    max_episode_length = LENGTH
    single_action_space = gym.spaces.Box(-1, 1, (2,))
    single_observation_space = gym.spaces.Dict(
        policy=gym.spaces.Box(-1, 1, (4,)), camera=gym.spaces.Box(0, 1, (3, SIZE, SIZE))
    )

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(self, *, seed=None, options=None):
        self.position, self.velocity = self.starts(), torch.zeros(self.num_envs, 2)
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)
        return self.observe(), {}

    def step(self, actions):
        self.velocity = 0.7 * self.velocity + 0.3 * actions.clamp(-1, 1)
        self.position = (self.position + 0.15 * self.velocity).clamp(-1, 1)
        rewards, infos = -(self.position - GOAL).norm(dim=1), {}
        over = self.episode_length_buf + 1 >= LENGTH
        self.episode_length_buf = (self.episode_length_buf + 1) * ~over
        if over.any():
            infos["final_obs"] = self.observe()
            self.position = torch.where(over[:, None], self.starts(), self.position)
            self.velocity = self.velocity * ~over[:, None]
        return self.observe(), rewards, torch.zeros_like(over), over, infos

    def starts(self):
        return torch.rand(self.num_envs, 2) * 2 - 1

    def observe(self):
        x, y = (-8 * (torch.linspace(-1, 1, SIZE) - self.position.T[..., None]) ** 2).exp()
        camera = (y[:, None, :, None] * x[:, None, None, :]).expand(-1, 3, -1, -1)
        return {"policy": torch.cat([self.position, self.velocity], 1), "camera": camera}


def scripted(observations):
    return 4 * (GOAL - observations["policy"][:, :2]) - observations["policy"][:, 2:]


def film(path):
    env, frames = Pucks(1), []
    env.reset()
    env.position[0] = torch.tensor([-0.8, 0.8])  # The demo starts far from the goal.
    observations = env.observe()
    for _ in range(LENGTH - 1):
        frames.append((255 * observations["camera"][0].permute(1, 2, 0)).byte().numpy())
        observations = env.step(scripted(observations))[0]
    iio.imwrite(path, frames, plugin="pyav", codec="libx264")


@torch.inference_mode()
def true_return(policy, seed):
    torch.manual_seed(seed)
    env = rsl_rl.VecEnv(Pucks(256), images=())
    return sum(env.step(policy(env.get_observations()))[1].mean() for _ in range(LENGTH))


def main(iterations: int = 40, num_envs: int = 128, seed: int = 0, out: Path | None = None) -> None:
    torch.manual_seed(seed)
    with tempfile.TemporaryDirectory() as folder:
        film(video := Path(folder, "demo.mp4"))
        # The goal is the video's last frame. The whole batch is compared with it in one call.
        reward = {"type": "similarity", "image": video, "encoder": "pixels", "batch_size": num_envs}
        env = rw.wrap(Pucks(num_envs), frames_from="camera", reward=reward)
        network = {"class_name": "MLPModel", "hidden_dims": [32, 32]}
        cfg = {
            "num_steps_per_env": 20,
            "save_interval": 20,
            "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
            "algorithm": {"class_name": "PPO", "gamma": 0.95},
            "actor": {**network, "distribution_cfg": {"class_name": "GaussianDistribution"}},
            "critic": network,
        }
        runner = rsl_rl.make_runner(env, cfg, log_dir=out)
        runner.learn(iterations, init_at_random_ep_len=True)

    policies = {
        "random": lambda observations: torch.rand(len(observations), 2) * 2 - 1,
        "scripted": scripted,
        "trained": runner.get_inference_policy(),
    }
    for name, policy in policies.items():
        print(f"{name} policy: true return {true_return(policy, seed + 1000):.1f}")


if __name__ == "__main__":
    tyro.cli(main)
