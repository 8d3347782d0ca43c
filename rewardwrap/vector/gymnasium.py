"""The reward engine around a gymnasium vector env."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rewardwrap.checks import choice, positive
from rewardwrap.priors import Flow
from rewardwrap.priors.wrappers import VectorFlowPrior
from rewardwrap.simulators.adapters import layers
from rewardwrap.vector import workers
from rewardwrap.vector.batch import Batch, Moments, refuse_changed_space
from rewardwrap.vector.followed import Followed
from rewardwrap.vector.stand_ins import as_numpy
from rewardwrap.wrappers.base import Env, Info, VectorEnv, VectorWrapper
from rewardwrap.wrappers.reporting import MOMENT

REMEDY = 'This works: rw.make_vec(id_or_function, num_envs, mode="async", **options).'
FOLLOWS = ("action_scale", "action_prior", "pixels", "context", "lab", "frame_stack")
"""The per-env options that stand-ins can apply."""


def start(
    makers: list[Callable[[], Env]],
    mode: str = "sync",
    autoreset_mode: str | AutoresetMode = "next_step",
    timeout: float = workers.TIMEOUT,
) -> VectorEnv:
    """A vector env of new envs."""
    if not isinstance(autoreset_mode, AutoresetMode):
        modes = {each.name.lower(): each for each in AutoresetMode}
        modes |= {each.value: each for each in AutoresetMode}
        autoreset_mode = modes[choice("autoreset_mode", autoreset_mode, modes)]
    if choice("mode", mode, workers.MODES) == "sync":
        return SyncVectorEnv(makers, autoreset_mode=autoreset_mode)
    return _Workers(makers, autoreset_mode, positive("timeout", timeout))


def admit(env: VectorEnv, batch: Batch | None, flow: Flow | None) -> None:
    """Refuses, before anything is changed, a vector env that cannot have this reward or flow."""
    for layer in layers(env):
        if (batch or flow) and isinstance(layer, gym.wrappers.vector.DictInfoToList):
            raise ValueError("Call rw.wrap first, and put DictInfoToList around the result.")
        if flow and isinstance(layer, gym.vector.VectorActionWrapper | VectorFlowPrior):
            refuse_changed_space("action", layer)


def holds_envs(env: VectorEnv) -> bool:
    return isinstance(env.unwrapped, SyncVectorEnv)


def rewrap(env: VectorEnv, wrap_row: Callable[[Env], Env]) -> None:
    """Wraps each env of an in-process vector env, in place."""
    base: Any = env.unwrapped
    rows = [wrap_row(row) for row in base.envs]
    for layer in layers(env):
        for kind, wrapper in (
            ("observation", gym.vector.VectorObservationWrapper),
            ("action", (gym.vector.VectorActionWrapper, VectorFlowPrior)),
        ):
            before, after = (getattr(row, f"{kind}_space") for row in (base.envs[0], rows[0]))
            if isinstance(layer, wrapper) and before != after:
                refuse_changed_space(kind, layer)
    makers = [iter(rows).__next__] * len(rows)
    SyncVectorEnv.__init__(base, makers, base.copy, base.observation_mode, base.autoreset_mode)


def follow(env: VectorEnv, wrap_row: Callable[[Env], Env], batch: Batch | None) -> VectorEnv:
    """Wraps stand-ins for envs that are out of reach."""
    if batch is None:
        return Followed(env, wrap_row, {}, REMEDY)
    followed = Followed(env, wrap_row, batch.engine.needs, REMEDY)
    batch.stand_ins = followed.stand_ins
    return followed


def around(env: VectorEnv, batch: Batch | None, flow: Flow | None, seed: int | None) -> VectorEnv:
    """The batched half of the stack."""
    if batch is not None:
        env = VectorReward(env, batch)
    if flow is not None:
        env = VectorFlowPrior(env, flow)
    return env if seed is None else _FirstSeeds(env, int(seed))


class VectorReward(VectorWrapper):
    """Pays a vector env's learned rewards, with one model call for all the envs that are due."""

    def __init__(self, env: VectorEnv, batch: Batch) -> None:
        super().__init__(env)
        self.engine, self._batch = batch.engine, batch

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._batch.prepare(self._call_each)
        # Gymnasium would take "reset_mask" out of the caller's own dict.
        observations, infos = self.env.reset(seed=seed, options=options and dict(options))
        self._batch.settle(self._take(infos))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        self._batch.prepare(self._call_each)
        observations, own, terminated, truncated, infos = self.env.step(actions)
        paid = self._batch.settle(self._take(infos), as_numpy(own))
        rewards = np.zeros(self.num_envs)
        rewards[list(paid)] = [reward for reward, _ in paid.values()]
        entries = {row: info for row, (_, info) in paid.items()}
        infos = {**infos, **_batched(entries, self.num_envs, self.engine.blank_info())}
        if isinstance(infos.get("final_info"), dict):
            last = {row: info for row, info in entries.items() if "env_return" in info}
            infos["final_info"] = {**infos["final_info"], **_batched(last, self.num_envs, {})}
        if hasattr(own, "new_tensor"):
            rewards = (own if own.is_floating_point() else own.float()).new_tensor(rewards)
        return observations, rewards, terminated, truncated, infos

    def close(self, **kwargs: Any) -> None:
        try:
            self.env.close(**kwargs)
        finally:
            self._batch.close()

    def _call_each(self, name: str, *args: Any) -> Any:
        return self.env.unwrapped.call(name, *args)  # type: ignore[attr-defined]

    def _take(self, infos: Info) -> Moments:
        """Takes the moments out of `infos`. An ending step's comes before its reset's."""
        if self._batch.stand_ins:
            return infos.pop(MOMENT)
        moments = []
        for part in (infos.get("final_info", {}), infos):
            part.pop(f"_{MOMENT}", None)
            moments += [pair for pair in enumerate(part.pop(MOMENT, ())) if pair[1]]
        return moments


class _FirstSeeds(VectorWrapper):
    def __init__(self, env: VectorEnv, seed: int) -> None:
        super().__init__(env)
        self._seed: int | None = seed

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        seed, self._seed = self._seed if seed is None else seed, None
        return self.env.reset(seed=seed, options=options)


class _Workers(AsyncVectorEnv):
    def __init__(
        self, makers: Sequence[Callable[[], Env]], autoreset_mode: AutoresetMode, timeout: float
    ) -> None:
        self._crew: workers.Crew | None = None
        with workers.starting():
            super().__init__(makers, context=workers.START_METHOD, autoreset_mode=autoreset_mode)
        self._crew = workers.Crew(self.processes, self.parent_pipes, timeout)
        self.parent_pipes = list(self._crew.pipes)
        # An error that does not pickle never arrives.
        self.error_queue.get = functools.partial(self.error_queue.get, timeout=10)  # type: ignore[method-assign]

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        crew = self._crew or workers.Crew(self.processes, self.parent_pipes, workers.TIMEOUT)
        crew.stop(0 if terminate else timeout or workers.GRACE)


def _batched(entries: dict[int, Info], rows: int, blank: Info) -> Info:
    """Infos in gymnasium's layout: an array for each key, and a mask under "_key"."""
    infos: Info = {}
    each = [entries.get(row, {}) for row in range(rows)]
    for key in dict.fromkeys(itertools.chain(blank, *each)):
        if key == "step_rewards":
            infos[key] = np.fromiter([info.get(key, []) for info in each], object, rows)
        else:
            infos[key] = np.array([info.get(key, 0.0) for info in each], float)
        infos[f"_{key}"] = np.array([key in info for info in each])
    return infos
