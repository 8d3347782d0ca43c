"""`rewardwrap train`: an agent learns from a learned reward alone."""

import csv
import json
from pathlib import Path
from typing import Any, Literal

import tyro
from tqdm import tqdm

from rewardwrap.checks import whole
from rewardwrap.cli.arguments import parse_options, parse_spec
from rewardwrap.extras import require
from rewardwrap.integrations.agents import learn, make_agent
from rewardwrap.integrations.rollouts import random_policy, record_episode, true_return
from rewardwrap.media.videos import write_video
from rewardwrap.registry import make
from rewardwrap.state import save
from rewardwrap.wrappers.base import Info

Curve = list[tuple[int, float, float]]

_EVALUATION_SEED = 1_000_000


def train(
    env: tyro.conf.Positional[str],
    reward: str,
    out: Path = Path("runs/train"),
    steps: int = 15_000,
    seed: int = 0,
    algorithm: Literal["auto", "sac", "ppo"] = "auto",
    episodes: int = 20,
    action_repeat: int | None = None,
    env_weight: float | None = None,
    options: str = "{}",
) -> None:
    """Trains a Stable-Baselines3 agent on a learned reward, then measures its true return.

    Args:
        env: A gymnasium id.
        reward: A demo video or a folder of them, a spec as JSON, or a .json file.
        out: The folder for the results. If it holds a run, OUT-2, OUT-3, ... is used.
        steps: Agent steps to train for.
        seed: For the agent and the env.
        algorithm: "auto" is SAC where actions are continuous, and otherwise PPO.
        episodes: How many episodes the final policy is measured on.
        action_repeat: Simulator steps per agent step.
        env_weight: How much of the env's own reward is added. By default, none.
        options: Any other options of rw.make, as JSON.
    """
    figures = require("matplotlib.figure", "train")
    steps, episodes = whole("steps", steps), whole("episodes", episodes)
    settings = parse_options(options, action_repeat=action_repeat, env_weight=env_weight)
    curve: Curve = []
    with make(env, **{**settings, "reward": parse_spec(reward)}) as training:
        agent = make_agent(training, algorithm, steps, seed)
        out = _fresh_folder(out)
        if agent.device.type == "cpu" and settings.get("pixels") is None:
            require("torch", "train").set_num_threads(1)  # Threads only slow networks this small.
        with tqdm(total=steps, unit="step", desc="Training") as bar:

            def on_step(step: int, info: Info) -> None:
                bar.update(min(step, steps) - bar.n)
                if "env_return" in info:
                    curve.append((step, info["env_return"], info["learned_return"]))
                    bar.set_postfix(true_return=f"{info['env_return']:.0f}", refresh=False)

            learn(agent, steps, on_step)
        agent.save(out / "agent.zip")
        save(training, out / "reward")

    def policy(observation: Any) -> Any:
        return agent.predict(observation, deterministic=True)[0][()]

    settings.update(reward=None, training=False)
    with make(env, **settings) as testing:
        random = true_return(testing, random_policy(testing, seed), episodes, _EVALUATION_SEED)
        trained = true_return(testing, policy, episodes, _EVALUATION_SEED)
        print(f"True return over {episodes} episodes: {trained:.1f} (random policy: {random:.1f})")
        result = {"true_return": trained, "random_return": random, "steps": steps, "seed": seed}
        (out / "result.json").write_text(json.dumps(result, indent=2))
        _write_curve(figures.Figure(figsize=(9, 3.2), layout="constrained"), curve, random, out)
        episode = record_episode(testing, policy, _EVALUATION_SEED)
    write_video(out / "result.mp4", episode.frames, episode.fps)
    print(f"Wrote {out / 'curve.png'} and {out / 'result.mp4'}, beside the agent and the reward.")


def _fresh_folder(out: Path) -> Path:
    """Never writes over an earlier run."""
    folder, number = out, 1
    while (folder / "agent.zip").exists():
        number += 1
        folder = out.absolute().with_name(f"{out.absolute().name}-{number}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _write_curve(figure: Any, curve: Curve, random: float, out: Path) -> None:
    with (out / "curve.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("step", "true_return", "learned_return"), *curve])
    true, learned = figure.subplots(1, 2)
    titles = {true: "True return", learned: "Learned return"}
    for column, (axes, title) in enumerate(titles.items(), 1):
        axes.plot([row[0] for row in curve], [row[column] for row in curve], ".-", linewidth=0.8)
        axes.set(title=title, xlabel="agent steps")
    true.axhline(random, color="grey", linestyle="--", label="random policy")
    true.legend()
    figure.savefig(out / "curve.png", dpi=120)
