"""One run: train an agent, and measure the true return of its final policy."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.teaching.sac import SAC
from benchmarks.teaching.tasks import FOLDER, Task, rewarded
from rewardwrap.integrations.agents import learn, make_agent
from rewardwrap.integrations.rollouts import Policy, random_policy, record_episode, true_return
from rewardwrap.media.files import replacing
from rewardwrap.media.videos import write_video

EPISODES, EVALUATION_SEED, DEMO_SEED, BINS = 20, 1_000_000, 2_000_000, 20


class Curve(gym.Wrapper):
    """Notes the step and the true return at which each training episode ends."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.ends: list[tuple[int, float]] = []
        self._steps, self._total = 0, 0.0

    def step(self, action):
        *_, reward, terminated, truncated, info = step = self.env.step(action)
        self._steps += 1
        self._total += info.get("env_reward", reward)
        if terminated or truncated:
            self.ends.append((self._steps, self._total))
            self._total = 0.0
        return step

    def binned(self) -> list[tuple[int, float]]:
        steps, returns = np.array(self.ends).T
        bins = np.ceil(steps * BINS / self._steps)
        return [
            (int(steps[bins == b][-1]), round(returns[bins == b].mean(), 1))
            for b in np.unique(bins)
        ]


def result_path(task: Task, reward: str, seed: int) -> Path:
    name = reward.replace(",", "").replace(" ", "-").lower()
    return FOLDER / "results" / f"{task.env}_{task.algorithm}_{name}_{seed}.json"


def train(task: Task, env: gym.Env, seed: int) -> Policy:
    if task.algorithm == "SAC":
        agent = SAC(env, seed)
        agent.learn(task.steps)
    else:
        agent = make_agent(env, "ppo", task.steps, seed)
        learn(agent, task.steps, lambda *_: None)
    return lambda observation: agent.predict(observation, deterministic=True)[0][()]


def run(task: Task, reward: str, seed: int) -> dict:
    with Curve(rewarded(task, reward)) as env:
        policy = train(task, env, seed)
    result = {"task": task.name, "reward": reward, "seed": seed, "steps": task.steps}
    with task.make() as testing:
        result["return"] = true_return(testing, policy, EPISODES, EVALUATION_SEED)
        if reward == "true":
            random = random_policy(testing, seed)
            result["random"] = true_return(testing, random, EPISODES, EVALUATION_SEED)
    if reward == "true" and not task.demos.exists():
        film(task, policy)
    with replacing(result_path(task, reward, seed)) as draft:
        draft.write_text(json.dumps({**result, "curve": env.binned()}) + "\n")
    return result


def film(task: Task, policy: Policy) -> None:
    """Five H.264 demos, unlike the agent's frames in size, render quality and frame rate."""
    frames_per_step = task.frames_per_step
    with task.make(action_repeat=task.repeat // frames_per_step, quality="fast") as env:
        env.reset()
        height, width = env.render().shape[:2]
        size = (120, 120 * width // height)
        for number in range(5):
            episode = record_episode(
                env, holding(policy, frames_per_step), DEMO_SEED + number, size
            )
            write_video(task.demos / f"{number}.mp4", episode.frames, 30)


def holding(policy: Policy, steps: int) -> Policy:
    """Acts as `policy` would with each action repeated for `steps`."""
    actions = []

    def act(observation):
        if not actions:
            actions.extend([policy(observation)] * steps)
        return actions.pop()

    return act
