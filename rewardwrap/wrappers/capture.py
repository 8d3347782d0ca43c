"""Collects, beside one env, exactly what its rewards asked for. Nothing else is rendered."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from rewardwrap.media.images import View
from rewardwrap.wrappers.base import Info

Draw = Callable[[View], np.ndarray]


@dataclass(frozen=True)
class Needs:
    """What a reward has to be given. It is plain data, so it can cross to a worker.

    Attributes:
        view: The picture it looks at, or None if it needs no frames.
        every: Steps between model calls.
        frames: For a clip reward, the frames in a clip. None means a value for every step.
        window: For a clip reward, the steps that a clip looks back over, or "episode".
            None means since the last call.
        first_frame: Whether it needs the frame before its first step.
        actions: Whether it needs the executed actions.
        info: Keys of each step's info.
        reset_info: Keys of the reset's options or, failing that, its info.
        probe: A test of (the reset's info and options, the step's info) that runs beside the env,
            so that whole infos need not travel. Its answer is `Sample.passed`. It must pickle.
        probe_ends: Whether passing the probe terminates the episode.
    """

    view: View | None = None
    every: int = 1
    frames: int | None = None
    window: int | str | None = None
    first_frame: bool = False
    actions: bool = False
    info: tuple[str, ...] = ()
    reset_info: tuple[str, ...] = ()
    probe: Callable[[Info, Info], bool] | None = None
    probe_ends: bool = False

    def samples(self, step: int) -> bool:
        """Whether `step` is one of ceil(k * every / frames), for k = 1, 2, ..."""
        if self.frames is None:
            return True
        return step * self.frames // self.every > (step - 1) * self.frames // self.every


@dataclass(slots=True)
class Sample:
    """One step as one reward sees it. Whatever the reward did not ask for is None or empty."""

    step: int
    frame: np.ndarray | None = None
    action: Any = None
    info: Info = field(default_factory=dict)
    passed: bool = False


@dataclass(slots=True)
class Moment:
    """All that was captured at one reset or step, by reward name.

    A probe can end an episode, so the step's end flags are these, not the env's.
    """

    step: int
    samples: dict[str, Sample]
    terminated: bool = False
    truncated: bool = False
    seed: int | None = None

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # SB3 deep-copies infos on every step.


class Observer:
    """Follows one env's episodes, and turns each reset and step into a `Moment`."""

    def __init__(self, needs: dict[str, Needs], draw: Draw) -> None:
        self._needs, self._draw = needs, draw
        self._watched: dict[str, Needs] = {}
        self._reset_info: dict[str, Info] = {}
        self._start_info: Info = {}
        self._step = 0
        self.running = False

    def watch(self, names: Iterable[str]) -> Moment:
        """Sets the rewards to capture for. Those that join mid-episode start from this moment."""
        before, self._watched = self._watched, {name: self._needs[name] for name in names}
        joining = [name for name in self._watched if name not in before and self.running]
        return Moment(self._step, {name: self._first(name) for name in joining})

    def reset(self, info: Info, seed: int | None, options: Info | None) -> Moment:
        self._step, self.running = 0, True
        given = {**info, **(options or {})}
        if any(needs.probe for needs in self._needs.values()):
            self._start_info = copy.deepcopy(given)
        self._reset_info = {
            name: _select(name, needs.reset_info, given, "the reset's options or info")
            for name, needs in self._needs.items()
        }
        return Moment(0, {name: self._first(name) for name in self._watched}, seed=seed)

    def step(self, action: Any, terminated: bool, truncated: bool, info: Info) -> Moment:
        self._step += 1
        passed = {
            name
            for name, needs in self._watched.items()
            if needs.probe and needs.probe(self._start_info, info)
        }
        terminated = terminated or any(self._needs[name].probe_ends for name in passed)
        self.running = not (terminated or truncated)
        samples = {}
        for name, needs in self._watched.items():
            if needs.samples(self._step) or not self.running:
                samples[name] = Sample(
                    self._step,
                    None if needs.view is None else self._draw(needs.view),
                    copy.deepcopy(info.get("executed_action", action)) if needs.actions else None,
                    _select(name, needs.info, info, "the step's info"),
                    name in passed,
                )
        return Moment(self._step, samples, bool(terminated), bool(truncated))

    def _first(self, name: str) -> Sample:
        needs = self._needs[name]
        wanted = needs.first_frame or needs.window == "episode"
        frame = self._draw(needs.view) if wanted and needs.view is not None else None
        return Sample(self._step, frame, info=self._reset_info[name])


def _select(name: str, keys: tuple[str, ...], info: Info, where: str) -> Info:
    for key in keys:
        if key not in info:
            raise KeyError(f"Reward {name!r} needs {key!r} in {where}, which has {list(info)}.")
    return {key: copy.deepcopy(info[key]) for key in keys}
