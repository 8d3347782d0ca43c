"""dm_control's private names."""

import math
import sys
from collections.abc import Iterable
from typing import Any


def step_limit(env: Any) -> int | None:
    """Returns a suite task's episode length, or None for a wrapper, which may count otherwise."""
    is_suite = type(env).__module__ == "dm_control.rl.control"
    return math.ceil(env._step_limit) if is_suite and env._step_limit < math.inf else None


def lift_time_limit(layers: Iterable[Any]) -> None:
    """Removes the time limits of suite and composer tasks."""
    for layer in layers:
        if type(layer).__module__.startswith("dm_control."):
            limits = {"_step_limit", "_time_limit"} & vars(layer).keys()
            vars(layer).update(dict.fromkeys(limits, math.inf))


def replace_model(env: Any, model: Any) -> None:
    """Gives a suite task another `mujoco.MjModel`, and keeps the length of its control step."""
    from dm_control.mujoco.wrapper import MjModel
    from dm_control.rl.control import compute_n_steps

    control_step = env.control_timestep()
    env.physics._reload_from_model(MjModel(model))
    env._n_sub_steps = compute_n_steps(control_step, env.physics.timestep())


def use_backend(backend: str) -> None:
    """Switches a dm_control that was imported before MUJOCO_GL was set, and so chose GLFW."""
    if (render := sys.modules.get("dm_control._render")) and backend != render.BACKEND:
        vars(render).update(BACKEND=backend, Renderer=getattr(render, f"_import_{backend}")())


def make_current(contexts: Any) -> None:
    """Makes the GL context current, even if dm_control wrongly believes that it still is."""
    with contexts.gl.make_current() as thread:
        thread.call(contexts.gl._platform_make_current)


def has_contexts(physics: Any) -> bool:
    return bool(physics._contexts)


def free_contexts(physics: Any) -> None:
    physics._free_rendering_contexts()
