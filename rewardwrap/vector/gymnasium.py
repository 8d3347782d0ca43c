"""Gymnasium's vector envs, and the reward engine around one."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rewardwrap import arrays
from rewardwrap.checks import check_choice, check_positive
from rewardwrap.compat.gymnasium import AsyncEnvs, replace_envs
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.payment import Payment
from rewardwrap.engine.sources import Source, Start, Step
from rewardwrap.options import Options
from rewardwrap.priors import Flow
from rewardwrap.priors.wrappers import VectorFlowPrior
from rewardwrap.simulators.adapters import layers
from rewardwrap.vector import workers
from rewardwrap.vector.batched import BatchedEnv
from rewardwrap.vector.gathering import Captures, GatheredEnvs, gather_start, gather_step
from rewardwrap.vector.library import VectorLibrary, WrapRow, refuse_changed_space
from rewardwrap.wrappers.base import Env, Info, VectorEnv, VectorWrapper, step_limit
from rewardwrap.wrappers.capture import CAPTURE


class Gymnasium(VectorLibrary):
    remedy = 'Make the envs with rw.make_vec(id_or_function, num_envs, mode="async", **options).'
    batch_options = ("action_scale", "action_prior", "pixels", "context", "lab", "frame_stack")

    def make(self, makers: list[Callable[[], Env]], **settings: Any) -> VectorEnv:
        autoreset_mode = settings.get("autoreset_mode", "next_step")
        if not isinstance(autoreset_mode, AutoresetMode):
            modes = {each.name.lower(): each for each in AutoresetMode}
            modes |= {each.value: each for each in AutoresetMode}
            autoreset_mode = modes[check_choice("autoreset_mode", autoreset_mode, modes)]
        if check_choice("mode", settings.get("mode", "sync"), workers.MODES) == "sync":
            return SyncVectorEnv(makers, autoreset_mode=autoreset_mode)
        timeout = check_positive("timeout", settings.get("timeout", workers.TIMEOUT))
        return _Workers(makers, autoreset_mode, timeout)

    def validate(self, env: VectorEnv, options: Options, flow: Flow | None) -> None:
        reads_infos = options.reward is not None or flow
        for layer in layers(env):
            if reads_infos and isinstance(layer, gym.wrappers.vector.DictInfoToList):
                raise ValueError(
                    "Rewards and flows need gymnasium's dict of infos. Call rw.wrap first, and "
                    "put DictInfoToList around the result."
                )
            if flow and isinstance(layer, gym.vector.VectorActionWrapper | VectorFlowPrior):
                refuse_changed_space("action", layer)

    def has_local_envs(self, env: VectorEnv) -> bool:
        return isinstance(env.unwrapped, SyncVectorEnv)

    def wrap_local_envs(self, env: VectorEnv, wrap_row: WrapRow) -> None:
        base: Any = env.unwrapped
        rows = [wrap_row(inner, row) for row, inner in enumerate(base.envs)]
        for layer in layers(env):
            for kind, wrapper in (
                ("observation", gym.vector.VectorObservationWrapper),
                ("action", (gym.vector.VectorActionWrapper, VectorFlowPrior)),
            ):
                before, after = (getattr(row, f"{kind}_space") for row in (base.envs[0], rows[0]))
                if isinstance(layer, wrapper) and before != after:
                    refuse_changed_space(kind, layer)
        replace_envs(base, rows)

    def wrap_batch(self, env: VectorEnv, options: Options, engine: Engine | None) -> VectorEnv:
        if engine is None:
            return BatchedEnv(env, options, {}, self.remedy) if options.per_env else env
        return BatchedVectorReward(BatchedEnv(env, options, engine.needs, self.remedy), engine)

    def add_reward(self, env: VectorEnv, engine: Engine | None) -> VectorEnv:
        return env if engine is None else GatheredVectorReward(env, engine)

    def add_flow_and_seed(self, env: VectorEnv, flow: Flow | None, seed: int | None) -> VectorEnv:
        env = env if flow is None else VectorFlowPrior(env, flow)
        return env if seed is None else _FirstSeeds(env, int(seed))


class VectorReward(VectorWrapper):
    """Pays a vector env's learned rewards, with one model call for all the envs that are due."""

    def __init__(self, env: VectorEnv, engine: Engine, source: Source) -> None:
        super().__init__(env)
        self.engine, self._source = engine, source

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        self.engine.prepare(self._source)
        # Gymnasium would take "reset_mask" out of the caller's own dict.
        observations, infos = self.env.reset(seed=seed, options=options and dict(options))
        self._begin(infos)
        nobody = np.zeros(self.num_envs, bool)
        blank = arrays.like(observations, _infos(self.engine.nothing_paid(), nobody))
        return observations, {**infos, **blank}

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        self.engine.prepare(self._source)
        observations, env_rewards, terminated, truncated, infos = self.env.step(actions)
        step, start = self._captured(infos, env_rewards)
        payment = self.engine.step(step)
        if start is not None:
            self.engine.begin(start)
        infos = {**infos, **_infos(payment, step.stepped)}
        if isinstance(infos.get("final_info"), dict):
            infos["final_info"] = {**infos["final_info"], **_infos(payment, payment.ended)}
        is_float_tensor = arrays.is_tensor(env_rewards) and env_rewards.is_floating_point()
        rewards = arrays.copy(
            payment.rewards.to(env_rewards.dtype) if is_float_tensor else payment.rewards
        )
        return observations, rewards, terminated, truncated, infos

    def close(self, **kwargs: Any) -> None:
        try:
            self.env.close(**kwargs)
        finally:
            self.engine.close()

    def __repr__(self) -> str:
        return f"<VectorReward[{self.engine}], {self.env}>"

    def _begin(self, infos: Info) -> None:
        """Tells the engine about the reset that returned `infos`."""
        raise NotImplementedError

    def _captured(self, infos: Info, env_rewards: Any) -> tuple[Step, Start | None]:
        """Returns the step that gave `infos`, and the episodes that began in it."""
        raise NotImplementedError


class GatheredVectorReward(VectorReward):
    """The reward wrapper for envs that each put their capture in their info."""

    def __init__(self, env: VectorEnv, engine: Engine) -> None:
        self._envs = GatheredEnvs(env.unwrapped.call)  # type: ignore[attr-defined]
        super().__init__(env, engine, self._envs)
        engine.expect_length(self._envs.run(step_limit))

    def _begin(self, infos: Info) -> None:
        self.engine.begin(gather_start(_take_captures(infos)))
        self.engine.set_up(self._envs.run)

    def _captured(self, infos: Info, env_rewards: Any) -> tuple[Step, Start | None]:
        captures = _take_captures(infos)
        has_reset = any(capture.is_reset for _, capture in captures)
        return gather_step(captures, env_rewards), gather_start(captures) if has_reset else None


class BatchedVectorReward(VectorReward):
    """The reward wrapper for envs that are captured as one batch."""

    env: Any

    def __init__(self, env: BatchedEnv, engine: Engine) -> None:
        super().__init__(env, engine, env.source)
        env.source.reads_success = bool(engine.listeners)

    def _begin(self, infos: Info) -> None:
        self.engine.begin(self.env.started)
        self.env.source.check_demos(self.engine.rewards)

    def _captured(self, infos: Info, env_rewards: Any) -> tuple[Step, Start | None]:
        return self.env.stepped, self.env.started


class _FirstSeeds(VectorWrapper):
    def __init__(self, env: VectorEnv, seed: int) -> None:
        super().__init__(env)
        self._seed: int | None = seed

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        seed, self._seed = self._seed if seed is None else seed, None
        return self.env.reset(seed=seed, options=options)


class _Workers(AsyncEnvs):
    def __init__(
        self, makers: Sequence[Callable[[], Env]], autoreset_mode: AutoresetMode, timeout: float
    ) -> None:
        self._supervisor: workers.Supervisor | None = None
        settings: Any = {"context": workers.START_METHOD, "autoreset_mode": autoreset_mode}
        with workers.starting():
            try:
                super().__init__(makers, **settings)
            except ValueError as error:  # A custom space, such as MiniGrid's, must be pickled.
                if not isinstance(error.__cause__, gym.error.CustomSpaceError):
                    raise
                super().__init__(makers, shared_memory=False, **settings)
        self._supervisor = workers.Supervisor(self.processes, self.parent_pipes, timeout)
        self.parent_pipes = list(self._supervisor.pipes)
        # An error that cannot be pickled never arrives, so the wait needs a timeout.
        self.error_queue.get = functools.partial(self.error_queue.get, timeout=10)  # type: ignore[method-assign]

    def close_extras(self, timeout: float | None = None, terminate: bool = False) -> None:
        # Gymnasium drops the pipe of a worker that has failed, and that worker ends by itself.
        pairs = zip(self.processes, self.parent_pipes, strict=True)
        started = [process for process, pipe in pairs if pipe], [*filter(None, self.parent_pipes)]
        supervisor = self._supervisor or workers.Supervisor(*started, workers.TIMEOUT)
        supervisor.stop(0 if terminate else timeout or workers.GRACE)


def _take_captures(infos: Info) -> Captures:
    """Removes the captures from `infos`. An episode's last step comes before the next reset."""
    captures = []
    for part in (infos.get("final_info", {}), infos):
        part.pop(f"_{CAPTURE}", None)
        captures += [pair for pair in enumerate(part.pop(CAPTURE, ())) if pair[1]]
    return captures


def _infos(payment: Payment, rows: np.ndarray) -> Info:
    """Gymnasium's layout: an array for each key, and under "_key" the envs that have a value."""
    mask, ended = arrays.like(payment.table, (rows, rows & payment.ended))
    infos = payment.columns()
    infos |= {f"_{key}": mask for key in infos}
    return infos | {"_env_return": ended, "_learned_return": ended}
