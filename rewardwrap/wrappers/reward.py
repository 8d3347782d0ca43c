"""The reward engine around one gymnasium env."""

from typing import Any

from rewardwrap.engine.engine import Engine
from rewardwrap.rewards import RewardLike, sharing
from rewardwrap.simulators.adapters import reset_needed
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper
from rewardwrap.wrappers.capture import Moment
from rewardwrap.wrappers.reporting import NOT_FROM_GOALS, observed


class LearnedReward(Wrapper):
    """Replaces the env's reward with one computed from what the env looks like.

    Frames come from the `Frames` or `Pixels` wrapper beneath it; if there is none, it adds one.
    The options are those of `rw.wrap`.

    Args:
        share: Open envs with the same name here and the same `reward` learn together.
    """

    def __init__(
        self,
        env: Env,
        reward: RewardLike,
        *,
        env_weight: float = 0.0,
        lag: int = 0,
        training: bool = True,
        share: str | None = None,
    ) -> None:
        settings: dict[str, Any] = {"env_weight": env_weight, "lag": lag, "training": training}
        self.engine = Engine(sharing.acquire(self, reward, share), **settings)
        try:
            env, self._observer = observed(env, self.engine.needs)
        except BaseException:
            sharing.release(self)
            raise
        super().__init__(env, reward=reward, share=share, **settings)
        if training:
            self.refuse_relabelling(NOT_FROM_GOALS)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self.engine.prepare(self._watch)
        observation, info = self.env.reset(seed=seed, options=options)
        self.engine.begin(0, self._observer.reset(info, seed, options))
        return observation, info

    def step(self, action: Any) -> Step:
        if not self._observer.running:
            raise reset_needed()
        self.engine.prepare(self._watch)
        observation, env_reward, terminated, truncated, info = self.env.step(action)
        moment = self._observer.step(action, terminated, truncated, info)
        reward, paid = self.engine.step({0: moment}, {0: float(env_reward)})[0]
        return observation, reward, moment.terminated, moment.truncated, {**info, **paid}

    def close(self) -> None:
        self.engine.close()
        sharing.release(self)
        self.env.close()

    def _watch(self, names: list[str]) -> list[Moment]:
        return [self._observer.watch(names)]
