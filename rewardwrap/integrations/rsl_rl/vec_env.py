"""A wrapped vector env in the form that rsl_rl's runners take."""

import importlib
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np
import rsl_rl.env
import torch
from gymnasium.vector import AutoresetMode
from tensordict import TensorDict
from torch import Tensor

from rewardwrap import arrays, state
from rewardwrap.checks import check_positive
from rewardwrap.media.images import channels_last
from rewardwrap.vector import simulators
from rewardwrap.vector.snapshots import FINAL_OBSERVATION, whole_batch
from rewardwrap.wrappers.base import Info, VectorEnv
from rewardwrap.wrappers.observations import by_path

_RETURNS = ("env_return", "learned_return")


class VecEnv(rsl_rl.env.VecEnv):
    """Resets a wrapped vector env, and presents it to rsl_rl. `make_runner` makes one for you.

    Each array of the observation is an observation group, named by its keys joined with "/". An
    observation that is a single array is named "policy". uint8 images become floats from 0 to 1,
    channels first.

    Args:
        env: A vector env from `rw.wrap` or `rw.make_vec`, with same-step or disabled autoreset.
        images: The image groups to keep, by default all. Unused images would fill rsl_rl's storage.
        clip_actions: Actions are clipped to plus or minus this value.

    Attributes:
        defers_credit: If False, every step is scored at once, so that no reward is delayed.

    Example:
        >>> import rewardwrap as rw
        >>> from rewardwrap.integrations import rsl_rl
        >>> envs = rsl_rl.VecEnv(rw.make_vec("Pendulum-v1", 4, autoreset_mode="same_step"))
        >>> envs.get_observations()["policy"].shape
        torch.Size([4, 3])
    """

    def __init__(
        self,
        env: VectorEnv,
        *,
        images: Collection[str] | None = None,
        clip_actions: float | None = None,
    ) -> None:
        _check(env)
        self.env, self.num_envs, self._images = env, env.num_envs, images
        self.num_actions = int(np.prod(env.single_action_space.shape or ()))
        self.cfg = getattr(self.unwrapped, "cfg", {})
        self.clip_actions = (
            None if clip_actions is None else check_positive("clip_actions", clip_actions)
        )
        self.engine = next(iter(state.engines(env)), None)
        self.defers_credit = False
        self._resets_ended = simulators.autoreset_mode(env) is AutoresetMode.DISABLED
        self._inner_observations, _ = env.reset()
        self.device = torch.as_tensor(arrays.like(self._inner_observations, np.zeros(0))).device
        self._observations = self._groups(self._inner_observations)
        self._lengths = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        self._has_ended = self._lengths.bool()
        self._results: dict[str, Tensor] = {}

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    @property
    def max_episode_length(self) -> Any:
        if maniskill := simulators.maniskill_vector_env(self.env):
            utilities = importlib.import_module("mani_skill.utils.gym_utils")
            return utilities.find_max_episode_steps_value(maniskill)
        if not hasattr(self.unwrapped, "max_episode_length"):
            raise _cannot_stagger()
        return self.unwrapped.max_episode_length

    @property
    def episode_length_buf(self) -> Tensor:
        """The simulator's own count of steps, where it has one."""
        if simulators.maniskill_vector_env(self.env):
            return self.unwrapped.elapsed_steps
        return getattr(self.unwrapped, "episode_length_buf", self._lengths)

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: Tensor) -> None:
        if self.episode_length_buf is self._lengths:
            raise _cannot_stagger()
        with torch.inference_mode():  # The simulator may have made its buffer during a rollout.
            self.episode_length_buf.copy_(lengths)

    def get_observations(self) -> TensorDict:
        return self._observations

    def reset(self) -> tuple[TensorDict, Info]:
        self._inner_observations, infos = self.env.reset()
        self._observations, self._lengths = (
            self._groups(self._inner_observations),
            self._lengths * 0,
        )
        return self._observations, infos

    def step(self, actions: Tensor) -> tuple[TensorDict, Tensor, Tensor, Info]:
        if self.clip_actions is not None:
            actions = actions.clamp(-self.clip_actions, self.clip_actions)
        actions = actions.reshape(self.num_envs, *self.env.single_action_space.shape or ())
        step = self.env.step(arrays.like(self._inner_observations, actions.detach().clone()))
        observations, infos = step[0], step[4]
        rewards, terminated, truncated = map(self.tensor, step[1:4])
        dones = (terminated + truncated) > 0
        extras = {k: v for k, v in infos.items() if k not in ("episode", *FINAL_OBSERVATION)}
        if not getattr(self.cfg, "is_finite_horizon", False):
            extras["time_outs"] = truncated > terminated
        rewards, log = self._earned(rewards, infos), dict(infos.get("log", {}))
        if dones.any():
            self._record(dones, infos, log)
            finals = next((infos[key] for key in FINAL_OBSERVATION if key in infos), None)
            if self._resets_ended:
                extras["final_obs"] = self._groups(observations)
                mask = {"reset_mask": arrays.to_numpy(dones)}
                observations, begun = self.env.reset(
                    options=simulators.reset_options(self.env, mask)
                )
                log |= begun.get("log", {})  # mjlab reports on an episode when it resets it.
            elif finals is not None:
                is_list = isinstance(finals, np.ndarray) and finals.dtype == object
                extras["final_obs"] = self._groups(whole_batch(finals) if is_list else finals)
        count = self._has_ended.sum()  # The results of the other envs are 0.
        extras["log"] = log | {key: latest.sum() / count for key, latest in self._results.items()}
        self._inner_observations, self._observations = observations, self._groups(observations)
        self._lengths = (self._lengths + 1) * ~dones
        return self._observations, rewards, dones.long(), extras

    def close(self) -> None:
        self.env.close()

    def tensor(self, values: Any) -> Tensor:
        """A float32 copy on the simulator's device."""
        return torch.as_tensor(values).to(self.device, torch.float32, copy=True)

    def _earned(self, paid: Tensor, infos: Info) -> Tensor:
        if self.engine is None or not self.engine.pays_late:
            return paid
        expected = infos["learned_reward"] + self.engine.env_weight * infos["env_reward"]
        if not torch.allclose(paid, self.tensor(expected), atol=1e-6):
            raise ValueError(
                "A wrapper has changed the learned reward, so delayed rewards cannot be moved "
                "back to their steps. Use weight= or standardise= instead of that wrapper, or "
                "every=1 and lag=0."
            )
        if self.defers_credit:
            return paid
        credit = infos["step_rewards"].sum(1) + self.engine.flush().sum(1)
        return paid + self.tensor(credit - infos["learned_reward"])

    def _record(self, dones: Tensor, infos: Info, log: Info) -> None:
        """Keeps the results of each env's latest episode. Other entries go straight to `log`."""
        results = {key: infos[key] for key in _RETURNS if key in infos}
        episode = infos.get("episode", infos.get("final_info", {}).get("episode", {}))
        for key, values in {**episode, **results}.items():
            if getattr(values, "shape", None) != dones.shape:
                log[key] = values
            elif not key.startswith("_"):
                before = self._results.get(key, 0.0)
                self._results[key] = torch.where(dones, self.tensor(values), before)
        self._has_ended = self._has_ended | dones

    def _groups(self, observations: Any) -> TensorDict:
        """Returns copies, because rsl_rl stores an observation only after the next step."""
        groups = {}
        for path, values in by_path(observations).items():
            name, values = path or "policy", torch.as_tensor(values)
            if values.ndim >= 4 and self._images is not None and name not in self._images:
                continue
            if values.ndim == 4 and values.dtype == torch.uint8:
                values = values.movedim(3, 1) if channels_last(values.shape[1:]) else values
                groups[name] = self.tensor(values.contiguous()).div_(255)
            else:
                groups[name] = self.tensor(values[:, None] if values.ndim == 1 else values)
        return TensorDict(groups, batch_size=[self.num_envs])


def _check(env: Any) -> None:
    if not isinstance(env, gym.vector.VectorEnv):
        raise TypeError(
            f"rsl_rl needs a vector env, got {type(env).__name__}. Pass what rw.wrap gives for a "
            'batched simulator, or rw.make_vec(..., autoreset_mode="same_step").'
        )
    if simulators.autoreset_mode(env) is AutoresetMode.NEXT_STEP:
        raise ValueError(
            "rsl_rl would learn from the step that only resets an env. Make the vector env with "
            'autoreset_mode="same_step".'
        )
    if not isinstance(env.single_action_space, gym.spaces.Box):
        raise ValueError(f"rsl_rl needs continuous actions, got {env.single_action_space}.")
    if any(engine.num_envs != env.num_envs for engine in state.engines(env)):
        raise ValueError("These envs were wrapped one by one. Call rw.wrap on the vector env.")


def _cannot_stagger() -> Exception:
    return ValueError(
        "This env has no max_episode_length and episode_length_buf, so its episodes cannot start "
        "at a random step. Use init_at_random_ep_len=False."
    )
