"""Joins the captures of a vector env's sub-envs, local or in workers, into arrays."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from rewardwrap import arrays
from rewardwrap.engine.needs import Needs
from rewardwrap.engine.sources import Fields, Samples, Start, Step, summarised
from rewardwrap.wrappers.capture import StepCapture

Captures = Sequence[tuple[int, StepCapture]]


class GatheredEnvs:
    """The engine's `Source` for envs that are each wrapped in `CaptureToInfo`.

    Args:
        call_each: Calls a method of every env by its name, and returns the results.
    """

    def __init__(self, call_each: Callable[..., Sequence[Any]]) -> None:
        self._call_each = call_each

    def configure(self, needs: dict[str, Needs], joining: Collection[str]) -> Start:
        captures = self._call_each("configure_capture", CloudpickleWrapper(needs), joining)  # type: ignore[arg-type]
        return gather_start(list(enumerate(captures)))

    def request_frames(self, masks: dict[str, np.ndarray]) -> None:
        self._call_each("request_frames", masks)

    def run(self, function: Callable[[Any], Any]) -> Any:
        result, error = self._call_each("run_on_first_env", CloudpickleWrapper(function))[0]  # type: ignore[arg-type]
        if error is not None:
            raise error
        return result


def gather_start(captures: Captures) -> Start:
    """Joins the captures that are resets."""
    resets = [(row, capture) for row, capture in captures if capture.is_reset]
    found = defaultdict(list)
    for row, capture in resets:
        for key, value in (capture.reset_info or {}).items():
            found[key].append((row, value))
    return Start(
        _rows(resets),
        _samples(resets),
        {
            key: (_rows(pairs), arrays.objects([v for _, v in pairs]))
            for key, pairs in found.items()
        },
        {row: capture.seed for row, capture in resets if capture.seed is not None},
    )


def gather_step(captures: Captures, env_rewards: Any) -> Step:
    """Joins the captures that are steps. They show which rows stepped, in any autoreset mode."""
    steps = sorted((pair for pair in captures if not pair[1].is_reset), key=lambda pair: pair[0])
    stepped, terminated, truncated, success = np.zeros((4, len(env_rewards)), bool)
    has_success = False
    for row, capture in steps:
        stepped[row], terminated[row], truncated[row] = True, capture.terminated, capture.truncated
        if capture.success is not None:
            success[row], has_success = np.all(capture.success), True
    rewards, samples = np.array(env_rewards, float), _samples(steps)
    flags = summarised(stepped, terminated, truncated)
    return Step(*flags, rewards, samples, success if has_success else None)


def _rows(pairs: Sequence[tuple[int, Any]]) -> np.ndarray:
    return np.array([row for row, _ in pairs], int)


def _samples(captures: Captures) -> dict[str, Samples]:
    by_name = defaultdict(list)
    for row, capture in captures:
        for name, (_, fields) in capture.samples.items():
            by_name[name].append((row, fields))
    return {name: (_rows(pairs), _joined([f for _, f in pairs])) for name, pairs in by_name.items()}


def _joined(parts: list[Fields]) -> Fields:
    """Some parts have no frame, if frames are drawn on request."""
    names = {name for fields in parts for name in fields}
    return {name: arrays.concatenate([f[name] for f in parts if name in f]) for name in names}
