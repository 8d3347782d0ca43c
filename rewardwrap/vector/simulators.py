"""How each batched simulator differs from gymnasium's own vector envs."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rewardwrap import arrays
from rewardwrap.simulators.adapters import layers
from rewardwrap.wrappers.base import Info, VectorEnv

WHOLE_FINALS = "whole_final_obs"
"""A key of `metadata`. If it is true, the final observation and info hold the step of every env,
and not only of those that ended, which saves a copy of the frames."""


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    mode = env.metadata.get("autoreset_mode")
    if not isinstance(mode, AutoresetMode):
        raise ValueError(
            "This vector env does not say when it resets an env, so steps could land in the "
            'wrong episode. Set envs.metadata["autoreset_mode"] to a gym.vector.AutoresetMode.'
        )
    maniskill = _maniskill(env)  # Its metadata says "same step" even with auto_reset=False.
    return AutoresetMode.DISABLED if maniskill and not maniskill.auto_reset else mode


def has_whole_finals(env: VectorEnv) -> bool:
    return bool(env.metadata.get(WHOLE_FINALS) or _maniskill(env))


def rows_to_reset(options: Info | None, num_envs: int) -> np.ndarray:
    """Gymnasium names them with a "reset_mask", and ManiSkill with "env_idx"."""
    chosen = (options or {}).get("reset_mask", (options or {}).get("env_idx"))
    rows = np.arange(num_envs)
    return rows if chosen is None else np.unique(rows[np.asarray(arrays.to_numpy(chosen))])


def _maniskill(env: VectorEnv) -> Any:
    for layer in layers(env):
        if any(cls.__name__ == "ManiSkillVectorEnv" for cls in type(layer).__mro__):
            return layer
    return None
