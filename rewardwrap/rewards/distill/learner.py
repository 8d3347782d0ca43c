"""One round of learning: the teacher scores the rendered items, and a new student is fitted."""

import math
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
_FEWEST_ERRORS, _WINDOW = 64, 512  # The agreement is measured over this many of the latest labels.
_PATIENCE = 2000  # A poor agreement stops the run after this many labels. Walkers start slowly.
_FADING = 1000  # A label's old score fades over at most this many steps, or agents settle on it.


class Drawn(NamedTuple):
    """Items that wait for the teacher, with the student's inputs and what it paid for them.

    Attributes:
        interest: Each item's sampling weight, which is 1 for an average item.
    """

    batch: Batch
    inputs: Tensor
    paid: Tensor
    interest: np.ndarray


class Outcome(NamedTuple):
    """The result of one round of learning.

    Attributes:
        agreement: 1 - the mean squared error on new labels / the variance of the labels.
        is_hopeless: Whether the agreement has stayed under the learner's minimum for too long.
    """

    student: Student
    agreement: float
    is_hopeless: bool


class Learner:
    """Stores the labels and fits students. With `lag`, it runs on a background thread."""

    def __init__(self, teacher: Teacher, min_agreement: float | None, seed: int) -> None:
        self._teacher, self._min_agreement, self._seed = teacher, min_agreement, seed
        self.load_state({})

    def load_state(self, state: State) -> None:
        tensors, metric = with_prefix(state), with_prefix(state, "metric/")
        self._inputs: Any = tensors.get("inputs")
        self._scores: Any = tensors.get("scores")
        self._metric: Any = Metric(**metric) if metric else None
        self._kept: Any = state.get("kept")
        self._seen, self._fitted, self._poor_labels = map(int, state.get("counts", (0, 0, 0)))
        self._errors = state.get("errors", np.zeros(0, np.float32))
        self._deviations = state.get("deviations", np.zeros(0, np.float32))
        self._agreement = float(state.get("agreement", 0))

    def learn(self, drawn: Sequence[Drawn], items: int) -> Outcome:
        """Labels the rendered part of the latest `items` steps or clips, and fits a new student."""
        batches, *columns = zip(*drawn, strict=True)
        inputs, paid, interest = map(arrays.concatenate, columns)
        ends = (1 / interest).cumsum()
        counts = np.diff((ends * items / ends[-1]).round().astype(int), prepend=0)
        with arrays.without_autocast():
            scores, kept = self._teacher.label(_joined(batches), counts, inputs)
            self._keep(inputs, scores, kept)
            if self._kept is not None:
                latest = self._teacher.relabel(self._kept, inputs)
                retained = _retention(paid, scores) * math.exp(-items / _FADING)
                self._scores = latest.lerp(self._scores, retained)
                scores = self._teacher.relabel(kept, inputs)
            self._compare(paid, scores)
            if self._seen - self._fitted > min(self._fitted, CAPACITY) // _GROWTH:
                seed = int(np.random.default_rng([self._seed, self._seen]).integers(2**62))
                self._metric = fit_metric(self._inputs, self._scores, seed)
                self._fitted = self._seen
            student = fit_student(self._metric, self._inputs, self._scores)
        return Outcome(student, self._agreement, self._poor_labels >= _PATIENCE)

    def state(self) -> State:
        if not self._seen:
            return {}
        state = as_arrays({"inputs": self._inputs, "scores": self._scores})
        state |= as_arrays(self._metric._asdict(), "metric/")
        state["counts"] = np.array([self._seen, self._fitted, self._poor_labels])
        state |= {"errors": self._errors, "deviations": self._deviations}
        state["agreement"] = np.array(self._agreement)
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
        """Updates the agreement. `paid` is NaN where there was no student yet."""
        errors = arrays.to_numpy((paid - scores).square())
        self._errors = np.concatenate([self._errors, errors[np.isfinite(errors)]])[-_WINDOW:]
        deviations = arrays.to_numpy((scores - self._scores.mean()).square())
        self._deviations = np.concatenate([self._deviations, deviations])[-_WINDOW:]
        if len(self._errors) < _FEWEST_ERRORS:
            return
        # An improving agent's new labels vary more than the stored ones, and a still agent's less.
        variance = max(float(self._scores.var()), float(self._deviations.mean()))
        error = float(self._errors.mean())
        self._agreement = max(-1.0, 1 - error / variance) if variance else 1.0
        is_poor = self._min_agreement is not None and self._agreement < self._min_agreement
        # One round of thousands of envs must not use up the patience by itself.
        self._poor_labels = self._poor_labels + min(len(scores), _PATIENCE // 8) if is_poor else 0


def _retention(paid: Tensor, scores: Tensor) -> float:
    """Returns how much of a label's old score is worth keeping when it is relabelled.

    A teacher that learns pays less for frames that it has been shown, and it is shown every label.
    So only the old scores hold the bonus for new states, which helps an agent to explore. Where
    the student cannot predict that bonus, it is noise. The result is therefore the correlation
    between what the student `paid` for the newest labels and their first `scores`.
    """
    if len(paid) < 3:
        return 1.0
    correlation = torch.corrcoef(torch.stack([paid, scores]))[0, 1]
    return float(correlation.nan_to_num(1).clamp(0, 1))


def _joined(batches: Sequence[Batch]) -> Batch:
    """Joins batches into one, in which each item counts as a separate env."""
    steps = np.concatenate([batch.steps for batch in batches])
    rows, running = np.arange(len(steps)), np.zeros(len(steps), bool)
    joined = Batch(rows, np.ones_like(rows), running, running, steps)
    for name in ("frames", "actions", "observations"):
        if getattr(batches[0], name) is not None:
            setattr(joined, name, arrays.concatenate([getattr(each, name) for each in batches]))
    return joined
