"""Scores that wait to be paid, and the payment of one step."""

import concurrent.futures
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rewardwrap import arrays
from rewardwrap.arrays import Array

TOTALS = ("env_reward", "learned_reward", "env_return", "learned_return")
"""The first rows of a payment's table."""


@dataclass(slots=True)
class Scores:
    """The unweighted values of one model call, with the row and the step that each belongs to.

    Attributes:
        counts: How many values each of the call's envs has.
        raw: The model's own scores, before `pay` and standardising.
        extras: For each extra info key, a value for each of the call's envs.
    """

    counts: np.ndarray
    rows: np.ndarray
    steps: np.ndarray
    values: Array
    raw: Array
    extras: dict[str, Array]

    def of(self, envs: np.ndarray) -> "Scores":
        """Returns the scores of some of the call's envs, which are given as a mask."""
        items = np.flatnonzero(envs.repeat(self.counts))
        extras = arrays.take(self.extras, np.flatnonzero(envs))
        rows, steps, values, raw = arrays.take(
            (self.rows, self.steps, self.values, self.raw), items
        )
        return Scores(self.counts[envs], rows, steps, values, raw, extras)


@dataclass(slots=True)
class PendingScores:
    """A model call that has not been paid in full. It may still be running.

    Attributes:
        rows, steps: The call's envs, and the last step of each that it scores.
        unpaid: Which of those envs are still to be paid.
        is_credited: Whether a trainer has been told which steps earned these scores.
    """

    rows: np.ndarray
    steps: np.ndarray
    unpaid: np.ndarray
    result: Scores | concurrent.futures.Future[Scores]
    is_credited: bool = False

    def scores(self) -> Scores:
        return self.result if isinstance(self.result, Scores) else self.result.result()

    def __reduce__(self) -> tuple[Any, ...]:
        return PendingScores, (self.rows, self.steps, self.unpaid, self.scores(), self.is_credited)


class Credit(NamedTuple):
    """Weighted values, each with its env's row and the age in steps of the step that earned it."""

    rows: np.ndarray
    ages: np.ndarray
    values: Array


@dataclass(slots=True)
class Payment:
    """What one step pays to N envs, in the library and on the device of their own rewards.

    Attributes:
        rewards: The rewards for the agent, (N,).
        keys, table: The entries for `info`, with a row (N,) for each key.
        step_rewards: (N, K). It splits the learned reward over each env's latest K steps.
        ended: Which envs ended an episode, (N,), in NumPy.
    """

    rewards: Array
    keys: list[str]
    table: Array
    step_rewards: Array
    ended: np.ndarray

    def columns(self) -> dict[str, Array]:
        """The entries for `info`, each with a value for every env."""
        return dict(zip(self.keys, self.table, strict=True), step_rewards=self.step_rewards)

    def info(self, row: int, env_info: dict[str, Any]) -> dict[str, Any]:
        """Returns one env's info with the payment's entries for that env added."""
        info = {**env_info, "step_rewards": self.step_rewards[row]}
        info.update(zip(self.keys, self.table[:, row].flat))  # noqa: B905
        return info
