"""How each batched simulator differs from gymnasium's own vector envs."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from rewardwrap import arrays
from rewardwrap.simulators.adapters import layers
from rewardwrap.wrappers.base import Info, VectorEnv

WHOLE_FINALS = "whole_final_obs"
"""A key of `metadata`. If it is true, the final observation and info are valid for every env.

Otherwise they are valid only for the envs that ended, which costs a copy of the frames.
"""

OPTIONAL_FINALS = "optional_final_obs"
"""A key of `metadata`. If it is true, an episode's last step may lack its final observation.

The observation of the step before is then used instead.
"""

ROW_OPTIONS = ("reset_mask", "env_idx")
"""Gymnasium's and ManiSkill's names for the envs of a partial reset."""


def is_lab(env: Any) -> bool:
    """Whether the simulator is Isaac Lab's or mjlab's, which have one interface."""
    base = getattr(env, "unwrapped", env)
    return getattr(base, "is_vector_env", False) is True and hasattr(base, "episode_length_buf")


def maniskill_vector_env(env: Any) -> Any:
    return next((layer for layer in layers(env) if _is_a(layer, "ManiSkillVectorEnv")), None)


def refuse_batch_as_one_env(env: Any) -> None:
    """Raises for a batched simulator that derives from `gym.Env`, and so looks like one env."""
    if is_lab(env):
        raise TypeError(
            f"{type(env.unwrapped).__name__} is a batch of envs already. Make it yourself, and "
            "pass it to rw.wrap."
        )
    base = env.unwrapped
    if _is_a(base, "BaseEnv") and env.observation_space is base.observation_space:
        raise TypeError(
            "A bare ManiSkill env gives batches, even of one env. Use "
            "rw.wrap(ManiSkillVectorEnv(env), ...) or, for a single env in NumPy, "
            "rw.wrap(CPUGymWrapper(env), ...)."
        )


def remedy(env: VectorEnv, usual: str) -> str:
    """Returns this simulator's advice for an option that cannot be applied to a batch."""
    if maniskill_vector_env(env):
        return (
            "ManiSkillVectorEnv(env, auto_reset=False) can take frames from render(), and a "
            "single env in CPUGymWrapper takes every option."
        )
    if is_lab(env):
        return "Cameras, decimation, episode length and endings are set in the simulator's cfg."
    return usual


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    mode = env.metadata.get("autoreset_mode")
    if not isinstance(mode, AutoresetMode):
        raise ValueError(
            "This vector env does not say when it resets an env, so steps could land in the "
            'wrong episode. Set envs.metadata["autoreset_mode"] to a gym.vector.AutoresetMode.'
        )
    maniskill = maniskill_vector_env(env)  # Its metadata always says "same step".
    return AutoresetMode.DISABLED if maniskill and not maniskill.auto_reset else mode


def render_mode(env: VectorEnv) -> str | None:
    """The env's mode as text, or None if `render()` cannot show the last step of every env."""
    if autoreset_mode(env) is AutoresetMode.SAME_STEP or is_lab(env):
        return None
    return str((env.unwrapped if maniskill_vector_env(env) else env).render_mode)


def has_whole_finals(env: VectorEnv) -> bool:
    return bool(env.metadata.get(WHOLE_FINALS) or maniskill_vector_env(env))


def refuse_stale_first_frames(env: VectorEnv, name: str) -> None:
    """Isaac Lab draws RTX cameras again after a reset only if its cfg asks for that."""
    base: Any = env.unwrapped
    if getattr(base, "has_rtx_sensors", False) and not base.cfg.num_rerenders_on_reset:
        raise ValueError(
            f"Reward {name!r} needs each episode's first frame, but after a reset Isaac Lab's "
            "cameras still show the episode before. Set cfg.num_rerenders_on_reset to 1 or more."
        )


def rows_to_reset(env: VectorEnv, options: Info | None) -> np.ndarray:
    """Returns the rows that a reset's options select. `AsyncVectorEnv` reads only "reset_mask"."""
    names = ROW_OPTIONS[:1] if isinstance(env.unwrapped, AsyncVectorEnv) else ROW_OPTIONS
    rows = np.arange(env.num_envs)
    for name in names:
        if (chosen := (options or {}).get(name)) is not None:
            chosen = np.asarray(arrays.to_numpy(chosen))
            is_mask = name == "reset_mask" or chosen.dtype == bool
            return np.unique(rows[chosen.astype(bool if is_mask else int)])
    return rows


def reset_options(env: VectorEnv, options: Info | None) -> Info | None:
    """Copies `options` for the simulator. ManiSkill gets "env_idx", as it would ignore a mask."""
    if options and "reset_mask" in options and (maniskill := maniskill_vector_env(env)):
        import torch

        rows = torch.as_tensor(rows_to_reset(env, options), device=maniskill.device)
        return {**without_rows(options), "env_idx": rows}
    return options and dict(options)


def without_rows(options: Info | None) -> Info:
    return {key: value for key, value in (options or {}).items() if key not in ROW_OPTIONS}


def _is_a(layer: Any, name: str) -> bool:
    """Whether `layer` is of this class of ManiSkill, which need not be installed."""
    classes = type(layer).__mro__
    return any(cls.__name__ == name and cls.__module__.startswith("mani_skill") for cls in classes)
