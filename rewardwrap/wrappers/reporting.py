"""Puts an `Observer` beside an env, for an engine that is here or in another process."""

from typing import Any

from rewardwrap.simulators.adapters import reset_needed
from rewardwrap.wrappers.base import Env, Info, Step, Wrapper
from rewardwrap.wrappers.capture import Moment, Needs, Observer
from rewardwrap.wrappers.frames import Frames, frames_of

MOMENT = "rewardwrap/moment"
"""The info key under which a `Moment` travels. The shell takes it out again."""

NOT_FROM_GOALS = "it comes from frames, not from two goals"


def observed(env: Env, needs: dict[str, Needs]) -> tuple[Env, Observer]:
    """Returns `env`, with `Frames` added if they are needed and missing, and an observer of it."""
    views = [each.view for each in needs.values() if each.view is not None]
    if views and frames_of(env) is None:
        env = Frames(env)
    frames: Any = frames_of(env)
    for view in views:
        frames.reserve(view)
    return env, Observer(needs, frames and frames.frame)


class Report(Wrapper):
    """Adds each reset's and step's `Moment` to its info, before any autoreset can hide it."""

    def __init__(self, env: Env, needs: dict[str, Needs]) -> None:
        env, self._observer = observed(env, needs)
        super().__init__(env, needs=needs)
        self.can_end = any(each.probe_ends for each in needs.values())
        self._reset_info: Info = {}

    def watch_rewards(self, names: list[str]) -> Moment:
        return self._observer.watch(names)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._reset_info = {**info, MOMENT: self._observer.reset(info, seed, options)}
        return observation, self._reset_info

    def step(self, action: Any) -> Step:
        if not self._observer.running:
            raise reset_needed()
        self._reset_info.pop(MOMENT, None)  # SB3's workers send it again with every step.
        observation, reward, terminated, truncated, info = self.env.step(action)
        moment = self._observer.step(action, terminated, truncated, info)
        info = {**info, MOMENT: moment}
        return observation, float(reward), moment.terminated, moment.truncated, info
