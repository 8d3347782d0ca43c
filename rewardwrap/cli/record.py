"""`rewardwrap record`: saves a policy's episodes as videos and recordings."""

import itertools
import pkgutil
import runpy
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import tyro

from rewardwrap.checks import check_int, frame_size
from rewardwrap.cli.arguments import parse_options
from rewardwrap.integrations.rollouts import Policy, random_policy, record_episode
from rewardwrap.integrations.saved_agents import load_policy, options_trained_with
from rewardwrap.media.files import claiming, existing
from rewardwrap.media.videos import write_video
from rewardwrap.registry import make

_TRIES = 20


def record(
    env: tyro.conf.Positional[str],
    out: Path,
    policy: str = "random",
    episodes: int = 5,
    seed: int = 0,
    size: int | None = None,
    action_repeat: int | None = None,
    options: str = "{}",
    vecnormalize: Path | None = None,
    only_successes: bool = False,
) -> None:
    """Saves episodes as OUT/episode_N.mp4, and losslessly with actions and rewards as .npz.

    Args:
        env: A gymnasium id.
        out: The folder. Episodes that are already in it are kept, and the numbering continues.
        policy: "random", an agent that Stable-Baselines3 saved (.zip), or a function from
            observation to action, as "file.py:name" or "module:name".
        episodes: The number of episodes to record.
        seed: Episode N is reset with seed + N.
        size: The side of the frames, in pixels. By default, the env's own size.
        action_repeat: Simulator steps per agent step.
        options: Any other options of rw.make, as JSON. For an agent from `rewardwrap train`, they
            default to those that it was trained with.
        vecnormalize: The agent's saved VecNormalize file, if it is not beside the agent.
        only_successes: Keep only episodes in which the env's info reports "success" or
            "is_success". The command gives up after 20 tries for each episode that was asked for.
    """
    shape = None if size is None else frame_size("size", size)
    episodes = check_int("episodes", episodes)
    settings = parse_options(options, action_repeat=action_repeat)
    agent = Path(policy).expanduser() if policy.lower().endswith(".zip") else None
    if agent is not None:
        settings = options_trained_with(agent, env) | settings
    elif vecnormalize is not None:
        raise ValueError("--vecnormalize goes with a --policy that is a .zip.")
    with make(env, **settings) as made, closing(_free_numbers(out)) as numbers:
        first = next(numbers)
        if agent is not None:
            act = load_policy(agent, made, vecnormalize)
        else:
            act = random_policy(made, seed + first) if policy == "random" else _function(policy)
        kept = 0
        for number in itertools.islice(itertools.chain([first], numbers), _TRIES * episodes):
            episode = record_episode(made, act, seed + number, shape)
            outcome = {True: ", success", False: ", failure", None: ""}[episode.success]
            summary = f"{len(episode.rewards)} steps, return {episode.rewards.sum():.1f}{outcome}"
            if only_successes and episode.success is None:
                raise ValueError(
                    f'{env} has no "success" or "is_success" in its info, which '
                    "--only-successes needs."
                )
            if only_successes and not episode.success:
                print(f"Episode {number} is not kept: {summary}")
                continue
            path = out / f"episode_{number:03}.mp4"
            episode.save(path.with_suffix(".npz"))
            write_video(path, episode.frames, episode.fps)
            print(f"{path}: {summary}")
            if (kept := kept + 1) == episodes:
                return
    raise ValueError(f"Only {kept} of {_TRIES * episodes} episodes succeeded, and those are kept.")


def _free_numbers(out: Path) -> Generator[int, None, None]:
    """Yields unused episode numbers. Each is locked until the next one is requested."""
    taken = [path.stem.removeprefix("episode_") for path in out.glob("episode_*")]
    for number in itertools.count(1 + max((int(n) for n in taken if n.isdecimal()), default=-1)):
        path = out / f"episode_{number:03}.npz"
        with claiming(path) as is_ours:
            if is_ours and not path.exists():
                yield number


def _function(name: str) -> Policy:
    source, _, function = name.rpartition(":")
    if not source:
        raise ValueError(f'policy must be "random", a .zip or "file.py:name", got {name!r}.')
    try:
        if source.endswith(".py"):
            return runpy.run_path(str(existing(source)))[function]
        return pkgutil.resolve_name(name)
    except (KeyError, AttributeError) as error:
        raise ValueError(f"{source} gave no function {function!r}: {error!r}") from error
