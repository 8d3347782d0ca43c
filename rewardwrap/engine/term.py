"""One reward's schedule and unpaid scores, for a batch of envs."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rewardwrap import arrays
from rewardwrap.arrays import Array
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.calls import Background, checked_scores
from rewardwrap.engine.episodes import Episodes
from rewardwrap.engine.inputs import Inputs, owned
from rewardwrap.engine.needs import ALWAYS, IF_TERMINATED, NEVER, Needs
from rewardwrap.engine.payment import Credit, PendingScores, Scores
from rewardwrap.engine.reward import Reward
from rewardwrap.engine.schedule import Schedule
from rewardwrap.engine.sources import Fields, Step

_ALL = slice(None)


class Term:
    """Calls one reward's model when its envs are due, and pays the scores.

    An env is due every `every` steps, and when its episode ends. To pay a score is to add it to the
    reward that `step` returns. To credit it is to report in `step_rewards` which step earned it.

    Args:
        schedule: A schedule to use in place of the reward's own.
        min_every: A lower bound on a per-step reward's `every`, to get larger batches.

    Attributes:
        keys: The term's keys in `info`.
        declared: The reward's needs when the term last started, or None if the term is off.
        needs: The inputs that are captured for the term.
        reach: The most steps, counted back from the latest, that one payment can cover.
        gives_credit: Whether the term reports which steps earned each payment.
        on_scored: A callback that is given each batch and its scores.
    """

    def __init__(self, reward: Reward, schedule: Schedule | None = None, min_every: int = 1):
        self.reward, self.schedule, self._min_every = reward, schedule or reward.schedule, min_every
        self.name, self.needs = self.schedule.name, reward.needs
        is_standardised = self.schedule.statistics is not None
        self._extras = list(dict.fromkeys([*reward.extras, *["raw"] * is_standardised]))
        parts = ("", "/score", "/scored", *(f"/{extra}" for extra in self._extras))
        self.keys = [f"reward/{self.name}{part}" for part in parts]
        self.declared: Needs | None = None
        self.gives_credit = False
        self.on_scored: Callable[[Batch, Scores], None] | None = None

    def attach(self, episodes: Episodes, background: Background, lag: int, training: bool) -> None:
        self._episodes, self._background = episodes, background
        self._given_lag, self._training = lag, training
        self.restart(None)

    def restart(self, declared: Needs | None) -> None:
        """Drops all unpaid scores, and from now on captures the `declared` inputs."""
        self.declared, needs, num_envs = declared, self.reward.needs, len(self._episodes.steps)
        is_per_step, self._lag = needs.frames is None, 0 if needs.on_request else self._given_lag
        self.needs = replace(needs, every=max(needs.every, self._min_every * is_per_step))
        self.reach = self.needs.every * (self._lag + is_per_step) + (not is_per_step)
        self._inputs = Inputs(self.reward, self.needs, self._episodes)
        self._pending: list[PendingScores] = []
        self._credited = np.zeros(num_envs, int)  # Each env's last step that has been credited.
        self._passes, self._ones = np.zeros(num_envs, int), np.ones(num_envs, int)
        self._windows = np.empty(num_envs, object) if self.reward.scores_windows else None
        self._previous: Array = None  # Each row's latest score, for pay="change".
        self._borrows = needs.tensors and not self._lag and self._windows is None
        first = NEVER if self.schedule.pay == "end" else self.needs.every
        self._requests, self._draws_until = np.full(num_envs, first), np.zeros(num_envs, int)

    @property
    def requested(self) -> np.ndarray:
        """With `on_request`, whether to render each row after its next step. See `ALWAYS`."""
        otherwise = IF_TERMINATED * self.needs.draws_terminations
        levels = np.where(self._episodes.steps < self._draws_until, ALWAYS, otherwise)
        return levels * (self._learns and self.declared is not None)

    def begin(self, rows: np.ndarray, first: Fields) -> None:
        """Starts an episode in `rows`, or joins the one that is under way there."""
        steps = self._credited[rows] = self._episodes.steps[rows]
        self._passes[rows] = 0
        if self._pending:
            self._forget(rows)
        if self._inputs.is_needed:
            self._inputs.begin(rows, first)
        if self._windows is not None:
            self._windows[rows] = self._episodes.describe(
                rows, owned(first, self.needs), self.needs
            )
        if self.needs.on_request:
            self._draws_until[rows] = steps + self._requests[rows]

    def advance(self, step: Step, table: Array, first_row: int, credits: list[Credit]) -> Array:
        """Takes one step's samples. Returns the payment to each env, or None if no env is due.

        Args:
            table: The values for `info`. The rows for `keys` begin at `first_row`.
            credits: A list to which the steps that earned the payment are appended.
        """
        (rows, fields), needs, clock = step.samples[self.name], self.needs, self._episodes.clock
        at: Any = _ALL if len(rows) == len(self._ones) else rows  # A slice is faster, for few envs.
        if needs.probe is not None:
            self._passes[at] = passes = self._passes[at] + fields["passed"]
            fields = {**fields, "passed": passes * fields["passed"]}
        if not self._inputs.is_needed:
            now = clock - self._episodes.began[at]
            fields = fields if self._borrows else owned(fields, needs)
            flags = step.terminated[at], step.truncated[at]
            batch = Batch(rows, self._ones[: len(rows)], flags[0], flags[1], now, **fields)
        else:
            self._inputs.append(rows, at, fields)
            if clock < self._inputs.next_check and not step.num_ended:
                return None
            rows, early = self._inputs.due(rows, step.ended, self.schedule.pay == "end")
            if len(early):
                self._score_early(early, table)
            if not len(rows):
                return None
            now = clock - self._episodes.began[rows]
            batch = self._inputs.take(rows, step.terminated[rows], step.truncated[rows])
        if self._lag or self._pending:
            self._submit(batch, now, table, in_background=self._lag > 0)
            self._pay_pending(rows, step.ended, table[first_row:], credits)
        else:
            self.schedule.wait()
            scores = self._score(self._with_episodes(batch), now, self._learns, table)
            self._write(rows, scores, table[first_row:], credits)
            if self.reach > 1:
                self._credited[rows] = now
        scored, weight = table[first_row + 1], self.schedule.weight
        table[first_row] = paid = scored if weight == 1 else weight * scored
        return paid

    def flush(self, reference: Array) -> list[Credit]:
        """Scores all steps that can be scored now, and returns their credit without paying it."""
        if len(rows := self._inputs.waiting(np.flatnonzero(self._episodes.running))):
            self._score_early(rows, reference)
        calls = [call for call in self._pending if not call.is_credited]
        credits = [self._credit(call.scores().of(call.unpaid)) for call in calls]
        for call in calls:
            call.is_credited = True
        self._credited[:] = self._episodes.steps
        return credits

    def uncredited(self) -> np.ndarray:
        """Counts each env's latest steps whose reward may still change."""
        if self.reach == 1:
            return np.zeros_like(self._credited)
        oldest, every = self._credited + 1, self.needs.every
        if self.needs.frames is not None:  # A clip's value belongs to the step on which it is due.
            oldest += NEVER if self.schedule.pay == "end" else -oldest % every
        return np.maximum(self._episodes.steps + 1 - oldest, 0)

    @property
    def _learns(self) -> bool:
        return self._training and not self.schedule.frozen

    def _requesting(self, batch: Batch, now: np.ndarray, learn: bool, reference: Array) -> Array:
        """Scores a batch, and records which frames the reward requests next."""
        batch.lag, rows = self._given_lag, batch.rows
        scores = checked_scores(self.reward, batch, learn, reference)
        self._requests[rows] = 0 if batch.requests is None else batch.requests
        self._draws_until[rows] = np.maximum(self._draws_until[rows], now + self._requests[rows])
        return scores

    def _with_episodes(self, batch: Batch) -> Batch:
        for key in self.needs.reset_info:
            batch.reset_info[key] = self._episodes.reset_info[key][batch.rows]
        if self._windows is not None:
            batch.episodes = self._windows[batch.rows]
        return batch

    def _score_early(self, rows: np.ndarray, reference: Array) -> None:
        now, running = self._episodes.steps[rows], np.zeros(len(rows), bool)
        self._submit(self._inputs.take(rows, running, running), now, reference, in_background=False)

    def _submit(self, batch: Batch, now: np.ndarray, reference: Array, in_background: bool) -> None:
        job = functools.partial(
            self._score, self._with_episodes(batch), now, self._learns, reference
        )
        result: Any
        if in_background:
            result = self.schedule.job = self._background.submit(job, after=self.schedule.job)
        else:
            self.schedule.wait()
            result = job()
        self._pending.append(PendingScores(batch.rows, now, np.ones(len(now), bool), result))

    def _score(self, batch: Batch, now: np.ndarray, learn: bool, reference: Array) -> Scores:
        """Calls the model, and applies `pay` and the statistics. It may run in the background."""
        if self.needs.on_request:
            values = raw = self._requesting(batch, now, learn, reference)
        else:
            values = raw = checked_scores(self.reward, batch, learn, reference)
        counts = batch.counts if batch.num_scores is None else batch.num_scores
        if self.schedule.pay == "change":
            values = self._changes(batch, raw)
        if batch.starts is not None:
            firsts = (counts.cumsum() - counts)[batch.starts]
            values, raw = arrays.take((values, raw), np.delete(np.arange(len(raw)), firsts))
            counts = counts - batch.starts
        if (statistics := self.schedule.statistics) is not None:
            values = (values - statistics.mean) / statistics.std
        rows, steps = batch.rows, now
        if len(values) != len(rows) or batch.num_scores is not None:
            rows = rows.repeat(counts)
            steps = (now + 1 - counts.cumsum()).repeat(counts) + np.arange(len(values))
        if batch.extras and (unknown := batch.extras.keys() - set(self._extras)):
            raise ValueError(
                f"Reward {self.name!r} reported {sorted(unknown)}, which its class does not list "
                f"in `extras`. Add them there, so that every step's info has the same keys."
            )
        extras = batch.extras and {k: arrays.floats(reference, v) for k, v in batch.extras.items()}
        scores = Scores(counts, rows, steps, values, raw, extras)
        if self.on_scored is not None:
            self.on_scored(batch, scores)
        return scores

    def _changes(self, batch: Batch, scores: Array) -> Array:
        if self._previous is None:
            self._previous = arrays.zeros(scores, len(self._credited))
        ends, before = batch.counts.cumsum(), arrays.namespace(scores).roll(scores, 1)
        arrays.put(before, ends - batch.counts, arrays.take(self._previous, batch.rows))
        arrays.put(self._previous, batch.rows, arrays.take(scores, ends - 1))
        return self.schedule.gamma * scores - before

    def _pay_pending(
        self, rows: np.ndarray, ended: np.ndarray, table: Array, credits: list[Credit]
    ) -> None:
        """Pays the due `rows` for all but their newest `lag` calls. An ended episode gets all."""
        is_due, limits = np.zeros(len(ended), bool), np.zeros(len(ended), int)
        is_due[rows] = True
        limits[rows] = self._episodes.steps[rows] - self._lag * self.needs.every * ~ended[rows]
        for call in self._pending:
            payable = is_due[call.rows] if call.is_credited else limits[call.rows] >= call.steps
            if np.count_nonzero(envs := payable & call.unpaid):
                scores = call.scores() if envs.all() else call.scores().of(envs)
                call.unpaid &= ~envs
                self._write(call.rows[envs], scores, table, None if call.is_credited else credits)
        self._pending = [call for call in self._pending if np.count_nonzero(call.unpaid)]
        np.maximum(self._credited, limits, out=self._credited)

    def _forget(self, rows: np.ndarray) -> None:
        stays = np.ones(len(self._credited), bool)
        stays[rows] = False
        for call in self._pending:
            call.unpaid &= stays[call.rows]
        self._pending = [call for call in self._pending if np.count_nonzero(call.unpaid)]

    def _write(self, rows: np.ndarray, scores: Scores, table: Array, credits: Any) -> None:
        """Adds the scores of `rows` to `table`, whose rows are in the order of `keys`."""
        is_whole = scores.rows is rows and len(rows) == len(self._ones)  # One score for each env.
        parts = [(1, scores.rows, scores.values)]
        for index, extra in enumerate(self._extras, 3):
            if extra in scores.extras:
                parts.append((index, rows, scores.extras[extra]))
            elif extra == "raw":
                parts.append((index, scores.rows, scores.raw))
        for index, indices, values in parts:
            totals = table[index]
            if is_whole:
                totals += values
            else:
                arrays.add_at(totals, indices, values)
        table[2, _ALL if is_whole else rows] = 1
        if self.gives_credit and credits is not None:
            credits.append(self._credit(scores))

    def _credit(self, scores: Scores) -> Credit:
        ages = self._episodes.clock - self._episodes.began[scores.rows] - scores.steps
        # Credit for a step that a trainer has already flushed goes to the latest step.
        if self.needs.every == NEVER:
            ages[scores.steps <= self._credited[scores.rows]] = 0
        return Credit(scores.rows, ages, self.schedule.weight * scores.values)
