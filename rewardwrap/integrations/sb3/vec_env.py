"""Stable-Baselines3's `VecEnv`s, and the reward engine around one."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
)

from rewardwrap import arrays
from rewardwrap.checks import check_choice, check_positive
from rewardwrap.compat import sb3
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.sources import Source, Start, Step
from rewardwrap.options import Options
from rewardwrap.priors import Flow
from rewardwrap.priors.conditions import CONDITION
from rewardwrap.priors.wrappers import Decoder
from rewardwrap.simulators.adapters import layers
from rewardwrap.vector import workers
from rewardwrap.vector.capture import BatchCapture
from rewardwrap.vector.frames import BatchFrames
from rewardwrap.vector.gathering import GatheredEnvs, gather_start, gather_step
from rewardwrap.vector.library import VectorLibrary, WrapRow, refuse_changed_space
from rewardwrap.vector.snapshots import Snapshot, whole_batch
from rewardwrap.wrappers.base import Env, Info, refuse_goals, step_limit
from rewardwrap.wrappers.capture import CAPTURE, NOT_FROM_GOALS


class StableBaselines3(VectorLibrary):
    remedy = (
        "Make the envs with rewardwrap.integrations.sb3.make_vec_env(id_or_function, n_envs, "
        'mode="async", **options).'
    )

    def make(self, makers: list[Callable[[], Env]], **settings: Any) -> VecEnv:
        if check_choice("mode", settings["mode"], workers.MODES) == "sync":
            return DummyVecEnv(makers)
        # A trial env raises any error in this process, and chooses MUJOCO_GL for the workers.
        makers[0]().close()
        return _Workers(makers, check_positive("timeout", settings["timeout"]))

    def validate(self, env: VecEnv, options: Options, flow: Flow | None) -> None:
        if flow and env.action_space != env.unwrapped.action_space:
            refuse_changed_space("action", env)
        if options.reward is not None and options.training and _is_normalised(env):
            raise ValueError(
                "Off-policy algorithms store the rewards that VecNormalize saw, so they would "
                "train on the env's own. Put it outside: VecNormalize(rw.wrap(venv, reward=...))."
            )

    def has_local_envs(self, env: VecEnv) -> bool:
        return isinstance(env.unwrapped, DummyVecEnv)

    def wrap_local_envs(self, env: VecEnv, wrap_row: WrapRow) -> None:
        base: Any = env.unwrapped
        rows = [wrap_row(inner, row) for row, inner in enumerate(base.envs)]
        wrappers = [layer for layer in layers(env) if layer is not base]
        for kind in ("observation", "action"):
            if (space := getattr(rows[0], f"{kind}_space")) != getattr(base, f"{kind}_space"):
                for wrapper in wrappers:
                    if not isinstance(wrapper, VecMonitor | VecCheckNan | VecSuccess):
                        refuse_changed_space(kind, wrapper)
                for wrapper in wrappers:
                    setattr(wrapper, f"{kind}_space", space)
        sb3.replace_envs(base, rows)

    def wrap_batch(self, env: VecEnv, options: Options, engine: Engine | None) -> VecEnv:
        if engine is None:
            return self.add_reward(env, None)
        frames, count = None, env.num_envs
        if any(needs.view for needs in engine.needs.values()):
            space = env.observation_space
            frames = BatchFrames(count, space, None, self.remedy, options.frames_from)
        source = BatchCapture(engine.needs, count, frames, self.remedy)
        return _layer(BatchedVecReward, env)(env, engine, source)

    def add_reward(self, env: VecEnv, engine: Engine | None) -> VecEnv:
        if engine is None:
            return _layer(VecSuccess, env)(env)
        return _layer(GatheredVecReward, env)(env, engine)

    def add_flow_and_seed(self, env: VecEnv, flow: Flow | None, seed: int | None) -> VecEnv:
        if seed is not None:
            env.seed(int(seed))
        return env if flow is None else VecFlowPrior(env, flow)


def name_success(info: Info) -> None:
    """Copies "success", as Meta-World reports it, to "is_success", which SB3 reads."""
    if "success" in info:
        info.setdefault("is_success", bool(info["success"]))


class VecSuccess(sb3.hidden_wrapper(VecEnv, VecEnvWrapper)):  # type: ignore[misc]
    """Lets Stable-Baselines3 log the success of any env."""

    def reset(self) -> Any:
        return self.venv.reset()

    def step_wait(self) -> Any:
        step = self.venv.step_wait()
        for info in step[3]:
            name_success(info)
        return step


class VecReward(VecSuccess):
    """Pays a `VecEnv`'s learned rewards, with one model call for all the envs that are due."""

    def __init__(self, venv: VecEnv, engine: Engine, source: Source) -> None:
        super().__init__(venv)
        self.engine, self._source = engine, source
        self._is_checked = False

    def reset(self) -> Any:
        self.engine.prepare(self._source)
        seeds, options = sb3.pending_resets(self.unwrapped)
        observations, self._is_checked = self.venv.reset(), False
        self._begin(observations, seeds, options)
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        if not (self._is_checked or self.engine.is_relabelled) and self.engine.pays_late:
            sb3.refuse_lumped_replay()
        self.engine.prepare(self._source)
        self._actions, self._is_checked = arrays.copy(actions), not self.engine.is_relabelled
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, env_rewards, dones, infos = super().step_wait()
        step, start = self._captured(observations, env_rewards, dones, infos)
        payment = self.engine.step(step)
        if start is not None:
            self.engine.begin(start)
        infos = [payment.info(row, info) for row, info in enumerate(infos)]
        for info, done in zip(infos, dones, strict=True):
            if not done:  # As with a monitor's "episode", only an episode's last step has totals.
                del info["env_return"], info["learned_return"]
        return observations, payment.rewards.astype(np.float32), dones, infos

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        if method_name == "compute_reward" and self.engine.training:
            refuse_goals(NOT_FROM_GOALS)
        return self.venv.env_method(method_name, *args, **kwargs)

    def close(self) -> None:
        try:
            self.venv.close()
        finally:
            self.engine.close()

    def __repr__(self) -> str:
        return f"<VecReward[{self.engine}], {type(self.venv).__name__}>"

    def _begin(self, observations: Any, seeds: list[int | None], options: list[Info]) -> None:
        """Tells the engine that every env was reset."""
        raise NotImplementedError

    def _captured(self, *step: Any) -> tuple[Step, Start | None]:
        """The step that the `VecEnv` returned, and the episodes that began in it."""
        raise NotImplementedError


class GatheredVecReward(VecReward):
    """The reward wrapper for envs that each put their capture in their info."""

    def __init__(self, venv: VecEnv, engine: Engine) -> None:
        self._envs = GatheredEnvs(venv.env_method)
        super().__init__(venv, engine, self._envs)
        engine.expect_length(self._envs.run(step_limit))

    def _begin(self, observations: Any, seeds: list[int | None], options: list[Info]) -> None:
        self.engine.begin(self._started(np.ones(self.num_envs, bool)))
        self.engine.set_up(self._envs.run)

    def _captured(self, *step: Any) -> tuple[Step, Start | None]:
        _, rewards, dones, infos = step
        captures = [(row, info.pop(CAPTURE)) for row, info in enumerate(infos)]
        return gather_step(captures, rewards), self._started(dones) if dones.any() else None

    def _started(self, mask: np.ndarray) -> Start:
        infos = self.unwrapped.reset_infos
        return gather_start(
            [(row, infos[row].pop(CAPTURE)) for row in np.flatnonzero(mask).tolist()]
        )


class BatchedVecReward(VecReward):
    """The reward wrapper for workers that were started without rewardwrap's per-env wrappers."""

    _source: BatchCapture

    def _begin(self, observations: Any, seeds: list[int | None], options: list[Info]) -> None:
        self._source.reads_success = bool(self.engine.listeners)
        now = Snapshot(self.num_envs, observations, self.unwrapped.reset_infos)
        for row, seed in enumerate(seeds):
            seeded = {} if seed is None else {row: seed}
            self.engine.begin(self._source.reset(now, np.array([row]), seeded, options[row]))
        self._source.check_demos(self.engine.rewards)

    def _captured(self, *step: Any) -> tuple[Step, Start | None]:
        (observations, rewards, dones, infos), count = step, self.num_envs
        last = Snapshot(count, observations, infos, ended=dones)
        if dones.any():
            finals = whole_batch([info.get("terminal_observation") for info in infos])
            last.final = Snapshot(count, finals, infos)
        truncated = dones & [info.get("TimeLimit.truncated", False) for info in infos]
        flags = np.array([dones & ~truncated, truncated])
        taken = self._source.step(last, np.ones(count, bool), flags, rewards, self._actions)
        if not dones.any():
            return taken, None
        now = Snapshot(count, observations, self.unwrapped.reset_infos)
        return taken, self._source.reset(now, np.flatnonzero(dones), {}, None)


class VecFlowPrior(VecEnvWrapper):
    """The agent acts in the latent space of a flow, which decodes for all the envs in one call."""

    def __init__(self, venv: VecEnv, flow: Flow) -> None:
        super().__init__(venv, action_space=flow.latents.space(flow.size))
        self.prior = flow
        self._decoder = Decoder(flow, venv.action_space, self.num_envs)

    def reset(self) -> Any:
        observations = self.venv.reset()
        for row, info in enumerate(self.unwrapped.reset_infos):
            self._decoder.set_conditions(row, info[CONDITION])
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self._decoder(actions))

    def step_wait(self) -> Any:
        _, _, dones, infos = step = self.venv.step_wait()
        for row, info in enumerate(infos):
            condition = info.pop(CONDITION)
            self._decoder.set_conditions(
                row, self.unwrapped.reset_infos[row][CONDITION] if dones[row] else condition
            )
        return step


class _Workers(SubprocVecEnv):
    def __init__(self, makers: list[Callable[[], Env]], timeout: float) -> None:
        with workers.starting():
            super().__init__(makers, workers.START_METHOD)
        self._supervisor = workers.Supervisor(self.processes, self.remotes, timeout)
        self.remotes = tuple(self._supervisor.pipes)

    def close(self) -> None:
        self._supervisor.stop()
        self.closed = True


def _is_normalised(env: VecEnv) -> bool:
    return any(isinstance(layer, VecNormalize) for layer in layers(env))


def _layer(cls: type, env: VecEnv) -> Any:
    """Returns `cls`, as a real `VecEnvWrapper` if SB3 has to find a `VecNormalize` inside it."""
    return _counted(cls) if _is_normalised(env) else cls


@functools.cache
def _counted(cls: type) -> type:
    return type(cls.__name__, (cls, VecEnvWrapper), {})
