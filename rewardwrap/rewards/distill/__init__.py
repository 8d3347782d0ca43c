"""Reward distillation: a student learns a visual reward from the env's state."""

import concurrent.futures
import functools
import math
import warnings
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rewardwrap import arrays
from rewardwrap.checks import check_finite, check_int
from rewardwrap.engine.calls import Background
from rewardwrap.engine.reward import NEVER, Batch, Reward, Run, State
from rewardwrap.media.images import View
from rewardwrap.rewards.distill.budget import Budget
from rewardwrap.rewards.distill.endings import Endings
from rewardwrap.rewards.distill.inputs import inputs_of
from rewardwrap.rewards.distill.learner import Drawn, Learner, Outcome
from rewardwrap.rewards.distill.student import Student
from rewardwrap.rewards.distill.teachers import teacher_of
from rewardwrap.rewards.progress import Progress
from rewardwrap.training.tensors import as_arrays, with_prefix

# A round of learning waits for 16 labels or, later, for 4% of all labels so far, up to 256.
_ROUND, _SLOWING, _LARGEST_ROUND = 16, 25, 256
_PARTS = ("teacher", "student", "labels", "endings", "")


class Distilled(Reward):
    """Pays a student's estimate of a slow visual reward, so that few steps have to be rendered.

    The teacher scores the rendered steps, and the student learns those scores from the env's state.
    The term keeps the teacher's name, weight and other options. A spec's "distill" entry makes one.

    Args:
        teacher: A reward whose value depends only on the last few frames.
        share: The fraction of the steps that are rendered. For a clip reward, it counts clips.
        min_agreement: A step raises a ValueError if the student's agreement with the teacher stays
            under this for about 2,000 labels. None turns the check off.
        seed: Seeds the choice of steps and the student's training.

    Raises:
        ValueError: If `share` is not between 0 and 1, or the teacher cannot be distilled.

    Example:
        >>> import rewardwrap as rw
        >>> height = rw.rewards.PerFrame(lambda frames: -frames[:, :8].mean((1, 2, 3)), size=16)
        >>> env = rw.make("Pendulum-v1", reward=rw.rewards.Distilled(height, 0.1))
        >>> _ = env.reset(seed=0)
        >>> info = env.step([0.0])[4]
        >>> float(info["reward/per_frame/rendered"])  # The first step is always rendered.
        1.0
    """

    kind = "distilled"

    def __init__(
        self, teacher: Reward, share: float, *, min_agreement: float | None = 0.0, seed: int = 0
    ) -> None:
        if isinstance(share, bool) or not 0 < check_finite("distill", share) < 1:
            raise ValueError(f"distill must be a share between 0 and 1, such as 0.1, got {share}.")
        if min_agreement is not None and check_finite("min_agreement", min_agreement) >= 1:
            raise ValueError(f"min_agreement must be under 1, or None, got {min_agreement}.")
        super().__init__(name=teacher.name, quality=teacher.given_quality)
        self.teacher, self.schedule, lessons = teacher, teacher.schedule, teacher_of(teacher)
        self.needs = needs = replace(lessons.needs, on_request=True, observation=True, tensors=True)
        self._endings = Endings(teacher) if isinstance(teacher, Progress) else None
        self.extras = ("agreement", "rendered", *sorted({"raw", "ending"} & {*teacher.extras}))
        # A request covers one clip. Where clips overlap, one more item gives a second label.
        overlap = math.ceil(int(needs.window or 1) / needs.every)
        cost = 1 if overlap == 1 or self.schedule.pay == "end" else overlap + 1
        self._request = NEVER if self.schedule.pay == "end" else cost * needs.every
        self._budget = Budget(float(share), cost, check_int("seed", seed, minimum=0))
        self._learner = Learner(lessons, min_agreement, self._budget.seed)
        self._student: Student | None = None
        self._agreement, self._labels, self._items_learned = 0.0, 0, 0
        self._waiting: list[Drawn] = []
        self._rounds: deque[Any] = deque()  # Each is an `Outcome`, or a future of one.
        self._background = Background()

    @property
    def view(self) -> View:
        return self.teacher.view

    @property
    def demos(self) -> list[Any]:
        return getattr(self.teacher, "demos", [])

    @property
    def settings(self) -> dict[str, Any]:
        return self.teacher.settings

    def draw_at(self, quality: str | None) -> None:
        self.teacher.draw_at(quality)
        super().draw_at(quality)

    def setup(self, run: Run) -> None:
        self.teacher.is_turned = self.is_turned
        self.teacher.setup(run)

    def set_discount(self, gamma: float) -> None:
        self.teacher.set_discount(gamma)

    def for_videos(self) -> Reward:
        self.wait()
        return self.teacher

    def score_batch(self, batch: Batch, learn: bool) -> Any:
        inputs, count = inputs_of(batch, self.name), len(batch.rows)
        if learn:
            values = self._study(batch, inputs)
        elif self._student is not None:
            values = self._student_for(inputs)(inputs)[0]
        else:
            values = self._untaught(inputs)
        if self._endings and learn:
            self._endings.note_truncations(batch)
        if self._endings and self._student is not None and batch.terminated.any():
            self.wait()
            metric = self._student_for(inputs).metric
            added = self._endings.added(batch, inputs, arrays.to_numpy(values), metric)
            values, batch.extras["ending"] = values + arrays.floats(values, added), added
        batch.extras["agreement"] = np.full(count, self._agreement)
        batch.extras["rendered"] = np.full(count, self._budget.drawn / max(1, self._budget.items))
        return values

    def wait(self) -> None:
        """Waits until no background thread is using the teacher. Waiting changes no reward."""
        concurrent.futures.wait([each for each in self._rounds if not isinstance(each, Outcome)])

    def state(self, weights_only: bool = False) -> State:
        self.wait()
        budget, student = self._budget, self._student
        own = {
            "counts": np.array([budget.items, budget.drawn, self._labels, self._items_learned]),
            "means": np.array([budget.doubt, budget.promise, self._agreement]),
        }
        parts = (
            self.teacher.state(weights_only),
            {} if student is None else as_arrays(student._asdict()),
            {} if weights_only else self._learner.state(),
            self._endings.state() if self._endings else {},
            own,
        )
        named = zip(_PARTS, parts, strict=True)
        state = {f"{name}/{k}".lstrip("/"): a for name, part in named for k, a in part.items()}
        return state | {"teacher_type": np.frombuffer(self.teacher.kind.encode(), np.uint8)}

    def load_state(self, state: State) -> None:
        if (kind := state["teacher_type"].tobytes().decode()) != self.teacher.kind:
            raise ValueError(f"The state was distilled from {kind!r}, not {self.teacher.kind!r}.")
        self.wait()
        self.teacher.load_state(_part(state, "teacher/"))
        self._student = Student(**fields) if (fields := with_prefix(state, "student/")) else None
        self._learner.load_state(_part(state, "labels/"))
        if self._endings:
            self._endings.load_state(_part(state, "endings/"))
        budget, self._waiting, self._rounds = self._budget, [], deque()
        budget.items, budget.drawn, self._labels, self._items_learned = state["counts"].tolist()
        budget.doubt, budget.promise, self._agreement = state["means"].tolist()

    def __repr__(self) -> str:
        return f"Distilled({self.teacher!r}, {self._budget.share})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_rounds": deque(map(_outcome, self._rounds))}

    def _study(self, batch: Batch, inputs: Tensor) -> Tensor:
        """Returns the student's scores, queues the rendered items, and requests the next frames."""
        budget, count = self._budget, len(inputs)
        has_frame = batch.has_frame.reshape(count, -1)
        budget.items, budget.drawn = (
            budget.items + count,
            budget.drawn + int(has_frame[:, -1].sum()),
        )
        if self._student is None:
            values, interest = inputs.new_full((count,), torch.nan), np.ones(count)
        else:
            student = self._student_for(inputs)
            values, distances = student(inputs)
            promises = values - student.levels[0]
            interest = budget.interest(*arrays.to_numpy(torch.stack([distances, promises])) ** 2)
        if len(items := np.flatnonzero(has_frame.all(1))):
            drawn = batch.drawn()
            drawn.observations = drawn.observations if self.teacher.needs.observation else None
            self._waiting.append(Drawn(drawn, *arrays.take((inputs, values, interest), items)))
            self._learn_if_due(batch.lag)
        if self._student is None:
            batch.requests = np.full(len(batch.rows), self._request)
            return inputs.new_zeros(count)
        batch.requests = self._request * budget.choose(interest[batch.counts.cumsum() - 1])
        return self._student(inputs)[0] if values[0].isnan() else values

    def _learn_if_due(self, lag: int) -> None:
        """Starts a round if enough items wait. Its student takes over `lag` rounds later."""
        count, labels = sum(len(each.inputs) for each in self._waiting), self._labels
        if count < min(labels // 4, max(_ROUND, labels // _SLOWING), _LARGEST_ROUND):
            return
        items = self._budget.items
        job = functools.partial(self._learner.learn, self._waiting, items - self._items_learned)
        self._waiting, self._labels, self._items_learned = [], labels + count, items
        if lag and self._student is not None:
            self._rounds.append(self._background.submit(job, after=None))
        else:
            self.wait()
            self._rounds.append(job())
            lag = 0
        while len(self._rounds) > lag:
            self._student, self._agreement, is_hopeless = _outcome(self._rounds.popleft())
            if is_hopeless:
                raise ValueError(
                    f"The env's state cannot explain the scores of {self.name!r}: after "
                    f"{self._labels} labels, the student's agreement is {self._agreement:.2f}. "
                    "The scores may depend on something that shows only in the picture, such as a "
                    'goal. Add that to the observation, or leave out "distill".'
                )

    def _student_for(self, inputs: Tensor) -> Student:
        assert self._student is not None
        if (width := len(self._student.centre)) != inputs.shape[1]:
            raise ValueError(
                f"The student of {self.name!r} has learned from {width} numbers, and this env's "
                f"state gives {inputs.shape[1]}. Use an env with the same observations."
            )
        self._student = self._student.to(inputs.device)
        return self._student

    def _untaught(self, inputs: Tensor) -> Tensor:
        problem = f"The student of {self.name!r} has learned nothing yet"
        if self.schedule.frozen:
            raise ValueError(f"{problem}, so it cannot pay while frozen. Train it, or use rw.load.")
        warnings.warn(f"{problem}, so it reports 0. Use rw.sync or rw.load.", stacklevel=2)
        return inputs.new_zeros(len(inputs))


def _outcome(result: Any) -> Outcome:
    return result if isinstance(result, Outcome) else result.result()


def _part(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): a for key, a in state.items() if key.startswith(prefix)}
