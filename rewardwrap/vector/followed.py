"""Makes a gymnasium vector env whose envs are out of reach act as if they were wrapped."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from rewardwrap.priors.conditions import CONDITION, Conditions
from rewardwrap.simulators.adapters import layers
from rewardwrap.vector.stand_ins import StandIns, as_numpy, like, row_of
from rewardwrap.wrappers.actions import ActionScale
from rewardwrap.wrappers.base import Env, Info, VectorEnv, VectorWrapper
from rewardwrap.wrappers.capture import Needs
from rewardwrap.wrappers.frames import Pixels
from rewardwrap.wrappers.reporting import MOMENT

_FINAL_OBSERVATION = ("final_obs", "final_observation")  # The second is from before gymnasium 1.0.


class Followed(VectorWrapper):
    """Works out from the autoreset mode what each env did, and takes its stand-in through that.

    The (row, moment) pairs of each call are put in its infos, in the order in which they happened.
    """

    def __init__(
        self, env: VectorEnv, wrap_row: Callable[[Env], Env], needs: dict[str, Needs], remedy: str
    ) -> None:
        super().__init__(env)
        self._mode = env.metadata.get("autoreset_mode")
        if not isinstance(self._mode, AutoresetMode):
            raise ValueError(
                "This vector env does not say when it resets an env, so steps could land in the "
                'wrong episode. Set envs.metadata["autoreset_mode"] to a gym.vector.AutoresetMode.'
            )
        render: Any = None if self._mode is AutoresetMode.SAME_STEP else env.render
        spaces = env.single_observation_space, env.single_action_space
        self.stand_ins = StandIns(env, spaces, wrap_row, needs, render, remedy)
        first = self.stand_ins.envs[0]
        self._reshapes = first.observation_space is not spaces[0]
        stacks_own = self._reshapes and not any(isinstance(e, Pixels) for e in layers(first))
        self._reads_own = stacks_own or any(isinstance(e, Conditions) for e in layers(first))
        if self._reshapes:
            self.single_observation_space = first.observation_space
            self.observation_space = batch_space(first.observation_space, self.num_envs)
        self._scale = next((e.action for e in layers(first) if isinstance(e, ActionScale)), None)
        if self._scale:
            self.single_action_space = first.action_space
            self.action_space = batch_space(first.action_space, self.num_envs)
        self._latest: list[Any] = [None] * self.num_envs
        self._resets_next = np.zeros(self.num_envs, bool)
        base = env.unwrapped  # Without shared memory, a reset does not cancel a pending autoreset.
        self._reset_cancels = not isinstance(base, AsyncVectorEnv) or base.shared_memory

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        options = dict(options) if options else None
        mask = as_numpy((options or {}).get("reset_mask", np.ones_like(self._resets_next)))
        observations, infos = self.env.reset(seed=seed, options=options)
        self.stand_ins.moved()
        if self._reset_cancels:
            self._resets_next[mask] = False
        told = []
        for row in np.flatnonzero(mask).tolist():
            own_seed = None if seed is None else seed[row] if np.ndim(seed) else seed + row
            now = self._seen(observations, infos, row)
            self._latest[row], info = self.stand_ins.reset(row, *now, own_seed, options)
            told.append((row, info))
        return self._observations(observations, self._latest), self._with(infos, told)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        chosen = as_numpy(actions)
        if self._scale:
            actions = like(actions, np.stack([self._scale(action) for action in chosen]))
        observations, rewards, *flags, infos = self.env.step(actions)
        self.stand_ins.moved()
        terminated, truncated = map(as_numpy, flags)
        ended = np.logical_or(terminated, truncated)
        was_reset = ended & (self._mode is AutoresetMode.SAME_STEP)
        key = self._final_key(infos) if was_reset.any() else None
        told, last = [], list(self._latest)
        for row, is_filler in enumerate(self._resets_next):
            now = then = self._seen(observations, infos, row)
            if was_reset[row]:
                final = infos[key] if key else observations
                then = self._seen(final, infos.get("final_info", infos), row)
            if not is_filler:
                action, ending = row_of(chosen, row), (terminated[row], truncated[row])
                last[row], info = self.stand_ins.step(row, action, *then, *ending)
                self._latest[row] = last[row]
                told.append((row, info))
            if was_reset[row] or is_filler:
                self._latest[row], info = self.stand_ins.reset(row, *now)
                told.append((row, info))
        self._resets_next = ended & (self._mode is AutoresetMode.NEXT_STEP)
        if key and self._reshapes:
            infos = {**infos, key: self._final(infos[key], observations, last, was_reset)}
        observations = self._observations(observations, self._latest)
        return observations, rewards, flags[0], flags[1], self._with(infos, told)

    def _with(self, infos: Info, told: list[tuple[int, Info]]) -> Info:
        """Adds what the stand-ins put in their own infos."""
        added: Info = {}
        for row, info in told:
            if CONDITION in info:
                keys = info.keys() & {CONDITION, "executed_action"}
                added = self._add_info(added, {key: info[key] for key in keys}, row)
        if any(MOMENT in info for _, info in told):
            added[MOMENT] = [(row, info[MOMENT]) for row, info in told]
        return {**infos, **added} if added else infos

    def _seen(self, observations: Any, infos: Info, row: int) -> tuple[Any, Info]:
        observation = row_of(observations, row)
        info = _unbatched(infos, row) if self.stand_ins.reads_info else {}
        return as_numpy(observation) if self._reads_own else observation, info

    def _observations(self, originals: Any, rows: list[Any]) -> Any:
        if not self._reshapes:
            return originals
        empty: Any = create_empty_array(self.single_observation_space, len(rows))
        return like(originals, concatenate(self.single_observation_space, rows, empty))

    def _final_key(self, infos: Info) -> str | None:
        key = next((key for key in _FINAL_OBSERVATION if key in infos), None)
        if key is None and (self.stand_ins.reads_frames or self._reshapes):
            raise ValueError(
                'This vector env resets within the ending step and gives no infos["final_obs"], so '
                "an episode's last frame is lost. Add that entry, or turn its autoreset off."
            )
        return key

    def _final(self, given: Any, originals: Any, last: list[Any], ended: np.ndarray) -> Any:
        """The last observations in the simulator's own layout: one batch, or an object for each."""
        batch = self._observations(originals, last)
        if not isinstance(given, np.ndarray) or given.dtype != object:
            return batch
        final = np.full(self.num_envs, None)
        for row in np.flatnonzero(ended).tolist():
            final[row] = row_of(batch, row)
        return final


def _unbatched(infos: Mapping[str, Any], row: int) -> Info:
    info: Info = {}
    for key, value in infos.items():
        is_mask = key.startswith("_") and key[1:] in infos
        is_absent = f"_{key}" in infos and not infos[f"_{key}"][row]
        if is_mask or is_absent or key in (*_FINAL_OBSERVATION, "final_info"):
            continue
        if isinstance(value, Mapping):
            info[key] = _unbatched(value, row)
        else:
            is_batch = isinstance(value, list) or getattr(value, "ndim", 0) > 0
            info[key] = as_numpy(value[row] if is_batch else value)
    return info
