"""`rewardwrap train`: an agent learns from a learned reward alone."""

import csv
import itertools
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import tyro
from tqdm import tqdm

from rewardwrap.checks import check_int
from rewardwrap.cli.arguments import check_not_input, parse_options, parse_spec
from rewardwrap.extras import require
from rewardwrap.integrations.agents import SETTINGS, learn, make_agent
from rewardwrap.integrations.rollouts import random_policy, record_episode, true_return
from rewardwrap.media.files import claiming, replacing
from rewardwrap.media.videos import write_video
from rewardwrap.registry import make
from rewardwrap.state import save
from rewardwrap.wrappers.base import Info

Curve = list[tuple[int, float, float]]

_EVALUATION_SEED = 1_000_000
_RESULTS = ("agent.zip", "reward", "result.json", "result.mp4", "curve.csv", "curve.png", SETTINGS)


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

    If the command is interrupted, it still saves the agent and the reward.

    Args:
        env: A gymnasium id.
        reward: A demo video or a folder of them, a spec as JSON, or a .json or .yaml file.
        out: The folder for the results. If it holds a run, OUT-2, OUT-3, ... is used.
        steps: The number of agent steps to train for.
        seed: The seed of the agent and the env.
        algorithm: "auto" is SAC where actions are continuous, and otherwise PPO.
        episodes: The number of episodes on which the final policy is evaluated.
        action_repeat: Simulator steps per agent step.
        env_weight: The weight of the env's own reward, which is added. By default 0.
        options: Any other options of rw.make, as JSON.
    """
    figures = require("matplotlib.figure", "train")
    steps, episodes = check_int("steps", steps), check_int("episodes", episodes)
    settings = parse_options(options, action_repeat=action_repeat, env_weight=env_weight)
    spec = parse_spec(reward)
    check_not_input(out / "result.mp4", [] if _holds_a_run(out) else spec)
    curve: Curve = []
    with _fresh_folder(out) as out, make(env, **{**settings, "reward": spec}) as training:
        agent = make_agent(training, algorithm, steps, seed)
        if agent.device.type == "cpu" and settings.get("pixels") is None:
            require("torch", "train").set_num_threads(1)  # Threads only slow networks this small.
        try:
            _learn(agent, steps, curve)
        except KeyboardInterrupt:
            print(f"Stopped after {agent.num_timesteps} steps. Saving in {out}.", file=sys.stderr)
            sys.exit(128 + signal.SIGINT)
        finally:
            if agent.num_timesteps:
                _save(agent, training, {"env": env, "options": settings}, curve, out)

    def policy(observation: Any) -> Any:
        return agent.predict(observation, deterministic=True)[0][()]

    settings.update(reward=None, watch=None, training=False)
    with make(env, **settings) as testing:
        random = true_return(testing, random_policy(testing, seed), episodes, _EVALUATION_SEED)
        trained = true_return(testing, policy, episodes, _EVALUATION_SEED)
        print(f"True return over {episodes} episodes: {trained:.1f} (random policy: {random:.1f})")
        result = {"true_return": trained, "random_return": random, "steps": steps, "seed": seed}
        (out / "result.json").write_text(json.dumps(result, indent=2))
        _plot_curve(figures.Figure(figsize=(9, 3.2), layout="constrained"), curve, random, out)
        episode = record_episode(testing, policy, _EVALUATION_SEED)
    write_video(out / "result.mp4", episode.frames, episode.fps)
    print(f"Wrote {out / 'curve.png'} and {out / 'result.mp4'}, beside the agent and the reward.")


@contextmanager
def _fresh_folder(out: Path) -> Iterator[Path]:
    """Locks the first of OUT, OUT-2, ... that holds neither a finished nor a running run."""
    for number in itertools.count(1):
        folder = out.absolute().with_name(f"{out.absolute().name}-{number}") if number > 1 else out
        if _holds_a_run(folder):  # Such a folder need not be writable.
            continue
        with claiming(folder / "agent.zip") as is_ours:
            if is_ours and not _holds_a_run(folder):
                yield folder
                return


def _holds_a_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in _RESULTS)


def _learn(agent: Any, steps: int, curve: Curve) -> None:
    """Trains the agent. A job scheduler's SIGTERM interrupts training as Ctrl-C does."""

    def on_step(step: int, done: bool, info: Info) -> None:
        bar.update(min(step, steps) - bar.n)
        if done:
            curve.append((step, float(info["env_return"]), float(info["learned_return"])))
            bar.set_postfix(true_return=f"{info['env_return']:.0f}", refresh=False)

    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tqdm(total=steps, unit="step", desc="Training") as bar:
            learn(agent, steps, on_step)
    finally:
        signal.signal(signal.SIGTERM, handler)


def _save(agent: Any, env: Any, settings: dict[str, Any], curve: Curve, out: Path) -> None:
    with replacing(out / "agent.zip") as draft:
        agent.save(draft)
    with replacing(out / "curve.csv") as draft, draft.open("w", newline="") as file:
        csv.writer(file).writerows([("step", "true_return", "learned_return"), *curve])
    with replacing(out / SETTINGS) as draft:
        draft.write_text(json.dumps(settings, indent=2))
    save(env, out / "reward")


def _plot_curve(figure: Any, curve: Curve, random: float, out: Path) -> None:
    true, learned = figure.subplots(1, 2)
    titles = {true: "True return", learned: "Learned return"}
    for column, (axes, title) in enumerate(titles.items(), 1):
        axes.plot([row[0] for row in curve], [row[column] for row in curve], ".-", linewidth=0.8)
        axes.set(title=title, xlabel="agent steps")
    true.axhline(random, color="grey", linestyle="--", label="random policy")
    true.legend()
    figure.savefig(out / "curve.png", dpi=120)
