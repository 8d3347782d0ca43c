"""The user's settings for when a reward is paid, and how its scores become payments."""

import concurrent.futures
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rewardwrap.media.files import PathLike
from rewardwrap.media.statistics import Statistics

StatisticsLike = PathLike | Mapping[str, Any] | Statistics
Pay = Literal["score", "change", "end"]


@dataclass(eq=False)
class Schedule:
    """The settings and switches of a term. Envs that share a reward share these too.

    Attributes:
        pay: "score" pays each score. "change" pays gamma * score - the previous score, starting
            from the reset frame's. "end" pays one score when the episode ends.
        steps: Agent steps taken so far by the training envs that pay this reward.
        loaded_steps: The part of `steps` that was loaded from a saved state.
        mode: "scheduled" follows `start_step`; "on" and "off" override it.
        frozen: A frozen reward pays but does not learn.
        job: The latest model call that was sent to a background thread.
    """

    name: str
    weight: float = 1.0
    start_step: int = 0
    statistics: Statistics | None = None
    pay: Pay = "score"
    gamma: float = 1.0
    steps: int = 0
    loaded_steps: int = 0
    mode: Literal["scheduled", "on", "off"] = "scheduled"
    frozen: bool = False
    job: concurrent.futures.Future[Any] | None = None

    @property
    def has_trained(self) -> bool:
        return self.steps > self.loaded_steps

    def wait(self) -> None:
        """Returns once no background thread is using the reward."""
        if self.job is not None:
            concurrent.futures.wait([self.job])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "job": None}


def read_statistics(given: StatisticsLike) -> Statistics:
    if isinstance(given, str | os.PathLike):
        return Statistics.load(given)
    if isinstance(given, Mapping) and set(given) == {"mean", "std"}:
        return Statistics(**given)
    if isinstance(given, Statistics):
        return given
    raise ValueError(
        'standardise must be a file from rw.fit_statistics or {"mean": m, "std": s}, '
        f"got {given!r}."
    )
