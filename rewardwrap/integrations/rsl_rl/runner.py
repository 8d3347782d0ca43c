"""An rsl_rl runner that also relabels, saves and loads the learned reward."""

import warnings
from pathlib import Path
from typing import Any

from rsl_rl.algorithms import PPO
from rsl_rl.runners import OnPolicyRunner
from torch import Tensor

from rewardwrap import state
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.needs import NEVER
from rewardwrap.integrations.rsl_rl.vec_env import VecEnv
from rewardwrap.media.files import PathLike
from rewardwrap.wrappers.base import Info, VectorEnv

_DEFAULT_GROUPS = ("policy", "actor", "critic", "student", "teacher", "rnd_state")
"""rsl_rl falls back on these names where `obs_groups` leaves a model out."""


def make_runner(
    env: VectorEnv,
    train_cfg: dict[str, Any],
    log_dir: PathLike | None = None,
    device: str | None = None,
    *,
    runner_class: type = OnPolicyRunner,
    clip_actions: float | None = None,
) -> Any:
    """Makes an rsl_rl runner for a wrapped env. Use the runner as rsl_rl documents.

    The rewards are given the agent's gamma, and delayed rewards are moved to the steps that earned
    them. For each checkpoint `NAME.pt`, the rewards' state is saved in and loaded from the folder
    `rewards/NAME` beside it. docs/examples/rsl_rl_ppo.py is a complete example.

    Args:
        env: A vector env or batched simulator from `rw.wrap` or `rw.make_vec`.
        train_cfg: rsl_rl's training configuration.
        log_dir: The folder for logs and checkpoints.
        device: The agent's device. By default, the simulator's device.
        runner_class: Another runner, such as `OffPolicyRunner` or a task's own.
        clip_actions: Actions are clipped to plus or minus this value.

    Raises:
        TypeError: If `env` is not a vector env.
        ValueError: If the env has next-step autoreset or discrete actions, or if an algorithm other
            than PPO is given a reward that is scored only at the episode's end.
    """
    named = [name for names in train_cfg.get("obs_groups", {}).values() for name in names]
    envs = VecEnv(env, images={*named, *_DEFAULT_GROUPS}, clip_actions=clip_actions)
    folder = None if log_dir is None else str(Path(log_dir).expanduser())
    if envs.engine is not None:
        runner_class = type(runner_class.__name__, (_SavesRewards, runner_class), {})
    runner = runner_class(envs, train_cfg, folder, device or str(envs.device))
    if envs.engine is not None and hasattr(runner.alg, "gamma"):  # Distillation uses no rewards.
        for reward in envs.engine.rewards:
            reward.set_discount(runner.alg.gamma)
        if isinstance(runner.alg, PPO):
            _RolloutRelabeler(runner.alg, envs, envs.engine)
        else:
            _refuse_episode_rewards(envs.engine)
    return runner


class _SavesRewards:
    env: VecEnv

    def save(self, path: PathLike, *args: Any, **kwargs: Any) -> None:
        # The rewards are saved first, so that no checkpoint lacks them.
        state.save(self.env, _rewards_of(path))
        super().save(path, *args, **kwargs)  # type: ignore[misc]

    def load(self, path: PathLike, load_cfg: Info | None = None, *args: Any, **kwargs: Any) -> Any:
        infos = super().load(path, load_cfg, *args, **kwargs)  # type: ignore[misc]
        if load_cfg is None or load_cfg.get("iteration"):
            if (folder := _rewards_of(path)).exists():
                state.load(self.env, folder)
            else:
                message = (
                    f"{folder} is missing, so this agent's learned rewards start from scratch."
                )
                warnings.warn(message, stacklevel=2)
        return infos


class _RolloutRelabeler:
    """Relabels delayed rewards in PPO's rollout, before PPO computes returns from them."""

    def __init__(self, algorithm: Any, envs: VecEnv, engine: Engine) -> None:
        self._storage, self._envs, self._engine = algorithm.storage, envs, engine
        self._store, self._compute_returns = algorithm.process_env_step, algorithm.compute_returns
        algorithm.process_env_step, algorithm.compute_returns = self._step, self._end_rollout
        envs.defers_credit = engine.is_relabelled = True

    def _step(self, observations: Any, rewards: Tensor, dones: Tensor, extras: Info) -> Any:
        logged = self._store(observations, rewards, dones, extras)
        if self._engine.pays_late:
            self._add(-extras["learned_reward"][:, None])
            self._add(extras["step_rewards"])
        return logged

    def _end_rollout(self, observations: Any) -> None:
        if self._engine.pays_late:
            self._add(self._engine.flush())
        self._compute_returns(observations)

    def _add(self, credit: Any) -> None:
        """Adds (N, K) to the latest K steps. Adding keeps the value bootstrapped at a time-out."""
        stored = self._storage.rewards[: self._storage.step, :, 0]
        values = self._envs.tensor(credit).to(stored.device).T
        count = min(len(values), len(stored))
        stored[-count:] += values[-count:]
        if len(values) > count:  # Steps before this rollout have been trained on.
            stored[0] += values[:-count].sum(0)


def _rewards_of(checkpoint: PathLike) -> Path:
    path = Path(checkpoint)
    return path.parent / "rewards" / path.stem


def _refuse_episode_rewards(engine: Engine) -> None:
    for term in engine.terms:
        if engine.training and term.needs.every == NEVER and term.reach > 1:
            raise ValueError(
                f"Reward {term.name!r} scores an episode's steps only when it ends, and this "
                "algorithm would train on them before that. Use PPO, or a reward for each step."
            )
