"""The reward engine around a Stable-Baselines3 `VecEnv`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecCheckNan,
    VecEnv,
    VecEnvWrapper,
    VecMonitor,
    VecNormalize,
)

from rewardwrap.checks import choice, positive
from rewardwrap.priors import Flow
from rewardwrap.priors.conditions import CONDITION
from rewardwrap.priors.wrappers import Decoder
from rewardwrap.simulators.adapters import layers
from rewardwrap.vector import workers
from rewardwrap.vector.batch import Batch, Moments, refuse_changed_space
from rewardwrap.vector.stand_ins import StandIns, row_of
from rewardwrap.wrappers.base import Env, Info, refuse_goals
from rewardwrap.wrappers.capture import Moment
from rewardwrap.wrappers.episodes import EpisodeLength
from rewardwrap.wrappers.reporting import MOMENT, NOT_FROM_GOALS, Report

REMEDY = (
    "This works: rewardwrap.integrations.sb3.make_vec_env(id_or_function, n_envs, "
    'mode="async", **options).'
)
FOLLOWS = ()


def start(makers: list[Callable[[], Env]], mode: str, timeout: float) -> VecEnv:
    """A `VecEnv` of new envs."""
    if choice("mode", mode, workers.MODES) == "sync":
        return DummyVecEnv(makers)
    makers[0]().close()  # Mistakes raise here, and the workers inherit the choice of MUJOCO_GL.
    return _Workers(makers, positive("timeout", timeout))


def admit(env: VecEnv, batch: Batch | None, flow: Flow | None) -> None:
    """Refuses, before anything is changed, a `VecEnv` that cannot have this reward or flow."""
    if flow and env.action_space != env.unwrapped.action_space:
        refuse_changed_space("action", env)
    if batch and batch.engine.training and any(isinstance(e, VecNormalize) for e in layers(env)):
        raise ValueError(
            "Off-policy algorithms store the rewards that VecNormalize saw, so they would train "
            "on the env's own. Put it outside: VecNormalize(rw.wrap(venv, reward=...))."
        )


def holds_envs(env: VecEnv) -> bool:
    return isinstance(env.unwrapped, DummyVecEnv)


def rewrap(env: VecEnv, wrap_row: Callable[[Env], Env]) -> None:
    """Wraps each env of a `DummyVecEnv`, in place."""
    base: Any = env.unwrapped
    # A Monitor stays outermost, or it would miss the episodes that `episode_length` ends.
    rows = [wrap_row(row.env if isinstance(row, Monitor) else row) for row in base.envs]
    wrappers = [layer for layer in layers(env) if isinstance(layer, VecEnvWrapper)]
    for kind in ("observation", "action"):
        if (space := getattr(rows[0], f"{kind}_space")) != getattr(base, f"{kind}_space"):
            for wrapper in wrappers:
                if not isinstance(wrapper, VecMonitor | VecCheckNan | VecSuccess):
                    refuse_changed_space(kind, wrapper)
            for wrapper in wrappers:
                setattr(wrapper, f"{kind}_space", space)
    for index, old in enumerate(base.envs):
        if isinstance(old, Monitor):
            old.env, rows[index] = rows[index], old
        elif _cuts_outside_monitor(rows[index]):
            rows[index] = Monitor(rows[index])
    pending = base._seeds, base._options
    DummyVecEnv.__init__(base, [iter(rows).__next__] * len(rows))
    base._seeds, base._options = pending


def _cuts_outside_monitor(env: Env) -> bool:
    cuts = False
    for layer in layers(env):
        if isinstance(layer, Monitor):
            return cuts
        cuts |= isinstance(layer, EpisodeLength) or (isinstance(layer, Report) and layer.can_end)
    return False


def follow(env: VecEnv, wrap_row: Callable[[Env], Env], batch: Batch) -> VecEnv:
    """Wraps stand-ins for envs that are out of reach."""
    spaces = env.observation_space, env.action_space
    batch.stand_ins = StandIns(env, spaces, wrap_row, batch.engine.needs, None, REMEDY)
    return env


def around(env: VecEnv, batch: Batch | None, flow: Flow | None, seed: int | None) -> VecEnv:
    """The batched half. A reward does not make it deeper, as syncing `VecNormalize` needs."""
    if seed is not None:
        env.seed(int(seed))
    env = VecSuccess(env) if batch is None else VecReward(env, batch)
    return env if flow is None else VecFlowPrior(env, flow)


def name_success(info: Info) -> None:
    """Meta-World and others say "success" where Stable-Baselines3 reads "is_success"."""
    if "success" in info:
        info.setdefault("is_success", bool(info["success"]))


class VecSuccess(VecEnvWrapper):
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

    def __init__(self, venv: VecEnv, batch: Batch) -> None:
        super().__init__(venv)
        self.engine, self._batch = batch.engine, batch
        self._actions: Any = None

    def reset(self) -> Any:
        self._batch.prepare(self.venv.env_method)
        base = self.unwrapped
        seeds, options = base._seeds, base._options
        observations = self.venv.reset()
        rows = range(self.num_envs)
        self._batch.settle([self._begun(i, observations, seeds[i], options[i]) for i in rows])
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._batch.prepare(self.venv.env_method)
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, own, dones, infos = super().step_wait()
        moments: Moments = []
        for row, (done, info) in enumerate(zip(dones, infos, strict=True)):
            moments.append(self._stepped(row, observations, done, info))
            if done:
                moments.append(self._begun(row, observations))
        paid = self._batch.settle(moments, own)
        rewards = np.array([paid[row][0] for row in range(self.num_envs)], np.float32)
        return observations, rewards, dones, [info | paid[row][1] for row, info in enumerate(infos)]

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        if method_name == "compute_reward" and self.engine.training:
            refuse_goals(NOT_FROM_GOALS)
        return self.venv.env_method(method_name, *args, **kwargs)

    def close(self) -> None:
        try:
            self.venv.close()
        finally:
            self._batch.close()

    def _begun(self, row: int, observations: Any, *seed_and_options: Any) -> tuple[int, Moment]:
        info = self.unwrapped.reset_infos[row]
        if stand_ins := self._batch.stand_ins:
            _, info = stand_ins.reset(row, row_of(observations, row), info, *seed_and_options)
        return row, info.pop(MOMENT)

    def _stepped(self, row: int, observations: Any, done: bool, info: Info) -> tuple[int, Moment]:
        if stand_ins := self._batch.stand_ins:
            was_reset = done and stand_ins.reads_frames
            last = info["terminal_observation"] if was_reset else row_of(observations, row)
            truncated = done and info.get("TimeLimit.truncated", False)
            ending = done and not truncated, truncated
            _, info = stand_ins.step(row, self._actions[row], last, info, *ending)
        return row, info.pop(MOMENT)


class VecFlowPrior(VecEnvWrapper):
    """The agent acts in the latent space of a flow, which decodes for all the envs in one call."""

    def __init__(self, venv: VecEnv, flow: Flow) -> None:
        super().__init__(venv, action_space=flow.latents.space(flow.size))
        self.prior = flow
        self._decoder = Decoder(flow, venv.action_space, self.num_envs)

    def reset(self) -> Any:
        observations = self.venv.reset()
        for row, info in enumerate(self.unwrapped.reset_infos):
            self._decoder.tell(row, info[CONDITION])
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self._decoder(actions))

    def step_wait(self) -> Any:
        _, _, dones, infos = step = self.venv.step_wait()
        for row, info in enumerate(infos):
            own = info.pop(CONDITION)
            self._decoder.tell(
                row, self.unwrapped.reset_infos[row][CONDITION] if dones[row] else own
            )
        return step


class _Workers(SubprocVecEnv):
    def __init__(self, makers: list[Callable[[], Env]], timeout: float) -> None:
        with workers.starting():
            super().__init__(makers, workers.START_METHOD)
        self._crew = workers.Crew(self.processes, self.remotes, timeout)
        self.remotes = tuple(self._crew.pipes)

    def close(self) -> None:
        self._crew.stop()
        self.closed = True
