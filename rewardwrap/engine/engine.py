"""Turns each step of N envs into their rewards and info. A single env is a batch of one."""

import copy
import itertools
import warnings
from collections.abc import Sequence
from typing import Any, Protocol, Self

import numpy as np

from rewardwrap import arrays
from rewardwrap.arrays import Array
from rewardwrap.checks import check_bool, check_finite, check_int
from rewardwrap.engine.calls import Background
from rewardwrap.engine.episodes import Episodes
from rewardwrap.engine.inputs import OPEN_ENVS
from rewardwrap.engine.needs import Needs
from rewardwrap.engine.payment import TOTALS, Credit, Payment
from rewardwrap.engine.reward import COPY_REWARDS, Reward
from rewardwrap.engine.sources import Run, Source, Start, Step
from rewardwrap.engine.term import Term

_USUAL_LIMIT = 1000  # The assumed episode length, if the env states no time limit.


class Listener(Protocol):
    """Observes the engine's resets, steps and payments. It must copy any array that it keeps."""

    def begin(self, start: Start) -> None: ...

    def step(self, step: Step, payment: Payment) -> None: ...

    def close(self) -> None: ...


class Engine:
    """Holds a `Term` for each reward, and sums what the terms pay.

    An adapter calls `prepare` before each reset and step, and `step` and `begin` after them.

    Args:
        env_weight: The weight of the env's own reward, which is added.
        lag: If above 0, score on a background thread, and pay this many model calls late.
        training: If False, pay the env's own reward, learn nothing, and only report the scores.

    Attributes:
        is_relabelled: Whether a trainer integration moves delayed rewards back to their steps.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        num_envs: int = 1,
        *,
        env_weight: float = 0.0,
        lag: int = 0,
        training: bool = True,
    ) -> None:
        self.terms, self.num_envs = list(terms), num_envs
        self.env_weight = check_finite("env_weight", env_weight)
        self.lag = check_int("lag", lag, minimum=0)
        self.training = check_bool("training", training)
        self.listeners: list[Listener] = []
        self.is_relabelled = False
        self.episodes, self._background = Episodes(num_envs, self.needs), Background()
        for term in terms:
            term.attach(self.episodes, self._background, self.lag, self.training)
        self._keys = [*TOTALS, *(key for term in terms for key in term.keys)]
        ends = itertools.accumulate((len(term.keys) for term in terms), initial=len(TOTALS))
        self._parts = {term.name: (term, row) for term, row in zip(terms, ends, strict=False)}
        self._shape = len(self._keys), num_envs
        self._returns: Array = np.zeros((2, num_envs))
        self._unpaid_resets, self.is_open = 0, True
        self.expect_length(None)
        self._share_budget(num_envs)

    @property
    def rewards(self) -> list[Reward]:
        return [term.reward for term in self.terms]

    @property
    def needs(self) -> dict[str, Needs]:
        return {term.name: term.reward.needs for term in self.terms}

    @property
    def pays_late(self) -> bool:
        """Whether a step's reward can be paid on a later step."""
        return self.training and any(term.reach > 1 for term in self.terms)

    def expect_length(self, limit: int | None) -> None:
        """Sets the width of `step_rewards` from the env's time limit.

        The width is the same for most limits, so that envs which were wrapped one by one can be
        batched. It grows only if an episode is longer.
        """
        self._reach = max(term.reach for term in self.terms)
        self._width = min(self._reach, max(limit or 0, _USUAL_LIMIT))

    def set_up(self, run: Run) -> None:
        """Calls `setup` with one of the envs, for each reward that is not set up yet."""
        for reward in self.rewards:
            if not reward.is_set_up:
                reward.is_turned = reward.view.upright and run(reward.view.is_upside_down_in)
                reward.drawn_quality = run(reward.view.quality_in)
                reward.setup(run)
                reward.is_set_up = True

    def prepare(self, source: Source) -> None:
        """Tells `source` what to capture, if a term has been switched or has asked for frames."""
        for term in self.terms:
            if self._wanted(term) is not term.declared:
                self._reconfigure(source)
            if term.needs.on_request and (requested := term.requested).any():
                source.request_frames({term.name: requested})

    def begin(self, start: Start) -> None:
        """Starts an episode in some rows."""
        if np.count_nonzero(self.episodes.running[start.rows]):
            self._notice_unpaid(start.rows)
        self.episodes.begin(start)
        self._returns[:, start.rows] = 0
        self._begin_terms(start)
        for listener in self.listeners:
            listener.begin(start)

    def step(self, step: Step) -> Payment:
        self.episodes.clock += 1
        if step.num_ended:
            self.episodes.running &= ~step.ended
        for term in self.terms if self.training else ():
            term.schedule.steps += step.num_stepped
        env_rewards = step.env_rewards
        # The first step shows which array library and device the env uses.
        if type(env_rewards) is not type(self._returns):
            self._returns = arrays.zeros(env_rewards, (2, self.num_envs))
        table = arrays.zeros(env_rewards, self._shape)
        table[0], learned = env_rewards, table[1]
        credits: list[Credit] = []
        for name in step.samples:
            term, first_row = self._parts[name]
            if (paid := term.advance(step, table, first_row, credits)) is not None:
                learned += paid
        self._returns += table[:2]
        table[2:4] = self._returns
        rewards = learned if self.training else table[0]
        if self.training and self.env_weight:
            rewards = learned + self.env_weight * env_rewards
        step_rewards = learned[:, None] if self._reach == 1 else self._step_rewards(credits)
        payment = Payment(rewards, self._keys, table, step_rewards, step.ended)
        for listener in self.listeners:
            listener.step(step, payment)
        return payment

    def nothing_paid(self) -> Payment:
        """A payment of zeros, which gives a reset's info the keys and shapes of a step's."""
        table = arrays.zeros(self._returns, self._shape)
        return Payment(table[0], self._keys, table, self._step_rewards([]), ~self.episodes.running)

    def flush(self) -> Array:
        """Scores all steps that can be scored now, and returns their `step_rewards`, (N, K).

        These values do not appear in a later `step_rewards`. The env still pays their sum on its
        next due step, so episode returns are unchanged. A clip that is not complete yet is not
        scored.
        """
        active = (term for term in self.terms if term.declared)
        return self._step_rewards([each for term in active for each in term.flush(self._returns)])

    def uncredited(self) -> np.ndarray:
        """Counts each env's latest steps whose reward may still change, (N,)."""
        counts = [term.uncredited() for term in self.terms if term.declared]
        return np.max([np.zeros(self.num_envs, int), *counts], axis=0) * self.episodes.running

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._share_budget(-self.num_envs)
            for listener in self.listeners:
                listener.close()
        self._background.close()

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.rewards))

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        """A copy of an env gets its own rewards, so stepping it does not train the original's."""
        memo[COPY_REWARDS] = memo[id(self)] = twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no listeners, as two must not write to the same files."""
        for term in self.terms:
            term.schedule.wait()
        return {**vars(self), "listeners": []}

    def _wanted(self, term: Term) -> Needs | None:
        """Returns the needs to capture for a term on the next step, or None if the term is off."""
        schedule = term.schedule
        if schedule.mode == "scheduled" and schedule.steps < schedule.start_step:
            ahead = max(1, int(self.episodes.running.sum()) * self.training)
            return term.reward.needs if schedule.steps + ahead >= schedule.start_step else None
        return None if schedule.mode == "off" else term.reward.needs

    def _reconfigure(self, source: Source) -> None:
        changed = [term for term in self.terms if self._wanted(term) is not term.declared]
        for term in changed:
            term.restart(self._wanted(term))
        self._reach = max(self._reach, *(term.reach for term in self.terms))
        for term in self.terms:
            term.gives_credit = self._reach > 1
        active = {term.name: term.needs for term in self.terms if term.declared}
        self._begin_terms(source.configure(active, [term.name for term in changed]))

    def _begin_terms(self, start: Start) -> None:
        for name, (rows, first) in start.samples.items():
            self._parts[name][0].begin(rows, first)

    def _step_rewards(self, credits: list[Credit]) -> Array:
        for credit in credits if self._width < self._reach else ():
            self._width = max(self._width, int(credit.ages.max(initial=0)) + 1)
        table = arrays.zeros(self._returns, (self.num_envs, self._width))
        for rows, ages, values in credits:
            arrays.add_at(table.ravel(), rows * self._width + (self._width - 1 - ages), values)
        return table

    def _share_budget(self, num_envs: int) -> None:
        for reward in self.rewards:
            OPEN_ENVS[reward] = OPEN_ENVS.get(reward, 0) + num_envs

    def _notice_unpaid(self, rows: np.ndarray) -> None:
        """Warns if episodes are repeatedly reset early, before their last steps have been paid."""
        is_unpaid = self.uncredited() > 0
        for term in self.terms:
            if term.declared:
                is_unpaid |= self.episodes.running & (self.episodes.steps % term.needs.every > 0)
        before, limit = self._unpaid_resets, 3 * self.num_envs
        self._unpaid_resets += int(is_unpaid[rows].sum())
        if before < limit <= self._unpaid_resets:
            warnings.warn(
                "Episodes keep being reset before they end, so their last steps are never paid. "
                "To cut episodes at a fixed length, use episode_length=.",
                stacklevel=4,
            )
