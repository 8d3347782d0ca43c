"""The reward engine around a gymnasium vector env."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rewardwrap.checks import choice, positive
from rewardwrap.shells import workers
from rewardwrap.shells.batch import Batch, Moments, refuse_changed_space
from rewardwrap.shells.stand_ins import StandIns, as_numpy, row_of
from rewardwrap.simulators.adapters import layers
from rewardwrap.wrappers.base import Env, Info
from rewardwrap.wrappers.frames import FramesFrom
from rewardwrap.wrappers.reporting import MOMENT

VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
VectorWrapper = gym.vector.VectorWrapper[Any, Any, Any, Any, Any]

REMEDY = 'This works: rw.make_vec(id_or_function, num_envs, mode="async", **options).'
_FINAL_OBSERVATION = ("final_obs", "final_observation")  # The second is from before gymnasium 1.0.


def start(
    makers: list[Callable[[], Env]],
    mode: str = "sync",
    autoreset_mode: str | AutoresetMode = "next_step",
    timeout: float = workers.TIMEOUT,
) -> VectorEnv:
    """A vector env of new envs."""
    if not isinstance(autoreset_mode, AutoresetMode):
        modes = {each.name.lower(): each for each in AutoresetMode}
        autoreset_mode = modes[choice("autoreset_mode", autoreset_mode, modes)]
    if choice("mode", mode, workers.MODES) == "sync":
        return SyncVectorEnv(makers, autoreset_mode=autoreset_mode)
    return _Workers(makers, autoreset_mode, positive("timeout", timeout))


def admit(env: VectorEnv, batch: Batch) -> None:
    """Refuses, before anything is changed, a vector env that cannot have a learned reward."""
    if any(isinstance(layer, gym.wrappers.vector.DictInfoToList) for layer in layers(env)):
        raise ValueError("Call rw.wrap first, and put DictInfoToList around the result.")


def holds_envs(env: VectorEnv) -> bool:
    return isinstance(env.unwrapped, SyncVectorEnv)


def rewrap(env: VectorEnv, wrap_row: Callable[[Env], Env]) -> None:
    """Wraps each env of an in-process vector env, in place."""
    base: Any = env.unwrapped
    rows = [wrap_row(row) for row in base.envs]
    for layer in layers(env):
        for kind, wrapper in (
            ("observation", gym.vector.VectorObservationWrapper),
            ("action", gym.vector.VectorActionWrapper),
        ):
            before, after = (getattr(row, f"{kind}_space") for row in (base.envs[0], rows[0]))
            if isinstance(layer, wrapper) and before != after:
                refuse_changed_space(kind, layer)
    makers = [iter(rows).__next__] * len(rows)
    SyncVectorEnv.__init__(base, makers, base.copy, base.observation_mode, base.autoreset_mode)


def follow(env: VectorEnv, batch: Batch, frames_from: FramesFrom | None) -> None:
    """Gives `batch` stand-ins for envs that are out of reach."""
    if not isinstance(env.metadata.get("autoreset_mode"), AutoresetMode):
        raise ValueError(
            "This vector env does not say when it resets an env, so rewards could land in the "
            'wrong episode. Set envs.metadata["autoreset_mode"] to a gym.vector.AutoresetMode.'
        )
    render: Any = None if env.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP else env.render
    space = env.single_observation_space
    batch.stand_ins = StandIns(batch.engine.needs, env.num_envs, space, frames_from, render, REMEDY)
    if batch.stand_ins.reads_frames and frames_from is None and env.render_mode != "rgb_array":
        raise ValueError(
            f"These envs cannot give frames: their render_mode is {env.render_mode!r}. Make them "
            'with render_mode="rgb_array", or name an image in the observation with frames_from=.'
        )


def around(env: VectorEnv, batch: Batch | None, seed: int | None) -> VectorEnv:
    """The batched half of the stack."""
    if batch is not None:
        env = VectorReward(env, batch)
    return env if seed is None else _FirstSeeds(env, int(seed))


class VectorReward(VectorWrapper):
    """Pays a vector env's learned rewards, with one model call for all the envs that are due."""

    def __init__(self, env: VectorEnv, batch: Batch) -> None:
        super().__init__(env)
        self.engine, self._batch = batch.engine, batch
        self._source = _Reported() if batch.stand_ins is None else _Followed(env, batch.stand_ins)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self._batch.prepare(self._call_each)
        given = options and dict(options)  # Gymnasium takes "reset_mask" out of it.
        observations, infos = self.env.reset(seed=seed, options=given)
        self._batch.settle(self._source.reset(observations, infos, seed, options or {}))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        self._batch.prepare(self._call_each)
        observations, own, terminated, truncated, infos = self.env.step(actions)
        moments = self._source.step(actions, observations, terminated, truncated, infos)
        paid = self._batch.settle(moments, as_numpy(own))
        rewards = np.zeros(self.num_envs)
        rewards[list(paid)] = [reward for reward, _ in paid.values()]
        entries = {row: info for row, (_, info) in paid.items()}
        infos = {**infos, **_batched(entries, self.num_envs, self.engine.blank_info())}
        if isinstance(infos.get("final_info"), dict):
            last = {row: info for row, info in entries.items() if "env_return" in info}
            infos["final_info"] = {**infos["final_info"], **_batched(last, self.num_envs, {})}
        return observations, _like(own, rewards), terminated, truncated, infos

    def close(self, **kwargs: Any) -> None:
        try:
            self.env.close(**kwargs)
        finally:
            self._batch.close()

    def _call_each(self, name: str, *args: Any) -> Any:
        return self.env.unwrapped.call(name, *args)  # type: ignore[attr-defined]


class _Reported:
    """Takes the moments that the envs put in their infos."""

    def reset(self, observations: Any, infos: Info, seed: Any, options: Info) -> Moments:
        return self._take(infos)

    def step(
        self, actions: Any, observations: Any, terminated: Any, truncated: Any, infos: Info
    ) -> Moments:
        return self._take(infos.get("final_info", {})) + self._take(infos)

    @staticmethod
    def _take(infos: Info) -> Moments:
        infos.pop(f"_{MOMENT}", None)
        return [(row, moment) for row, moment in enumerate(infos.pop(MOMENT, ())) if moment]


class _Followed:
    """Works out from the autoreset mode what each env did, and tells its stand-in."""

    def __init__(self, env: VectorEnv, stand_ins: StandIns) -> None:
        self._stand_ins, self._mode = stand_ins, env.metadata["autoreset_mode"]
        self._resets_next = np.zeros(env.num_envs, bool)
        base = env.unwrapped  # Without shared memory, a reset does not cancel a pending autoreset.
        self._reset_cancels = not isinstance(base, AsyncVectorEnv) or base.shared_memory

    def reset(self, observations: Any, infos: Info, seed: Any, options: Info) -> Moments:
        self._stand_ins.moved()
        mask = as_numpy(options.get("reset_mask", np.ones_like(self._resets_next)))
        if self._reset_cancels:
            self._resets_next[mask] = False
        moments = []
        for row in np.flatnonzero(mask).tolist():
            own_seed = None if seed is None else seed[row] if np.ndim(seed) else seed + row
            seen = row_of(observations, row), self._info(infos, row)
            moments.append(self._stand_ins.reset(row, *seen, own_seed, options))
        return moments

    def step(
        self, actions: Any, observations: Any, terminated: Any, truncated: Any, infos: Info
    ) -> Moments:
        self._stand_ins.moved()
        actions, terminated, truncated = map(as_numpy, (actions, terminated, truncated))
        ended = np.logical_or(terminated, truncated)
        moments = []
        for row, is_filler in enumerate(self._resets_next):
            now = last = row_of(observations, row), self._info(infos, row)
            was_reset = ended[row] and self._mode is AutoresetMode.SAME_STEP
            if was_reset:
                last = self._last(infos, row)
            if not is_filler:
                action, flags = row_of(actions, row), (terminated[row], truncated[row])
                moments.append(self._stand_ins.step(row, action, last[0], *flags, last[1]))
            if was_reset or is_filler:
                moments.append(self._stand_ins.reset(row, *now))
        self._resets_next = ended & (self._mode is AutoresetMode.NEXT_STEP)
        return moments

    def _last(self, infos: Info, row: int) -> tuple[Any, Info]:
        info = self._info(infos.get("final_info", infos), row)
        if not self._stand_ins.reads_frames:
            return None, info
        for key in _FINAL_OBSERVATION:
            if key in infos:
                return row_of(infos[key], row), info
        raise ValueError(
            'This vector env resets within the ending step and gives no infos["final_obs"], so an '
            "episode's last frame is lost. Add that entry, or turn its autoreset off."
        )

    def _info(self, infos: Info, row: int) -> Info:
        return _unbatched(infos, row) if self._stand_ins.reads_info else {}


class _FirstSeeds(VectorWrapper):
    def __init__(self, env: VectorEnv, seed: int) -> None:
        super().__init__(env)
        self._seed: int | None = seed

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        seed, self._seed = self._seed if seed is None else seed, None
        return self.env.reset(seed=seed, options=options)


class _Workers(AsyncVectorEnv[Any, Any]):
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
        crew.stop(*([0] if terminate else [] if timeout is None else [timeout]))


def _batched(entries: dict[int, Info], rows: int, blank: Info) -> Info:
    """Infos in gymnasium's layout: an array for each key, and a mask under "_key"."""
    infos: Info = {}
    for key in dict.fromkeys([*blank, *(key for info in entries.values() for key in info)]):
        values, mask = (
            np.zeros(rows, object if key == "step_rewards" else float),
            np.zeros(rows, bool),
        )
        for row in range(rows):
            mask[row] = key in entries.get(row, ())
            values[row] = entries[row][key] if mask[row] else [] if key == "step_rewards" else 0.0
        infos[key], infos[f"_{key}"] = values, mask
    return infos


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


def _like(own: Any, rewards: np.ndarray) -> Any:
    """`rewards` as a tensor on the same device, if the env's own are one."""
    if not hasattr(own, "new_tensor"):
        return rewards
    return (own if own.is_floating_point() else own.float()).new_tensor(rewards)
