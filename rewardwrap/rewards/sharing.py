"""Builds an env's engine, and lets the open envs of one registered id share what they learn."""

import json
import weakref
from typing import Any

from rewardwrap.engine.engine import Engine
from rewardwrap.engine.reward import Reward
from rewardwrap.engine.settings import describe
from rewardwrap.engine.term import Term
from rewardwrap.media.files import PathLike
from rewardwrap.media.recordings import Recording
from rewardwrap.rewards import RewardLike, build
from rewardwrap.watch import Watcher

_ENGINES: weakref.WeakKeyDictionary[Engine, tuple[str, str]] = weakref.WeakKeyDictionary()
"""The engines of registered ids, oldest first, each with its id and a description of its reward."""


def open_engine(
    reward: RewardLike,
    num_envs: int,
    share: str | None,
    watch: PathLike | None = None,
    **payment: Any,
) -> Engine:
    """Returns an engine for `reward`. It reuses the reward objects of open envs of id `share`.

    Args:
        watch: A folder in which to log each episode.
        payment: The keywords of `Engine`.
    """
    key = (share or "", json.dumps(describe(reward, _identity)) if share else "")
    rewards = (share and _shared(key, payment["training"])) or build(reward)
    engine = Engine([Term(each) for each in rewards], num_envs, **payment)
    if watch is not None:
        engine.listeners.append(Watcher(watch, engine))
    if share:
        _ENGINES[engine] = key
    return engine


def _shared(key: tuple[str, str], training: bool) -> list[Reward]:
    """Returns the rewards to reuse. A new training env does not reuse ones that have trained."""
    engines = [engine for engine, its_key in _ENGINES.items() if its_key == key and engine.is_open]
    rewards = engines[-1].rewards if engines else []
    return [] if training and any(reward.schedule.has_trained for reward in rewards) else rewards


def _identity(value: Any) -> Any:
    """`gym.make` copies an id's arguments, so only a reward object is identified by its `id`."""
    if isinstance(value, Recording):
        return describe(vars(value))
    return id(value) if isinstance(value, Reward) else repr(value)
