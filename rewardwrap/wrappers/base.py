"""What every wrapper here has in common."""

import functools
import zlib
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NoReturn

import gymnasium as gym
import numpy as np

from rewardwrap.simulators.adapters import Info, Step

__all__ = [
    "Dice",
    "Env",
    "Info",
    "Step",
    "VectorEnv",
    "VectorWrapper",
    "Wrapper",
    "plain",
    "refuse_goals",
]

Env = gym.Env[Any, Any]
if TYPE_CHECKING:
    VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
    VectorWrapper = gym.vector.VectorWrapper[Any, Any, Any, Any, Any]
else:  # Their type parameters differ between releases.
    VectorEnv, VectorWrapper = gym.vector.VectorEnv, gym.vector.VectorWrapper


class Wrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Records its arguments, so that the env rebuilds from its spec and from that spec's JSON."""

    def __init__(self, env: Env, **arguments: Any) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **plain(arguments))
        gym.Wrapper.__init__(self, env)

    def refuse_relabelling(self, reason: str) -> None:
        """Hides a goal env's `compute_reward`, with which HER would bypass this wrapper."""
        if self.env.has_wrapper_attr("compute_reward"):
            self.compute_reward = functools.partial(refuse_goals, reason)


class Dice:
    """A wrapper's own random numbers. They follow from the reset's seed, but not as the task's do.

    Args:
        name: Sets this stream apart from other wrappers'.
    """

    def __init__(self, name: str) -> None:
        self._key = zlib.crc32(name.encode())
        self.random = np.random.default_rng()

    def reset(self, seed: int | None) -> np.random.Generator:
        if seed is not None:
            self.random = np.random.default_rng([seed, self._key])
        return self.random


def plain(value: Any) -> Any:
    """Copies `value` with the types it would have after a trip through JSON, where it has them."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, PurePath) else value


def refuse_goals(reason: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        f"compute_reward cannot give the reward that this env pays: {reason}. "
        "Train without hindsight relabelling, or without this option."
    )
