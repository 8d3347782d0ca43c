"""Environments by id: `rw.make`, `rw.make_vec`, `rw.register`, and dm_control's suite."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode

from rewardwrap.checks import check_choice
from rewardwrap.compat.gymnasium import find_spec
from rewardwrap.options import Options, WrapOptions, lists_options
from rewardwrap.simulators import suite
from rewardwrap.simulators.adapters import FromDmEnv
from rewardwrap.stack import build_vector_env, wrap_env
from rewardwrap.vector.gymnasium import Gymnasium
from rewardwrap.vector.library import VectorLibrary
from rewardwrap.vector.workers import TIMEOUT
from rewardwrap.wrappers.base import Env, VectorEnv, to_json_types

_DRQ = {"action_repeat": 2, "pixels": 84, "frame_stack": 3}
_METAWORLD = "Meta-World/MT1"
_ENTRY_POINT = f"{__name__}:create"


@lists_options
def make(
    id: str, *, env_kwargs: dict[str, Any] | None = None, **options: Unpack[WrapOptions]
) -> Env:
    """Makes a gymnasium env by its id, with `render_mode="rgb_array"`, and wraps it.

    Args:
        id: Any gymnasium id, or a dm_control task such as "rewardwrap/walker-walk-v0".
        env_kwargs: Arguments for the env's own constructor, or for the dm_control task.
        **options: The fields of `Options`, such as `reward=` and `pixels=`.

    Raises:
        TypeError: If an option is unknown. Arguments of the env itself go in `env_kwargs`.
        ValueError: If an option has a wrong value, or cannot be applied to this env.

    Example:
        >>> import rewardwrap as rw
        >>> env = rw.make("Pendulum-v1", env_kwargs={"g": 9.81}, pixels=64)
        >>> env.observation_space.shape
        (3, 64, 64)
    """
    if find_spec(id).entry_point == _ENTRY_POINT:
        return gym.make(id, **_arguments(id, env_kwargs, options))
    return create(**_arguments(id, env_kwargs, options))


@lists_options
def make_vec(
    id: str | Callable[[], Any],
    num_envs: int = 1,
    *,
    mode: Literal["sync", "async"] = "sync",
    autoreset_mode: Literal["next_step", "same_step", "disabled"] | AutoresetMode = "next_step",
    timeout: float = TIMEOUT,
    env_kwargs: dict[str, Any] | None = None,
    **options: Unpack[WrapOptions],
) -> VectorEnv:
    """Makes a gymnasium vector env whose envs share one reward model.

    The model runs in this process, and scores all the envs in one call.

    Args:
        id: An id as for `make`, or a function that returns a new env.
        num_envs: The number of envs.
        mode: "sync" steps the envs in this process. "async" gives each env a worker process.
        autoreset_mode: "next_step", "same_step", "disabled", or gymnasium's `AutoresetMode`.
        timeout: Seconds to wait for a worker before raising an error.
        env_kwargs: Arguments for each env's own constructor.
        **options: The fields of `Options`, such as `reward=` and `pixels=`.

    Raises:
        TypeError: If an option is unknown.
        ValueError: If an option has a wrong value, or cannot be applied to these envs.

    Example:
        >>> import rewardwrap as rw
        >>> envs = rw.make_vec("Pendulum-v1", 4, frame_stack=2, seed=0)
        >>> envs.reset()[0].shape
        (4, 2, 3)
    """
    settings = {"mode": mode, "autoreset_mode": autoreset_mode, "timeout": timeout}
    return make_vector_env(Gymnasium(), id, num_envs, env_kwargs, options, settings)


def make_vector_env(
    library: VectorLibrary,
    id: str | Callable[[], Any],
    count: int,
    env_kwargs: dict[str, Any] | None,
    options: Mapping[str, Any],
    settings: dict[str, Any],
) -> Any:
    """Does the work of `make_vec`, for the kind of vector env that `library` makes."""
    if callable(id):
        make_env = functools.partial(id, **env_kwargs or {})
        return build_vector_env(library, make_env, count, Options.of(options), **settings)
    return _from_arguments(library, count, settings, **_arguments(id, env_kwargs, options))


def register(
    new_id: str,
    base_id: str,
    *,
    env_kwargs: dict[str, Any] | None = None,
    **options: Unpack[WrapOptions],
) -> None:
    """Registers `rw.make(base_id, **options)` as a new id, for trainers that take only an id.

    Within one process, the open envs of `new_id` share one reward model and what it learns. A
    training env that is made after they have taken a step gets a new model, so that the runs of a
    seed sweep are independent.

    Args:
        new_id: The id to register.
        base_id: The id of the env to wrap.
        env_kwargs: Arguments for the env's own constructor.
        **options: The fields of `Options`.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> rw.register("PixelPendulum-v0", "Pendulum-v1", pixels=64)
        >>> gym.make("PixelPendulum-v0").observation_space.shape
        (3, 64, 64)
    """
    _register(new_id, {**_arguments(base_id, env_kwargs, options), "share": new_id})


def create(
    base: str | list[str],
    *,
    env_kwargs: dict[str, Any] | None = None,
    render_mode: str | None = None,
    share: str | None = None,
    **options: Any,
) -> Env:
    """The entry point of every id that rewardwrap registers.

    Args:
        base: A gymnasium id, or dm_control's [domain, task].
    """
    return wrap_env(base_env(base, env_kwargs, render_mode), Options.of(options), share)


def create_vec(num_envs: int, **arguments: Any) -> Any:
    """The entry point that `gym.make_vec` uses. It takes the keywords of `make_vec`."""
    names = [name for name in ("mode", "autoreset_mode", "timeout") if name in arguments]
    settings: dict[str, Any] = {name: arguments.pop(name) for name in names}
    return _from_arguments(Gymnasium(), num_envs, settings, **arguments)


def base_env(
    base: str | EnvSpec | list[str], env_kwargs: dict[str, Any] | None, render_mode: str | None
) -> Env:
    """Makes the unwrapped env, with render_mode="rgb_array" if it has that and none is given."""
    arguments = dict(env_kwargs or {})
    if not isinstance(base, str | EnvSpec):
        check_choice("render_mode", render_mode or "rgb_array", ["rgb_array"])
        return FromDmEnv(suite.load(*base, **arguments), flatten=True)
    if render_mode is not None or _can_render(base):
        arguments.setdefault("render_mode", render_mode or "rgb_array")
    if "seed" in arguments or (find_spec(base) if isinstance(base, str) else base).id != _METAWORLD:
        return gym.make(base, **arguments)
    # Meta-World samples its 50 goals while loading. A fixed seed gives every env the same goals.
    env = gym.make(base, seed=0, **arguments)
    env.unwrapped.np_random = np.random.default_rng()
    env.action_space.seed()
    return env


def register_suite() -> None:
    for domain, tasks in suite.TASKS.items():
        for task in tasks:
            # LQR's actions have no bounds to scale by.
            options = {"base": [domain, task], "action_scale": domain != "lqr"}
            if camera := suite.default_camera(domain):
                options["camera"] = camera
            _register(f"rewardwrap/{domain}-{task}-v0", options)
            _register(f"rewardwrap/{domain}-{task}-pixels-v0", {**options, **_DRQ})


def _register(id: str, kwargs: dict[str, Any]) -> None:
    gym.register(
        id,
        _ENTRY_POINT,
        vector_entry_point=f"{__name__}:create_vec",
        order_enforce=False,
        disable_env_checker=True,
        kwargs=to_json_types(kwargs),
    )


def _from_arguments(
    library: VectorLibrary,
    count: int,
    settings: dict[str, Any],
    /,
    base: str | list[str],
    env_kwargs: dict[str, Any] | None = None,
    render_mode: str | None = None,
    share: str | None = None,
    **options: Any,
) -> Any:
    # A worker does not know the ids that were registered here, so it is sent the whole spec.
    known = replace(find_spec(base), entry_point=_creator(base)) if isinstance(base, str) else base
    make_env = functools.partial(base_env, known, env_kwargs, render_mode)
    return build_vector_env(library, make_env, count, Options.of(options), share, **settings)


def _arguments(
    id: str, env_kwargs: dict[str, Any] | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the arguments of `create`. An id that rewardwrap registered adds its defaults."""
    Options.of({key: value for key, value in options.items() if key != "render_mode"})
    spec = find_spec(id)
    arguments = {**(spec.kwargs if spec.entry_point == _ENTRY_POINT else {"base": id}), **options}
    if env_kwargs:
        arguments["env_kwargs"] = {**arguments.get("env_kwargs", {}), **env_kwargs}
    return arguments


def _creator(id: str | EnvSpec) -> Any:
    creator = (find_spec(id) if isinstance(id, str) else id).entry_point
    return gym.envs.registration.load_env_creator(creator) if isinstance(creator, str) else creator


def _can_render(id: str | EnvSpec) -> bool:
    metadata = getattr(_creator(id), "metadata", None)
    return not isinstance(metadata, dict) or "rgb_array" in metadata.get("render_modes", ())
