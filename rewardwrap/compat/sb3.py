"""Stable-Baselines3's private names. This module does not import it, as that would load torch."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def is_monitor(env: Any) -> bool:
    module = sys.modules.get("stable_baselines3.common.monitor")
    return module is not None and isinstance(env, module.Monitor)


def take_back_step(monitor: Any) -> float:
    """Makes a `Monitor` forget its latest step, and returns that step's reward."""
    monitor.total_steps -= 1
    return monitor.rewards.pop()


def pending_resets(venv: Any) -> tuple[list[int | None], list[dict[str, Any]]]:
    """The seeds and the options that the innermost `VecEnv` holds for its next reset."""
    return venv._seeds, venv._options


def replace_envs(venv: Any, envs: Sequence[Any]) -> None:
    """Puts `envs` in an existing `DummyVecEnv`, and rebuilds its spaces and buffers for them."""
    pending = pending_resets(venv)
    dummy = sys.modules["stable_baselines3.common.vec_env"].DummyVecEnv
    dummy.__init__(venv, [iter(envs).__next__] * len(envs))
    venv._seeds, venv._options = pending


def stats_window(model: Any) -> int:
    return model._stats_window_size


def was_normalised(agent: Any) -> bool:
    """An on-policy agent keeps an unnormalised observation only under `VecNormalize`."""
    return hasattr(agent, "rollout_buffer") and agent._last_original_obs is not None


def update_return_statistics(normaliser: Any, rewards: np.ndarray) -> None:
    normaliser._update_reward(rewards)


def refuse_lumped_replay() -> None:
    """Raises if the call stack shows that an off-policy algorithm is stepping the env."""
    frame: Any = sys._getframe(1)
    # A callback may step an evaluation env, so the search stops at a callback.
    while frame is not None and frame.f_code.co_name != "on_step":
        if frame.f_code.co_name == "collect_rollouts" and "replay_buffer" in frame.f_locals:
            raise ValueError(
                "This env pays for several steps at once, so the replay buffer would hold zeros "
                "and then a sum. Pass rewardwrap.integrations.sb3.RewardCallback() to learn(), "
                "which puts each reward on its own step, or use every=1 and lag=0."
            )
        frame = frame.f_back


def hidden_wrapper(vec_env: type, wrapper: type) -> type:
    """Returns a base class that acts as `VecEnvWrapper` does, but is not a subclass of it.

    `EvalCallback` needs as many `VecEnvWrapper`s around its env as the training env has. A wrapper
    with this base is not counted, so it can be added to the training env alone.
    """

    def initialise(self: Any, venv: Any) -> None:
        self.venv, self.class_attributes = venv, dict(inspect.getmembers(type(self)))
        vec_env.__init__(self, venv.num_envs, venv.observation_space, venv.action_space)  # type: ignore[misc]

    methods = {name: value for name, value in vars(wrapper).items() if inspect.isfunction(value)}
    overrides = {"__init__": initialise, "unwrapped": property(lambda self: self.venv.unwrapped)}
    return type("HiddenWrapper", (vec_env,), methods | overrides)
