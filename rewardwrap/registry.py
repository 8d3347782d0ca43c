"""Environments by id: `rw.make`, `rw.register`, and the ids of dm_control's suite."""

from typing import Any

import gymnasium as gym

from rewardwrap.checks import choice
from rewardwrap.options import Options
from rewardwrap.simulators import suite
from rewardwrap.simulators.adapters import FromDmEnv
from rewardwrap.stack import single
from rewardwrap.wrappers.base import Env, plain

_DRQ = {"action_repeat": 2, "pixels": 84, "frame_stack": 3}
_ENTRY_POINT = f"{__name__}:create"


def make(id: str, *, env_kwargs: dict[str, Any] | None = None, **options: Any) -> Env:
    """Makes any gymnasium id, ready to render, and wraps it. See `Options`.

    Args:
        env_kwargs: For the env's own constructor, or for a dm_control task.
    """
    if _spec(id).entry_point == _ENTRY_POINT:
        return gym.make(id, **_arguments(id, env_kwargs, options))
    return create(**_arguments(id, env_kwargs, options))


def register(
    new_id: str, base_id: str, *, env_kwargs: dict[str, Any] | None = None, **options: Any
) -> None:
    """Registers `rw.make(base_id, **options)` as `new_id`, for trainers that take only an id.

    The open envs of `new_id` in a process share what their reward learns.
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
    """The entry point of every id here. `base` is a gymnasium id or dm_control's [domain, task]."""
    return single(base_env(base, env_kwargs, render_mode), Options.of(options), share)


def base_env(
    base: str | list[str], env_kwargs: dict[str, Any] | None, render_mode: str | None
) -> Env:
    """Makes the simulator, rendering to arrays unless it cannot or is told otherwise."""
    arguments = dict(env_kwargs or {})
    if not isinstance(base, str):
        choice("render_mode", render_mode or "rgb_array", ["rgb_array"])
        return FromDmEnv(suite.load(*base, **arguments), flatten=True)
    if render_mode is not None or _can_render(base):
        arguments.setdefault("render_mode", render_mode or "rgb_array")
    return gym.make(base, **arguments)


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
        id, _ENTRY_POINT, order_enforce=False, disable_env_checker=True, kwargs=plain(kwargs)
    )


def _arguments(
    id: str, env_kwargs: dict[str, Any] | None, options: dict[str, Any]
) -> dict[str, Any]:
    """The arguments of `create` for `id` with these options. Our own ids bring their defaults."""
    Options.of({key: value for key, value in options.items() if key != "render_mode"})
    spec = _spec(id)
    arguments = {**(spec.kwargs if spec.entry_point == _ENTRY_POINT else {"base": id}), **options}
    if env_kwargs:
        arguments["env_kwargs"] = {**arguments.get("env_kwargs", {}), **env_kwargs}
    return arguments


def _spec(id: str) -> gym.envs.registration.EnvSpec:
    """Looks an id up as `gym.make` does, with its `module:` prefix or without its version."""
    return gym.envs.registration._find_spec(id)


def _can_render(id: str) -> bool:
    creator: Any = _spec(id).entry_point
    if isinstance(creator, str):
        creator = gym.envs.registration.load_env_creator(creator)
    metadata = getattr(creator, "metadata", None)
    return not isinstance(metadata, dict) or "rgb_array" in metadata.get("render_modes", ())
