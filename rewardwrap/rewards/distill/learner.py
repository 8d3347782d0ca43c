"""One round of learning: the teacher scores what was drawn, and a new student is fitted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rewardwrap import arrays
from rewardwrap.engine.batch import Batch
from rewardwrap.engine.reward import State
from rewardwrap.rewards.distill.student import Metric, Student, fit_metric, fit_student
from rewardwrap.rewards.distill.teachers import Teacher
from rewardwrap.training.tensors import as_arrays, with_prefix

CAPACITY = 2000
"""The most labels that are kept. A fit's time grows with the cube of this."""

_GROWTH = 4  # The metric is fitted again once one label in this many is new.
_BLOCK = 64  # Agreement is measured over at least this many labels.
_GRACE, _PATIENCE = 512, 8  # The labels before a poor block counts, and the most in a row.


class Drawn(NamedTuple):
    """Items that wait for the teacher, with the student's inputs and what it paid for them.

    Attributes:
        interest: How much more likely each was to be drawn than the usual item.
    """

    batch: Batch
    inputs: Tensor
    paid: Tensor
    interest: np.ndarray


class Outcome(NamedTuple):
    """What a round of learning gives.

    Attributes:
        agreement: 1 - the mean squared error on new labels / the variance of the kept ones.
        is_hopeless: Whether that has stayed under the learner's minimum for too long.
    """

    student: Student
    agreement: float
    is_hopeless: bool


class Learner:
    """Keeps the labels. With `lag`, it and its teacher are used on a background thread."""

    def __init__(self, teacher: Teacher, min_agreement: float | None, seed: int) -> None:
        self._teacher, self._min_agreement, self._seed = teacher, min_agreement, seed
        self.load_state({})

    def load_state(self, state: State) -> None:
        tensors, metric = with_prefix(state), with_prefix(state, "metric/")
        self._inputs: Any = tensors.get("inputs")
        self._scores: Any = tensors.get("scores")
        self._metric: Any = Metric(**metric) if metric else None
        self._kept: Any = state.get("kept")
        self._seen, self._fitted, self._poor_blocks = map(int, state.get("counts", (0, 0, 0)))
        self._errors = state.get("errors", np.zeros(0, np.float32))
        self._agreement = float(state.get("agreement", 0))

    def learn(self, drawn: Sequence[Drawn], items: int) -> Outcome:
        """Learns from what was drawn of the latest `items` steps or clips."""
        batches, *columns = zip(*drawn, strict=True)
        inputs, paid, interest = map(arrays.concatenate, columns)
        ends = (1 / interest).cumsum()
        counts = np.diff((ends * items / ends[-1]).round().astype(int), prepend=0)
        with arrays.without_autocast():
            scores, kept = self._teacher.label(_joined(batches), counts, inputs)
            self._keep(inputs, scores, kept)
            self._compare(paid, scores)
            if self._kept is not None:
                self._scores = self._teacher.relabel(self._kept, inputs)
            if self._seen - self._fitted > min(self._fitted, CAPACITY) // _GROWTH:
                seed = int(np.random.default_rng([self._seed, self._seen]).integers(2**62))
                self._metric = fit_metric(self._inputs, self._scores, seed)
                self._fitted = self._seen
            student = fit_student(self._metric, self._inputs, self._scores)
        return Outcome(student, self._agreement, self._poor_blocks >= _PATIENCE)

    def state(self) -> State:
        if not self._seen:
            return {}
        state = as_arrays({"inputs": self._inputs, "scores": self._scores})
        state |= as_arrays(self._metric._asdict(), "metric/")
        state["counts"] = np.array([self._seen, self._fitted, self._poor_blocks])
        state |= {"errors": self._errors, "agreement": np.array(self._agreement)}
        return state if self._kept is None else state | {"kept": self._kept}

    def _keep(self, inputs: Tensor, scores: Tensor, kept: Any) -> None:
        """Adds labels. Past the capacity, those that a newer label lies close to are dropped."""
        is_first, self._seen = not self._seen, self._seen + len(inputs)
        if not is_first:
            self._metric = Metric(*(part.to(inputs.device) for part in self._metric))
        new = np.arange(len(inputs))
        if len(new) > CAPACITY // 2:  # Thousands of envs must not replace all that is known.
            new = np.linspace(0, len(new) - 1, CAPACITY // 2).astype(int)
        inputs, scores = arrays.take((inputs, scores), new)
        kept = None if kept is None else kept[new]
        if not is_first:
            inputs = torch.cat([self._inputs.to(inputs.device), inputs])
            scores = torch.cat([self._scores.to(inputs.device), scores])
            kept = None if kept is None else np.concatenate([self._kept, kept])
        if len(inputs) > CAPACITY:
            points = self._metric(inputs)
            distances = torch.cdist(points, points)
            distances.masked_fill_(torch.ones_like(distances, dtype=torch.bool).tril(), torch.inf)
            rows = np.sort(arrays.to_numpy(distances.amin(1).argsort(stable=True)[-CAPACITY:]))
            inputs, scores = arrays.take((inputs, scores), rows)
            kept = None if kept is None else kept[rows]
        self._inputs, self._scores, self._kept = inputs, scores, kept

    def _compare(self, paid: Tensor, scores: Tensor) -> None:
        """`paid` is NaN where there was no student yet."""
        errors = arrays.to_numpy((paid - scores).square())
        self._errors = np.concatenate([self._errors, errors[np.isfinite(errors)]])
        if len(self._errors) < _BLOCK:
            return
        error, variance = float(self._errors.mean()), float(self._scores.var())
        self._errors = self._errors[:0]
        self._agreement = max(-1.0, 1 - error / variance) if variance else 1.0
        is_poor = self._min_agreement is not None and self._agreement < self._min_agreement
        self._poor_blocks = self._poor_blocks + 1 if is_poor and self._seen > _GRACE else 0


def _joined(batches: Sequence[Batch]) -> Batch:
    """One batch, in which each item counts as an env of its own."""
    steps = np.concatenate([batch.steps for batch in batches])
    rows, running = np.arange(len(steps)), np.zeros(len(steps), bool)
    joined = Batch(rows, np.ones_like(rows), running, running, steps)
    for name in ("frames", "actions", "observations"):
        if getattr(batches[0], name) is not None:
            setattr(joined, name, arrays.concatenate([getattr(each, name) for each in batches]))
    return joined
