"""The whole stack of wrappers, in order."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import dm_env
import gymnasium as gym

from rewardwrap.checks import whole
from rewardwrap.options import Options
from rewardwrap.shells import vector
from rewardwrap.shells.batch import Batch
from rewardwrap.shells.controls import engines
from rewardwrap.shells.single import LearnedReward
from rewardwrap.simulators.adapters import FromDmEnv, ToDmEnv
from rewardwrap.wrappers.actions import ActionRepeat, ActionScale
from rewardwrap.wrappers.base import Env
from rewardwrap.wrappers.capture import Needs
from rewardwrap.wrappers.episodes import EpisodeLength, FirstSeed, MetaWorldSeed, is_metaworld
from rewardwrap.wrappers.frames import Frames, Pixels
from rewardwrap.wrappers.observations import FrameStack, Lab
from rewardwrap.wrappers.reporting import Report


def wrap(env: Any, **options: Any) -> Any:
    """Wraps an environment, and returns the same kind. See `Options`.

    It takes a gymnasium env or vector env, a dm_env environment, or Stable-Baselines3's `VecEnv`.
    """
    chosen = Options.of(options)
    if isinstance(env, gym.vector.VectorEnv):
        return _existing(vector, env, chosen)
    if hasattr(type(env), "env_method"):  # Asking SB3 itself would import torch.
        return _existing(importlib.import_module("rewardwrap.shells.sb3"), env, chosen)
    inner = as_gymnasium(env)
    if inner is env:
        return single(env, chosen)
    return (type(env) if isinstance(env, ToDmEnv) else ToDmEnv)(single(inner, chosen))


def as_gymnasium(env: Any) -> Env:
    if isinstance(env, gym.Env):
        return env
    if isinstance(env, ToDmEnv):
        return env.env
    if isinstance(env, dm_env.Environment) or hasattr(env, "observation_spec"):
        return FromDmEnv(env)
    raise TypeError(
        f"Expected a gymnasium or dm_env environment, got {type(env).__name__}. For an id, use "
        "rw.make. For an env of the old `gym`, whose step returns four values, use Shimmy's "
        "adapter: shimmy.GymV21CompatibilityV0(env=env)."
    )


def single(env: Env, options: Options, share: str | None = None) -> Env:
    """Both halves of the stack, around one env."""
    env = per_env(env, options)
    if options.reward is not None:
        env = LearnedReward(env, options.reward, share=share, **options.payment)
    return env if options.seed is None else FirstSeed(env, options.seed)


def several(
    shell: ModuleType,
    make_env: Callable[[], Any],
    count: int,
    options: Options,
    share: str | None = None,
    **settings: Any,
) -> Any:
    """Both halves around `count` new envs, as the kind of vector env that `shell` is for."""
    count = whole("The number of envs", count)
    batch = _batch(options, count, share)
    make_row = functools.partial(_new_row, make_env, _row_wrapper(options, batch))
    return shell.around(shell.start([make_row] * count, **settings), batch, options.seed)


def per_env(env: Env, options: Options) -> Env:
    """The half of the stack that each env has to itself, from the simulator outwards."""
    _refuse_second_reward(env, options)
    if is_metaworld(env.unwrapped):
        env = MetaWorldSeed(env)
    if options.action_scale:
        env = ActionScale(env)
    if options.action_repeat > 1:
        env = ActionRepeat(env, options.action_repeat)
    if options.episode_length is not None:
        env = EpisodeLength(env, options.episode_length)
    if options.pixels is not None:
        env = Pixels(env, options.pixels, **options.picture)
    elif options.picture:
        env = Frames(env, **options.picture)
    if options.lab:
        env = Lab(env)
    if options.frame_stack > 1:
        env = FrameStack(env, options.frame_stack)
    return env


def _existing(shell: ModuleType, env: Any, options: Options) -> Any:
    _refuse_second_reward(env, options)
    batch = _batch(options, env.num_envs)
    if batch is not None:
        shell.admit(env, batch)
    wrap_row = _row_wrapper(options, batch)
    if shell.holds_envs(env):
        shell.rewrap(env, wrap_row)
    elif refused := [name for name in options.per_env if name not in shell.FOLLOWS]:
        raise ValueError(
            f"{', '.join(refused)} must be applied to each env, and those of "
            f"{type(env.unwrapped).__name__} are out of reach. {shell.REMEDY}"
        )
    elif batch is not None or options.per_env:
        env = shell.follow(env, wrap_row, batch)
    return shell.around(env, batch, options.seed)


def _batch(options: Options, rows: int, share: str | None = None) -> Batch | None:
    return None if options.reward is None else Batch(options.reward, rows, share, options.payment)


def _row_wrapper(options: Options, batch: Batch | None) -> Callable[[Env], Env]:
    """What wraps each env of a vector env. It holds no reward, so none crosses to a worker."""
    needs = None if batch is None else batch.engine.needs
    return functools.partial(_wrap_row, replace(options, reward=None), needs)


def _wrap_row(options: Options, needs: dict[str, Needs] | None, env: Env) -> Env:
    _refuse_second_reward(env, options, adds_reward=needs is not None)
    env = per_env(env, options)
    return env if needs is None else Report(env, needs)


def _new_row(make_env: Callable[[], Any], wrap_row: Callable[[Env], Env]) -> Env:
    return wrap_row(as_gymnasium(make_env()))


def _refuse_second_reward(env: Any, options: Options, adds_reward: bool = False) -> None:
    changes_steps = options.action_repeat > 1 or options.episode_length is not None
    if engines(env) and (changes_steps or adds_reward or options.reward is not None):
        raise ValueError(
            "This env has a learned reward already, which would not see a repeat, length or reward "
            "added outside it. Give all the options in one call; reward= takes a list."
        )
