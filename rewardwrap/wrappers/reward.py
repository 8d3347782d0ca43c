"""The reward engine around one gymnasium env."""

import itertools
import os
from collections.abc import Collection
from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.compat import minari
from rewardwrap.compat.gymnasium import OuterLimit, calling_wrappers
from rewardwrap.compat.sb3 import refuse_lumped_replay
from rewardwrap.engine import sources
from rewardwrap.engine.engine import Engine
from rewardwrap.engine.needs import Needs
from rewardwrap.media.files import PathLike
from rewardwrap.rewards import RewardLike
from rewardwrap.rewards.sharing import open_engine
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper, step_limit
from rewardwrap.wrappers.capture import NOT_FROM_GOALS, ROW, StepCapture, StepRecorder

_FLAGS = {
    ends: sources.summarised(*np.array([True, *ends])[:, None])
    for ends in itertools.product([False, True], repeat=2)
}


class SingleEnv:
    """Steps one env through an engine as a batch of one, and is that engine's `Source`."""

    def __init__(self, env: Env, engine: Engine, frames: Any = None) -> None:
        self.engine, self.recorder = engine, StepRecorder(env, engine.needs, frames=frames)
        self._reward = np.zeros(1)
        self.request_frames = self.recorder.request_frames

    def configure(self, needs: dict[str, Needs], joining: Collection[str]) -> sources.Start:
        return _start(self.recorder.configure(needs, joining))

    def reset(self, seed: int | None, options: Info | None) -> tuple[Any, Info]:
        self.engine.prepare(self)
        observation, info, capture = self.recorder.reset(seed, options)
        self.engine.begin(_start(capture))
        return observation, self.engine.nothing_paid().info(0, info)

    def step(self, action: Any, is_cut: bool = False) -> Step:
        engine = self.engine
        engine.prepare(self)
        observation, self._reward[0], info, capture = self.recorder.step(action, is_cut)
        terminated, truncated = capture.terminated, capture.truncated
        step = sources.Step(
            *_FLAGS[terminated, truncated],
            self._reward,
            capture.samples,
            np.array([capture.success])
            if capture.success is not None and engine.listeners
            else None,
        )
        payment = engine.step(step)
        return observation, payment.rewards.item(), terminated, truncated, payment.info(0, info)


class LearnedReward(Wrapper):
    """Replaces the env's reward with one that is computed from its frames.

    Frames come from the `Frames` or `Pixels` wrapper inside this one. If there is none, it is
    added. The env's own reward stays in `info["env_reward"]`.

    Args:
        env: The env to wrap.
        reward: A demo's path, a spec, a reward object or a list of them.
        env_weight: The weight of the env's own reward, which is added to the learned reward.
        lag: If above 0, rewards are scored on a background thread, and are paid this many model
            calls late.
        training: False for evaluation: the env's own reward is returned, scores are only reported
            in `info`, and the reward does not learn.
        watch: A folder in which to log each episode, for `rewardwrap report`.
        share: A name. Open envs with the same name and the same `reward` share one reward model.

    Example:
        >>> import gymnasium as gym
        >>> import rewardwrap as rw
        >>> one = rw.rewards.PerFrame(lambda frames: [1.0] * len(frames))
        >>> env = gym.make("CartPole-v1", render_mode="rgb_array")
        >>> env = rw.LearnedReward(env, one, env_weight=2)
        >>> _ = env.reset(seed=0)
        >>> env.step(0)[1]  # 1 from the learned reward, and 2 * 1 from the env.
        3.0
    """

    def __init__(
        self,
        env: Env,
        reward: RewardLike,
        *,
        env_weight: float = 0.0,
        lag: int = 0,
        training: bool = True,
        watch: PathLike | None = None,
        share: str | None = None,
    ) -> None:
        payment: dict[str, Any] = {"env_weight": env_weight, "lag": lag, "training": training}
        self.engine = open_engine(reward, 1, share, watch, **payment)
        payment |= {} if watch is None else {"watch": os.fspath(watch)}
        try:
            self._single = SingleEnv(env, self.engine)
        except BaseException:
            self.engine.close()
            raise
        super().__init__(self._single.recorder.env, reward=reward, share=share, **payment)
        self.engine.expect_length(step_limit(self.env))
        self._outer_limit: OuterLimit | None = None
        self._is_in_minari = False
        if training:
            self.refuse_relabelling(NOT_FROM_GOALS)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        callers = list(calling_wrappers())
        self._outer_limit = OuterLimit.among(callers)
        self._is_in_minari = minari.is_recording_infos(callers)
        observation, info = self._single.reset(seed, options)
        self.engine.set_up(lambda function: function(self.env))
        return observation, minari.as_paths(info) if self._is_in_minari else info

    def step(self, action: Any) -> Step:
        steps, limit = self._single.recorder.steps, self._outer_limit
        if not steps and self.engine.pays_late and not self.engine.is_relabelled:
            refuse_lumped_replay()
        step = self._single.step(action, limit is not None and limit.cuts_after(steps))
        return (*step[:4], minari.as_paths(step[4])) if self._is_in_minari else step

    def close(self) -> None:
        self.engine.close()
        self.env.close()

    def __str__(self) -> str:
        return f"<LearnedReward[{self.engine}]{self.env}>"


def _start(capture: StepCapture) -> sources.Start:
    return sources.Start(
        ROW,
        capture.samples,
        {key: (ROW, arrays.objects([value])) for key, value in (capture.reset_info or {}).items()},
        {} if capture.seed is None else {0: capture.seed},
    )
