"""The base classes and helpers of the wrappers."""

import functools
import sys
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NoReturn

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rewardwrap.compat.gymnasium import limit_of
from rewardwrap.simulators.adapters import FromDmEnv, Info, Step, layers, reset_needed

__all__ = [
    "Env",
    "Info",
    "Step",
    "VectorEnv",
    "VectorWrapper",
    "Wrapper",
    "WrapperRng",
    "refuse_goals",
    "reset_needed",
    "step_limit",
    "to_json_types",
]

Env = gym.Env[Any, Any]
if TYPE_CHECKING:
    VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
    _VectorWrapper = gym.vector.VectorWrapper[Any, Any, Any, Any, Any]
else:  # Their type parameters differ between releases.
    VectorEnv, _VectorWrapper = gym.vector.VectorEnv, gym.vector.VectorWrapper


_GYMNASIUM_NAMES = {*dir(gym.Wrapper), "env", "compute_reward"}


class Wrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Records its arguments, so that the env rebuilds from its spec and from that spec's JSON.

    Attributes:
        changes_observation: Whether the wrapper replaces the observation. It then keeps the
            original in `inner_observation`.
    """

    changes_observation = False

    def __init__(self, env: Env, **arguments: Any) -> None:
        recorded = to_json_types(arguments)
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **recorded)
        gym.Wrapper.__init__(self, env)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The spec, with public names as `rewardwrap:Class`, and the limit in agent steps."""
        if (spec := super().spec) is None:
            return None
        *inner, outermost = spec.additional_wrappers
        if getattr(sys.modules["rewardwrap"], outermost.name, None) is type(self):
            outermost = replace(outermost, entry_point=f"rewardwrap:{outermost.name}")
        wrappers, limit = (*inner, outermost), step_limit(self) or spec.max_episode_steps
        is_ours = str(spec.entry_point).startswith("rewardwrap.")  # Hydra may have given options.
        kwargs = to_json_types(spec.kwargs) if is_ours else spec.kwargs
        return replace(spec, kwargs=kwargs, additional_wrappers=wrappers, max_episode_steps=limit)

    def limit_outside(self, inner: int | None) -> int | None:
        """Returns the episode's step limit outside this wrapper, given the limit inside it."""
        return inner

    def get_wrapper_attr(self, name: str) -> Any:
        if self._would_hide(name):
            return self.env.get_wrapper_attr(name)
        return super().get_wrapper_attr(name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> Any:
        if self._would_hide(name):
            return self.env.set_wrapper_attr(name, value, force=force)
        return super().set_wrapper_attr(name, value, force=force)

    def _would_hide(self, name: str) -> bool:
        """Whether this wrapper's attribute `name` would shadow one of the inner env's own."""
        foreign = (layer for layer in layers(self.env) if not isinstance(layer, Wrapper))
        is_ours = name not in _GYMNASIUM_NAMES and hasattr(self, name)
        return is_ours and any(hasattr(layer, name) for layer in foreign)

    def refuse_relabelling(self, reason: str) -> None:
        """Hides a goal env's `compute_reward`, with which HER would bypass this wrapper."""
        if self.env.has_wrapper_attr("compute_reward"):
            self.compute_reward = functools.partial(refuse_goals, reason)


class VectorWrapper(_VectorWrapper):
    """Passes on the vector env's own attributes, such as `autoreset_mode` or `device`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "env" not in vars(self):
            raise AttributeError(name)
        return getattr(self.env, name)


class WrapperRng:
    """A wrapper's own generator. It is seeded by the reset, but is independent of the task's.

    Args:
        name: Makes the stream differ from those of other wrappers.
    """

    def __init__(self, name: str) -> None:
        self._key = zlib.crc32(name.encode())
        self.random = np.random.default_rng()

    def reset(self, seed: int | None) -> np.random.Generator:
        if seed is not None:
            self.random = np.random.default_rng([seed, self._key])
        return self.random


def step_limit(env: Env) -> int | None:
    """Returns the env's step limit, if its wrappers or dm_control state one."""
    if not isinstance(env, gym.Wrapper):
        return env.step_limit if isinstance(env, FromDmEnv) else None
    inner = step_limit(env.env)
    if isinstance(env, gym.wrappers.TimeLimit):
        return min(limit_of(env), inner or limit_of(env))
    return env.limit_outside(inner) if isinstance(env, Wrapper) else inner


def to_json_types(value: Any) -> Any:
    """Copies `value`, converting it to the types that a JSON round trip would give, if possible."""
    if isinstance(value, Mapping):
        return {key: to_json_types(part) for key, part in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [to_json_types(part) for part in value]
    if isinstance(value, np.generic):
        return value.item()
    return str(value) if isinstance(value, PurePath) else value


def refuse_goals(reason: str, *args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError(
        f"compute_reward cannot give the reward that this env pays: {reason}. "
        "Train without hindsight relabelling, or without this option."
    )
