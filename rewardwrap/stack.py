"""Builds the whole stack of wrappers, in order."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, Unpack, overload

import dm_env
import gymnasium as gym

from rewardwrap import priors
from rewardwrap.checks import check_int
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.needs import Needs
from rewardwrap.options import Options, WrapOptions, lists_options
from rewardwrap.priors import Flow
from rewardwrap.priors.conditions import Conditions, Layout, prepared
from rewardwrap.priors.wrappers import FlowPrior
from rewardwrap.rewards.sharing import open_engine
from rewardwrap.simulators.adapters import FromDmEnv, ToDmEnv, layers
from rewardwrap.state import engines
from rewardwrap.vector import simulators
from rewardwrap.vector.gymnasium import Gymnasium
from rewardwrap.vector.labs import FromLab, LabEnv
from rewardwrap.vector.library import VectorLibrary, WrapRow
from rewardwrap.wrappers.actions import ActionChunk, ActionRepeat, ActionScale
from rewardwrap.wrappers.base import Env, VectorEnv
from rewardwrap.wrappers.capture import CaptureToInfo
from rewardwrap.wrappers.episodes import EpisodeLength, FirstSeed, MetaWorldSeed, is_metaworld
from rewardwrap.wrappers.frames import Frames, Pixels
from rewardwrap.wrappers.holding import ActionHold, EzGreedy
from rewardwrap.wrappers.observations import FrameStack, Lab, has_images
from rewardwrap.wrappers.reward import LearnedReward

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv


class _DmEnv(Protocol):
    """Stands for `dm_env.Environment`, which is untyped and would match every overload."""

    def action_spec(self) -> Any: ...


@overload
def wrap(env: Env, **options: Unpack[WrapOptions]) -> Env: ...
@overload
def wrap(env: VectorEnv, **options: Unpack[WrapOptions]) -> VectorEnv: ...
@overload
def wrap(env: "VecEnv", **options: Unpack[WrapOptions]) -> "VecEnv": ...
@overload
def wrap(env: _DmEnv, **options: Unpack[WrapOptions]) -> ToDmEnv: ...
@lists_options
def wrap(env: Any, **options: Unpack[WrapOptions]) -> Any:
    """Wraps an environment, and returns an environment of the same kind.

    Args:
        env: A gymnasium env or vector env, a dm_env environment, a Stable-Baselines3 `VecEnv` or a
            batched simulator.
        **options: The fields of `Options`, such as `reward=` and `pixels=`.

    Raises:
        TypeError: If an option is unknown, or `env` is not an environment.
        ValueError: If an option has a wrong value, or cannot be applied to this env.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> env = gym.make("Pendulum-v1", render_mode="rgb_array")
        >>> env = rw.wrap(env, reward="docs/examples/pendulum.mp4", pixels=64, frame_stack=3)
        >>> env.reset(seed=0)[0].shape
        (9, 64, 64)
    """
    chosen = Options.of(options)
    if isinstance(env, gym.vector.VectorEnv):
        return _wrap_batch(env, chosen)
    if hasattr(type(env), "env_method"):  # An isinstance check would import SB3 and torch.
        sb3 = importlib.import_module("rewardwrap.integrations.sb3.vec_env")
        return wrap_vector_env(sb3.StableBaselines3(), env, chosen)
    if simulators.is_lab(env):
        return _wrap_batch(LabEnv(FromLab(env)), chosen)
    inner = as_gymnasium(env)
    if inner is env:
        return wrap_env(env, chosen)
    return (type(env) if isinstance(env, ToDmEnv) else ToDmEnv)(
        wrap_env(inner, seeded_like(env, chosen))
    )


def _wrap_batch(env: VectorEnv, options: Options) -> VectorEnv:
    library = Gymnasium()
    library.remedy = simulators.remedy(env, library.remedy)
    if isinstance(env, LabEnv):
        return LabEnv(wrap_vector_env(library, env.env, options))
    return wrap_vector_env(library, env, options)


def as_gymnasium(env: Any) -> Env:
    if isinstance(env, gym.Env):
        simulators.refuse_batch_as_one_env(env)
        return env
    if isinstance(env, ToDmEnv):
        return env.env if env.first_seed is None else FirstSeed(env.env, env.first_seed)
    if isinstance(env, dm_env.Environment) or hasattr(env, "observation_spec"):
        return FromDmEnv(env)
    raise TypeError(
        f"Expected a gymnasium or dm_env environment, got {type(env).__name__}. For an id, use "
        "rw.make. For an env of the old `gym`, whose step returns four values, use Shimmy's "
        "adapter: shimmy.GymV21CompatibilityV0(env=env)."
    )


def seeded_like(env: Any, options: Options) -> Options:
    """Uses the first seed of a `ToDmEnv` as the seed option, unless that option is set."""
    is_seeded = isinstance(env, ToDmEnv) and options.seed is None
    return replace(options, seed=env.first_seed) if is_seeded else options


def wrap_env(env: Env, options: Options, share: str | None = None) -> Env:
    """Puts the whole stack around one gymnasium env."""
    options, flow = _split_prior(options)
    env = per_env(env, options)
    if options.reward is not None:
        env = LearnedReward(
            env, options.reward, share=share, watch=options.watch, **options.payment
        )
    if flow is not None:
        env = FlowPrior(env, flow)
    return env if options.seed is None else FirstSeed(env, options.seed)


def build_vector_env(
    library: VectorLibrary,
    make_env: Callable[[], Any],
    count: int,
    options: Options,
    share: str | None = None,
    **settings: Any,
) -> Any:
    """Makes a vector env of `count` new envs, with the whole stack."""
    count = check_int("The number of envs", count)
    options, flow = _split_prior(options)
    with _engine(options, count, share) as engine:
        wrap_row = _row_wrapper(options, engine, count)
        makers: Any = [functools.partial(_new_row, make_env, wrap_row, row) for row in range(count)]
        env = library.add_reward(library.make(makers, **settings), engine)
        return library.add_flow_and_seed(env, flow, options.seed)


def wrap_vector_env(library: VectorLibrary, env: Any, options: Options) -> Any:
    """Puts the whole stack around an existing vector env."""
    _refuse_second_reward(env, options)
    options, flow = _split_prior(options)
    library.validate(env, options, flow)
    with _engine(options, env.num_envs) as engine:
        if library.has_local_envs(env):
            library.wrap_local_envs(env, _row_wrapper(options, engine, env.num_envs))
            env = library.add_reward(env, engine)
        else:
            _refuse_per_env_options(library, env, options, flow)
            env = library.wrap_batch(env, options, engine)
        return library.add_flow_and_seed(env, flow, options.seed)


def per_env(env: Env, options: Options) -> Env:
    """Adds the wrappers that each env has its own copy of, from the simulator outwards.

    `options.action_prior` must be a spec from `_split_prior`.
    """
    _refuse_second_reward(env, options)
    _refuse_unseen_context(env.observation_space, options)
    prior: dict[str, Any] = dict(options.action_prior or {})  # type: ignore[arg-type]
    kind = prior.pop("type", None)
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
    """Returns the options with only the per-env part of the prior, and the flow if there is one."""
    prior = None if options.action_prior is None else priors.build(options.action_prior)
    if isinstance(prior, Flow):
        return replace(options, action_prior={"type": "flow", **prior.per_env}), prior
    return replace(options, action_prior=prior), None


@contextlib.contextmanager
def _engine(options: Options, count: int, share: str | None = None) -> Iterator[Engine | None]:
    """Opens the engine for the options' reward, and closes it again if the block raises."""
    reward, watch = options.reward, options.watch
    engine = None if reward is None else open_engine(reward, count, share, watch, **options.payment)
    try:
        yield engine
    except BaseException:
        if engine is not None:
            engine.close()
        raise


def _row_wrapper(options: Options, engine: Engine | None, count: int) -> WrapRow:
    """Returns the function that wraps each env. It holds no reward, so workers get no model."""
    needs = None if engine is None else engine.needs
    return functools.partial(_wrap_row, replace(options, reward=None), needs, count)


def _wrap_row(
    options: Options, needs: dict[str, Needs] | None, count: int, env: Env, row: int
) -> Env:
    _refuse_second_reward(env, options, adds_reward=needs is not None)
    env = per_env(env, options)
    return env if needs is None else CaptureToInfo(env, needs, row, count)


def _new_row(make_env: Callable[[], Any], wrap_row: WrapRow, row: int) -> Env:
    return wrap_row(as_gymnasium(make_env()), row)


def _refuse_per_env_options(
    library: VectorLibrary, env: Any, options: Options, flow: Flow | None
) -> None:
    """Of the action priors, only a flow of single actions can be applied to a whole batch."""
    is_simple_flow = flow is not None and flow.layout.chunk == 1
    allowed = [name for name in library.batch_options if is_simple_flow or name != "action_prior"]
    if refused := [name for name in options.per_env if name not in allowed]:
        raise ValueError(
            f"{', '.join(refused)} must be applied to each env, but the envs inside "
            f"{type(env.unwrapped).__name__} cannot be wrapped one by one. {library.remedy}"
        )
    if options.context is not None:
        _refuse_unseen_context(env.single_observation_space, options)


def _refuse_unseen_context(space: Any, options: Options) -> None:
    if options.context is not None and options.pixels is None and has_images(space):
        raise ValueError(
            "context= changes the frames that pixels= gives, so the images in this observation "
            "would stay as they are. Add pixels=84, or the size that you want."
        )


def _refuse_second_reward(env: Any, options: Options, adds_reward: bool = False) -> None:
    unseen = {"action_repeat", "action_prior", "episode_length", "context"} & {*options.per_env}
    # In a vector env that was wrapped in place, each env has a CaptureToInfo but no engine.
    has_reward = engines(env) or any(isinstance(layer, CaptureToInfo) for layer in layers(env))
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
