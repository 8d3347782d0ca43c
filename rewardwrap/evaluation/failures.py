"""Generates failures in an env that resemble successes, as those of a half-trained agent do."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from tqdm import tqdm

from rewardwrap.checks import Size
from rewardwrap.evaluation.decoded import Steps, recorded
from rewardwrap.evaluation.episodes import Dataset, Episode
from rewardwrap.integrations.rollouts import Policy, random_policy, record_episode
from rewardwrap.media.videos import count_frames, iter_frames

# The numbers of random episodes, of successes to take actions from, and of replays. Each of those
# successes is also cut short once.
_RANDOM, _SOURCES, _REPLAYS = 3, 3, 6
_FIRST_SEED = 10**6  # Far from the seeds that `rewardwrap record` uses.
_STEPS = 500  # The longest random episode, if there is no data to take a length from.
# The task counts as done once the true reward has climbed this fraction of its range.
_ARRIVED = 0.9


def make_failures(
    env: Any, dataset: Dataset | None, label: str, folder: Path, seed: int
) -> tuple[list[Episode], list[str]]:
    """Records failures in `folder`, and returns them with notes. Successful tries are dropped."""
    given = dataset.episodes if dataset else []
    if len(tasks := {episode.task for episode in given}) > 1:
        raise ValueError(f"An env has one task, but the data has {len(tasks)}. Give one of them.")
    task = tasks.pop() if tasks else env.spec.id if env.spec else "the env"
    successes = [e for e in given if dataset and dataset.label(e) == dataset.labels[-1]]
    steps = [group for episode in successes if (group := recorded(episode.frames))]
    size, limit = None, _STEPS
    if model := next(iter(successes or given), None):
        size, limit = _size_of(model), max(count_frames(model.frames) - 1, 1)

    attempts = list(_attempts(env, steps[:_SOURCES], _FIRST_SEED + seed, limit))
    made, results = [], []
    for origin, policy, start, length in tqdm(
        attempts, "Making failures", leave=False, disable=None
    ):
        episode = record_episode(env, policy, start, size, length)
        results.append(_result(episode.rewards))
        has_failed = episode.success is False
        if episode.success is None and origin == "random":
            has_failed = True
        elif episode.success is None:
            has_failed = _falls_short(results[-1], steps, results[:_RANDOM])
        if has_failed:
            episode.save(path := folder / f"{len(results)}.npz")
            made.append(Episode(f"{origin}, seed {start}", task, path, label, 0.0, origin))

    counts = [
        f"{len(list(group))} {key}" for key, group in itertools.groupby(e.origin for e in made)
    ]
    notes = [f"Failures made in the env: {', '.join(counts) or 'none'}, of {len(attempts)} tries."]
    if successes and not steps:
        notes.append("The successes have no actions to replay. `rewardwrap record` saves them.")
    if not made and not given:
        raise ValueError("Random actions succeed in this env, so give labelled episodes as well.")
    return made, notes


def _attempts(
    env: Any, sources: list[Steps], seed: int, limit: int
) -> Iterator[tuple[str, Policy, int, int]]:
    """The origin, policy, seed and length of each episode to try, the random ones first."""
    seeds = itertools.count(seed)
    for start in itertools.islice(seeds, _RANDOM):
        yield "random", random_policy(env, start), start, limit
    for source in sources:
        if source.actions.shape[1:] != env.action_space.shape:
            raise ValueError(
                f"The recorded actions have the shape {source.actions.shape[1:]}, but the env "
                f"takes {env.action_space}. Make it with the options that they were recorded with."
            )
    for source in itertools.islice(itertools.cycle(sources), _REPLAYS):
        start = next(seeds)
        yield "replayed", _replay(env, source.actions, start), start, len(source.actions)
    for source in sources:
        start = next(seeds) if source.seed is None else source.seed
        actions = source.actions[: _steps_to_arrive(source.rewards) // 2]
        yield "cut short", _replay(env, actions, start), start, len(source.actions)


def _replay(env: Any, actions: np.ndarray, seed: int) -> Policy:
    """Returns a policy that replays `actions`, then acts with zeros in a box, or else randomly."""
    space, queue, random = env.action_space, list(actions[::-1]), random_policy(env, seed)
    if isinstance(space, gym.spaces.Box):
        rest = np.zeros(space.shape, space.dtype).clip(space.low, space.high)
        return lambda observation: queue.pop() if queue else rest.copy()
    return lambda observation: queue.pop() if queue else random(observation)


def _steps_to_arrive(rewards: np.ndarray) -> int:
    """Counts the steps until the goal is reached. A success may stay there for a long time."""
    arrived = rewards >= rewards.min() + _ARRIVED * np.ptp(rewards)
    return len(rewards) if arrived[0] else int(arrived.argmax()) + 1


def _result(rewards: np.ndarray) -> np.ndarray:
    """The true return, and the true reward at the end."""
    return np.array([rewards.sum(), rewards[-math.ceil(len(rewards) / 20) :].mean()])


def _falls_short(result: np.ndarray, successes: list[Steps], randoms: list[np.ndarray]) -> bool:
    """Whether a result is below every success's, and a quarter of the way down to random's."""
    good = np.array([_result(success.rewards) for success in successes])
    lead = good.mean(0) - np.mean(randoms, axis=0)
    return bool(((lead > 0) & (result < np.minimum(good.min(0), good.mean(0) - lead / 4))).any())


def _size_of(episode: Episode) -> Size:
    height, width = next(iter_frames(episode.frames)).shape[:2]
    return height, width
