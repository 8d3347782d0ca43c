"""Calls rewards, now or on a background thread, and checks what they return."""

import concurrent.futures
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rewardwrap.engine.reward import Reward, Window
from rewardwrap.engine.track import Scores


class Caller:
    """Runs each reward's calls in the order they were made, so timing never changes a result."""

    def __init__(self) -> None:
        self._thread: concurrent.futures.ThreadPoolExecutor | None = None

    def call(
        self, reward: Reward, windows: list[Window], learn: bool, background: bool
    ) -> list[Callable[[], Scores]]:
        """Makes one call for all `windows`. Returns, for each, a function that gives its scores."""
        if background:
            self._thread = self._thread or concurrent.futures.ThreadPoolExecutor(1, "rewardwrap")
            job = self._thread.submit(_score_after, reward.last_job, reward, windows, learn)
            reward.last_job = job
            return [functools.partial(_from_job, reward, job, i) for i in range(len(windows))]
        scored = _score_after(reward.last_job, reward, windows, learn)
        return [functools.partial(_credit, reward, window) for window in scored]

    def close(self) -> None:
        if self._thread is not None:
            self._thread.shutdown()
            self._thread = None


def _from_job(reward: Reward, job: concurrent.futures.Future[list[Window]], index: int) -> Scores:
    return _credit(reward, job.result()[index])


def _credit(reward: Reward, window: Window) -> Scores:
    if window in window.episode.deferred:  # The last window may be settling it in the background.
        reward.wait()
    window.credited = True
    if reward.statistics is None:
        return Scores(window.values, window.extras)
    window.extras.setdefault("raw", sum(window.values))
    return Scores(reward.statistics.apply(window.values, window.covers), window.extras)


def _score_after(
    earlier: concurrent.futures.Future[Any] | None,
    reward: Reward,
    windows: list[Window],
    learn: bool,
) -> list[Window]:
    """Returns the windows with their values, and without their frames."""
    if earlier is not None:  # It may be on the thread of another env that shares the reward.
        concurrent.futures.wait([earlier])
    is_clip = reward.needs.frames is not None
    counts = [1 if is_clip else len(window.samples) for window in windows]
    try:
        returned = reward.score(windows, learn)
        values = as_scores(returned)
    except Exception as error:
        error.add_note(f"This came from the reward {reward.name!r}.")
        raise
    if values.shape != (sum(counts),):
        raise ValueError(
            f"Reward {reward.name!r} must return one value for each {'clip' if is_clip else 'step'}"
            f", shape ({sum(counts)},), but returned shape {values.shape}."
        )
    if not np.isfinite(values).all():
        raise ValueError(f"Reward {reward.name!r} returned NaN or infinity: {returned!r}.")
    flat = iter(values.tolist())
    for count, window in zip(counts, windows, strict=True):
        window.values = [next(flat) for _ in range(count)]
    return [replace(window, samples=[]) if window.samples else window for window in windows]


def as_scores(values: Any) -> np.ndarray:
    """Turns a list, an array or a torch tensor on any device into float64."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double()
    return np.asarray(values, np.float64)
