"""Stable-Baselines3: a `VecEnv` with one model for all its envs, and the callback to train with."""

import shutil
from collections import deque
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from rewardwrap import state as controls
from rewardwrap.checks import whole
from rewardwrap.extras import require
from rewardwrap.integrations.sb3.buffers import Books, Replay, Rollouts
from rewardwrap.media.files import PathLike
from rewardwrap.registry import make_several
from rewardwrap.vector.workers import TIMEOUT

if TYPE_CHECKING:
    from stable_baselines3.common import callbacks
    from stable_baselines3.common import vec_env as theirs

    from rewardwrap.integrations.sb3 import vec_env as shell
else:
    callbacks = require("stable_baselines3.common.callbacks", "train")
    theirs = require("stable_baselines3.common.vec_env", "train")
    shell = require("rewardwrap.integrations.sb3.vec_env", "train")


def make_vec_env(
    env_id: str | Callable[[], Any],
    n_envs: int = 1,
    seed: int | None = None,
    *,
    mode: str = "sync",
    vec_env_cls: type | None = None,
    timeout: float = TIMEOUT,
    monitor_dir: PathLike | None = None,
    env_kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> "theirs.VecEnv":
    """`rw.make_vec` as a `VecEnv`, inside a `VecMonitor` of the reward that it pays.

    Args:
        vec_env_cls: SB3's way to give `mode`: `DummyVecEnv` or `SubprocVecEnv`.
        monitor_dir: Where that monitor writes monitor.csv.
    """
    modes = {None: mode, theirs.DummyVecEnv: "sync", theirs.SubprocVecEnv: "async"}
    if vec_env_cls not in modes:
        raise ValueError(f"Make the {vec_env_cls} yourself, and pass it to rw.wrap.")
    options = options if seed is None else {**options, "seed": seed}
    settings = {"mode": modes[vec_env_cls], "timeout": timeout}
    env = make_several(shell, env_id, n_envs, env_kwargs, options, settings)
    log = None if monitor_dir is None else str(Path(monitor_dir) / "monitor.csv")
    return theirs.VecMonitor(env, log)


class RewardCallback(callbacks.BaseCallback):
    """Moves late rewards to the steps that earned them, logs both returns, and saves checkpoints.

    It serves on-policy and off-policy algorithms, on a `VecEnv` or on envs wrapped one by one.

    Args:
        save_path: A folder for checkpoints. Each is a folder `<steps>_steps` in it that holds
            agent.zip, reward/ and, if there is one, vecnormalize.pkl.
        save_freq: Agent steps between checkpoints. There is always one when training ends.
    """

    def __init__(self, save_path: PathLike | None = None, save_freq: int | None = None) -> None:
        super().__init__()
        if save_freq is not None and save_path is None:
            raise ValueError("save_freq needs a save_path.")
        self._folder = None if save_path is None else Path(save_path)
        self._period = None if save_freq is None else whole("save_freq", save_freq)
        self._saved_at = 0
        self._books: Books | None = None
        self._returns: dict[str, deque[float]] = {}
        self._means: dict[str, float] = {}

    def _on_training_start(self) -> None:
        self._engines = controls.engines(self.training_env)
        self._saved_at = self.num_timesteps
        self._check_folder()
        if self.num_timesteps == 0 or not self._returns:
            window = self.model._stats_window_size
            self._returns = {key: deque(maxlen=window) for key in ("env_return", "learned_return")}
            self._means = {}
        self._books = None
        if any(engine.pays_late for engine in self._engines):
            kind = Replay if hasattr(self.model, "replay_buffer") else Rollouts
            self._books = kind(self.model, self._engines)

    def _on_rollout_start(self) -> None:
        if self._period and self.num_timesteps // self._period > self._saved_at // self._period:
            self._save()
        if self._books:
            self._books.start_rollout()

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if not self._engines and "step_rewards" in infos[0]:
            raise ValueError(
                f"Each worker has its own reward, out of this callback's reach. {shell.REMEDY}"
            )
        self._store_executed(infos)
        if self._books:
            self._books.step(self.locals["rewards"], infos)
        for row in np.flatnonzero(self.locals["dones"]):
            shell.name_success(infos[row])
            for key in self._returns.keys() & infos[row].keys():
                self._returns[key].append(infos[row][key])
                self._means[key] = float(np.mean(self._returns[key]))
        for key, mean in self._means.items():
            self.logger.record(f"rollout/{key}_mean", mean)
        return True

    def _on_rollout_end(self) -> None:
        if self._books:
            self._books.end_rollout()

    def _on_training_end(self) -> None:
        if self._books:
            self._books.end_training()
        if self.num_timesteps > self._saved_at:
            self._save()

    def _store_executed(self, infos: list[dict[str, Any]]) -> None:
        """Where ez-greedy replaced an action, a replay buffer gets the one that ran."""
        if (stored := self.locals.get("buffer_actions")) is None:
            return
        is_scaled = isinstance(self.model.action_space, gym.spaces.Box)
        for row, info in enumerate(infos):
            if info.get("off_policy"):
                if self._explored != self.model.action_space:
                    raise ValueError(
                        f"ez_greedy acts in {self._explored}, but the agent in another space, so "
                        "its actions cannot be stored. Put action wrappers inside rw.wrap."
                    )
                action = info["executed_action"]
                stored[row] = self.model.policy.scale_action(action) if is_scaled else action

    @cached_property
    def _explored(self) -> Any:
        return self.training_env.get_attr("explored_space", [0])[0]

    def _check_folder(self) -> None:
        for found in self._folder.glob("*_steps") if self._folder else ():
            steps = found.name.removesuffix("_steps")
            if steps.isdigit() and int(steps) > self.num_timesteps:
                raise FileExistsError(
                    f"{found} is from another run, which this one could write over. Choose a new "
                    "save_path, or resume from the last checkpoint with reset_num_timesteps=False."
                )

    def _save(self) -> None:
        if self._folder is None:
            return
        # It gets its name once it is whole, so an agent is never found without its reward.
        partial = self._folder / f".{self.num_timesteps}_steps.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        self.model.save(partial / "agent.zip")
        if self._engines:
            controls.save(self.training_env, partial / "reward")
        if normaliser := self.model.get_vec_normalize_env():
            normaliser.save(str(partial / "vecnormalize.pkl"))
        partial.rename(self._folder / f"{self.num_timesteps}_steps")
        self._saved_at = self.num_timesteps
