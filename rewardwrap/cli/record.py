"""`rewardwrap record`: saves a policy's episodes as videos and recordings."""

import functools
import json
import pkgutil
import runpy
import zipfile
from pathlib import Path
from typing import Any

import tyro

from rewardwrap.checks import frame_size, whole
from rewardwrap.cli.arguments import parse_options
from rewardwrap.extras import require
from rewardwrap.integrations.rollouts import Policy, random_policy, record_episode
from rewardwrap.media.videos import write_video
from rewardwrap.registry import make


def record(
    env: tyro.conf.Positional[str],
    out: Path,
    policy: str = "random",
    episodes: int = 5,
    seed: int = 0,
    size: int | None = None,
    action_repeat: int | None = None,
    options: str = "{}",
) -> None:
    """Saves episodes as OUT/episode_N.mp4, and losslessly with actions and rewards as .npz.

    Args:
        env: A gymnasium id.
        out: The folder. Episodes that are there already are kept, and the numbering goes on.
        policy: "random", an agent that Stable-Baselines3 saved (.zip), or a function from
            observation to action, as "file.py:name" or "module:name".
        episodes: How many to record.
        seed: Episode N is reset with seed + N.
        size: The side of the frames. By default, the env's own size.
        action_repeat: Simulator steps per agent step.
        options: Any other options of rw.make, as JSON.
    """
    shape = None if size is None else frame_size("size", size)
    episodes = whole("episodes", episodes)
    numbers = [path.stem.removeprefix("episode_") for path in out.glob("episode_*")]
    first = 1 + max((int(number) for number in numbers if number.isdecimal()), default=-1)
    with make(env, **parse_options(options, action_repeat=action_repeat)) as made:
        act = random_policy(made, seed + first) if policy == "random" else _load_policy(policy)
        for number in range(first, first + episodes):
            episode = record_episode(made, act, seed + number, shape)
            path = out / f"episode_{number:03}.mp4"
            episode.save(path.with_suffix(".npz"))
            write_video(path, episode.frames, episode.fps)
            print(f"{path}: {len(episode.rewards)} steps, return {episode.rewards.sum():.1f}")


def _load_policy(name: str) -> Policy:
    if name.lower().endswith(".zip"):
        return functools.partial(_predict, _load_agent(name))
    source, _, function = name.rpartition(":")
    if not source:
        raise ValueError(f'policy must be "random", a .zip or "file.py:name", got {name!r}.')
    try:
        is_file = source.endswith(".py")
        return runpy.run_path(source)[function] if is_file else pkgutil.resolve_name(name)
    except (KeyError, AttributeError) as error:
        raise ValueError(f"{source} gave no function {function!r}: {error!r}") from error


def _load_agent(path: str) -> Any:
    """An SB3 file names its policy's module, which tells the algorithm well enough to act."""
    sb3 = require("stable_baselines3", "train")
    try:
        with zipfile.ZipFile(path) as file:
            family = json.loads(file.read("data"))["policy_class"]["__module__"].split(".")[1]
    except (zipfile.BadZipFile, KeyError, IndexError) as error:
        raise ValueError(f"{path} is not an agent saved by Stable-Baselines3.") from error
    algorithm = {"sac": sb3.SAC, "td3": sb3.TD3, "dqn": sb3.DQN}.get(family, sb3.PPO)
    return algorithm.load(path, device="cpu", buffer_size=1)


def _predict(agent: Any, observation: Any) -> Any:
    action = agent.predict(observation, deterministic=True)[0]
    return action[()]
