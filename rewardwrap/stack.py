"""The whole stack of wrappers, in order."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import dm_env
import gymnasium as gym

from rewardwrap import priors
from rewardwrap.checks import whole
from rewardwrap.options import Options
from rewardwrap.priors import Flow
from rewardwrap.priors.conditions import Conditions, Layout, prepared
from rewardwrap.priors.wrappers import FlowPrior
from rewardwrap.simulators.adapters import FromDmEnv, ToDmEnv, layers
from rewardwrap.state import engines
from rewardwrap.vector import gymnasium as vector
from rewardwrap.vector.batch import Batch
from rewardwrap.wrappers.actions import ActionChunk, ActionRepeat, ActionScale
from rewardwrap.wrappers.base import Env
from rewardwrap.wrappers.capture import Needs
from rewardwrap.wrappers.episodes import EpisodeLength, FirstSeed, MetaWorldSeed, is_metaworld
from rewardwrap.wrappers.frames import Frames, Pixels
from rewardwrap.wrappers.holding import ActionHold, EzGreedy
from rewardwrap.wrappers.observations import FrameStack, Lab, has_images
from rewardwrap.wrappers.reporting import Report
from rewardwrap.wrappers.reward import LearnedReward


def wrap(env: Any, **options: Any) -> Any:
    """Wraps an environment, and returns the same kind. See `Options`.

    It takes a gymnasium env or vector env, a dm_env environment, or Stable-Baselines3's `VecEnv`.
    """
    chosen = Options.of(options)
    if isinstance(env, gym.vector.VectorEnv):
        return _existing(vector, env, chosen)
    if hasattr(type(env), "env_method"):  # Asking SB3 itself would import torch.
        return _existing(
            importlib.import_module("rewardwrap.integrations.sb3.vec_env"), env, chosen
        )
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
    options, flow = _split_prior(options)
    env = per_env(env, options)
    if options.reward is not None:
        env = LearnedReward(env, options.reward, share=share, **options.payment)
    if flow is not None:
        env = FlowPrior(env, flow)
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
    options, flow = _split_prior(options)
    batch = _batch(options, count, share)
    make_row = functools.partial(_new_row, make_env, _row_wrapper(options, batch))
    return shell.around(shell.start([make_row] * count, **settings), batch, flow, options.seed)


def per_env(env: Env, options: Options) -> Env:
    """The half of the stack that each env has to itself, from the simulator outwards.

    Its `action_prior` is a spec that `_split_prior` has made.
    """
    _refuse_second_reward(env, options)
    prior: dict[str, Any] = dict(options.action_prior or {})  # type: ignore[arg-type]
    kind = prior.pop("type", None)
    if options.context is not None and options.pixels is None and has_images(env.observation_space):
        raise ValueError(
            "context= changes the frames that pixels= gives, so the images in this observation "
            "would stay as they are. Add pixels=84, or the size that you want."
        )
    if is_metaworld(env.unwrapped):
        env = MetaWorldSeed(env)
    if options.action_scale:
        env = ActionScale(env)
    if options.action_repeat > 1:
        env = ActionRepeat(env, options.action_repeat)
    if kind == "chunk":
        env = ActionChunk(env, **prior)
    elif kind == "flow":
        env = prepared(env, Layout(**prior["layout"]))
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
    if kind == "hold":
        env = ActionHold(env, **prior)
    elif kind == "ez_greedy":
        env = EzGreedy(env, training=options.training, **prior)
    elif kind == "flow":
        env = Conditions(env, **prior)
    return env


def _split_prior(options: Options) -> tuple[Options, Flow | None]:
    """Takes the flow out of the options, if there is one, and leaves what each env needs."""
    prior = None if options.action_prior is None else priors.build(options.action_prior)
    if isinstance(prior, Flow):
        return replace(options, action_prior={"type": "flow", **prior.per_env}), prior
    return replace(options, action_prior=prior), None


def _existing(shell: ModuleType, env: Any, options: Options) -> Any:
    _refuse_second_reward(env, options)
    options, flow = _split_prior(options)
    batch = _batch(options, env.num_envs)
    shell.admit(env, batch, flow)
    wrap_row = _row_wrapper(options, batch)
    if shell.holds_envs(env):
        shell.rewrap(env, wrap_row)
    elif refused := _out_of_reach(shell, options, flow):
        raise ValueError(
            f"{', '.join(refused)} must be applied to each env, and those of "
            f"{type(env.unwrapped).__name__} are out of reach. {shell.REMEDY}"
        )
    elif batch is not None or options.per_env:
        env = shell.follow(env, wrap_row, batch)
    return shell.around(env, batch, flow, options.seed)


def _out_of_reach(shell: ModuleType, options: Options, flow: Flow | None) -> list[str]:
    """The options that stand-ins cannot apply. A flow of single actions only has to watch."""
    watches = flow is not None and flow.layout.chunk == 1
    follows = [name for name in shell.FOLLOWS if watches or name != "action_prior"]
    return [name for name in options.per_env if name not in follows]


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
    unseen = {"action_repeat", "action_prior", "episode_length", "context"} & {*options.per_env}
    # A vector env that was wrapped in place has reporting rows, and its engine is outside it.
    has_reward = engines(env) or any(isinstance(layer, Report) for layer in layers(env))
    if has_reward and (unseen or adds_reward or options.reward is not None):
        raise ValueError(
            "This env has a learned reward already, which would not see a repeat, prior, length, "
            "context or reward added outside it. Give all the options in one call; reward= takes "
            "a list."
        )
    for name, value in options.payment.items():
        if value != getattr(Options, name) and any(value != getattr(e, name) for e in engines(env)):
            raise ValueError(
                f"This env has a learned reward already, which {name}={value!r} would not change. "
                "Give it in the same call as reward=, or to gym.make for a registered id."
            )
