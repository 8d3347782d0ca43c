"""The callback that Stable-Baselines3 trains with."""

import contextlib
import shutil
from collections import deque
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rewardwrap import state
from rewardwrap.checks import check_int
from rewardwrap.compat.sb3 import stats_window
from rewardwrap.integrations.sb3.buffers import BufferRelabeler, ReplayRelabeler, RolloutRelabeler
from rewardwrap.integrations.sb3.vec_env import StableBaselines3, name_success
from rewardwrap.media.files import PathLike, claiming

_REPLAY = "replay_buffer.pkl"


class RewardCallback(BaseCallback):
    """Relabels delayed rewards in SB3's buffers, logs both returns, and saves checkpoints.

    A reward with `every` above 1 or with `lag` is paid late. This callback moves each value back to
    the step that earned it. It also gives the rewards the agent's gamma. It works with on-policy
    and off-policy algorithms, on a wrapped `VecEnv` or on envs that were wrapped one by one.

    Args:
        save_path: A folder for checkpoints. Each checkpoint is a subfolder `<steps>_steps` with
            agent.zip, reward/ and, if there is one, vecnormalize.pkl. The newest also holds an
            off-policy agent's replay buffer, which is loaded again when that agent resumes.
        save_freq: Agent steps between checkpoints. One is always saved when training ends.

    Raises:
        FileExistsError: When training starts, if another run uses or has used `save_path`.

    Example:
        >>> from stable_baselines3 import PPO
        >>> from rewardwrap.integrations.sb3 import RewardCallback, make_vec_env
        >>> envs = make_vec_env("Pendulum-v1", 2, reward="docs/examples/pendulum.mp4")
        >>> agent = PPO("MlpPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, device="cpu")
        >>> agent.learn(16, callback=RewardCallback("runs/example")).num_timesteps
        16
    """

    def __init__(self, save_path: PathLike | None = None, save_freq: int | None = None) -> None:
        super().__init__()
        if save_freq is not None and save_path is None:
            raise ValueError("save_freq needs a save_path.")
        self._folder = None if save_path is None else Path(save_path).expanduser()
        self._period = None if save_freq is None else check_int("save_freq", save_freq)
        self._saved_at = 0
        self._claim = contextlib.ExitStack()
        self._relabeler: BufferRelabeler | None = None
        self._returns: dict[str, deque[float]] = {}
        self._means: dict[str, float] = {}

    def _on_training_start(self) -> None:
        self._engines = state.engines(self.training_env)
        self._saved_at = self.num_timesteps
        self._check_folder()
        self._restore_replay_buffer()
        for engine in self._engines:
            engine.is_relabelled = True
            for reward in engine.rewards:
                reward.set_discount(self.model.gamma)  # type: ignore[attr-defined]
        if self.num_timesteps == 0 or not self._returns:
            window = stats_window(self.model)
            self._returns = {key: deque(maxlen=window) for key in ("env_return", "learned_return")}
            self._means = {}
        self._relabeler = None
        if any(engine.pays_late for engine in self._engines):
            kind = ReplayRelabeler if hasattr(self.model, "replay_buffer") else RolloutRelabeler
            self._relabeler = kind(self.model, self._engines)

    def _on_rollout_start(self) -> None:
        if self._period and self.num_timesteps // self._period > self._saved_at // self._period:
            self._save()
        if self._relabeler:
            self._relabeler.start_rollout()

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if not self._engines and "step_rewards" in infos[0]:
            raise ValueError(
                "Each worker has its own reward, which this callback cannot access. "
                + StableBaselines3.remedy
            )
        self._store_executed(infos)
        if self._relabeler:
            self._relabeler.step(self.locals["rewards"], self.locals["dones"], infos)
        for row in np.flatnonzero(self.locals["dones"]):
            name_success(infos[row])
            for key in self._returns.keys() & infos[row].keys():
                self._returns[key].append(infos[row][key])
                self._means[key] = float(np.mean(self._returns[key]))
        for key, mean in self._means.items():
            self.logger.record(f"rollout/{key}_mean", mean)
        return True

    def _on_rollout_end(self) -> None:
        if self._relabeler:
            self._relabeler.end_rollout()

    def _on_training_end(self) -> None:
        if self._relabeler:
            self._relabeler.end_training()
        if self.num_timesteps > self._saved_at:
            self._save()
        for engine in self._engines:
            engine.is_relabelled = False
        self._claim.close()

    def _store_executed(self, infos: list[dict[str, Any]]) -> None:
        """Stores the executed action in the replay buffer where ez-greedy replaced the agent's."""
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

    def _restore_replay_buffer(self) -> None:
        buffer = getattr(self.model, "replay_buffer", None)
        saved = self._folder and self._folder / f"{self.num_timesteps}_steps" / _REPLAY
        if saved and buffer is not None and buffer.size() == 0 and saved.exists():
            self.model.load_replay_buffer(saved)  # type: ignore[attr-defined]

    def _check_folder(self) -> None:
        self._claim.close()  # An earlier `learn` may have been interrupted.
        if self._folder and not self._claim.enter_context(claiming(self._folder / "checkpoints")):
            raise FileExistsError(
                f"Another run is saving to {self._folder}. Choose a new save_path."
            )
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
        # The folder is renamed once it is complete, so that no checkpoint lacks its reward.
        partial = self._folder / f".{self.num_timesteps}_steps.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        self.model.save(partial / "agent.zip")
        if self._engines:
            state.save(self.training_env, partial / "reward")
        if normaliser := self.model.get_vec_normalize_env():
            normaliser.save(str(partial / "vecnormalize.pkl"))
        if getattr(self.model, "replay_buffer", None) is not None:
            self.model.save_replay_buffer(partial / _REPLAY)  # type: ignore[attr-defined]
        partial.rename(self._folder / f"{self.num_timesteps}_steps")
        (self._folder / f"{self._saved_at}_steps" / _REPLAY).unlink(missing_ok=True)
        self._saved_at = self.num_timesteps
