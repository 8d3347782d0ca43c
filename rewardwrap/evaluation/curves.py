"""A reward under evaluation, and its values along one episode."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rewardwrap.engine.payment import Scores
from rewardwrap.engine.reward import Batch, Reward
from rewardwrap.evaluation.decoded import DecodedEpisode
from rewardwrap.evaluation.metrics import correlations
from rewardwrap.evaluation.sampling import prefix_lengths
from rewardwrap.media.videos import spread
from rewardwrap.offline import replay, terms_of
from rewardwrap.wrappers.reward import LearnedReward

_SHOWN_FRAMES = 6


class Summary(NamedTuple):
    """The few numbers that are kept of a curve, so that memory stays small.

    Attributes:
        scores: The episode's score under each aggregate: "last", "mean" and "sum".
        total: The episode's return.
        ending: The mean level over the last 5% of the curve.
        low, high: The lowest and the highest level.
    """

    scores: dict[str, float]
    correlations: tuple[float, float]
    total: float
    ending: float
    low: float
    high: float
    steps: int
    terminated: bool


@dataclass(frozen=True)
class Curve:
    """The steps that were scored and their values. A clip reward scores only a few steps.

    Attributes:
        levels: How good the reward finds the state at each step. For most rewards this is `paid`.
            For a reward that pays changes, it is their cumulative sum.
        seen: For each term, some of the frames that its model was given, with their steps.
    """

    steps: np.ndarray
    paid: np.ndarray
    levels: np.ndarray
    seen: dict[str, list[tuple[int, np.ndarray]]]
    terminated: bool

    def summary(self, frame_step: int | None = 1) -> Summary:
        """Summarises the curve. Each prefix of the episode counts with its last level."""
        steps = int(self.steps[-1])
        latest = np.searchsorted(self.steps, prefix_lengths(steps + 1, frame_step)) - 1
        levels = self.levels[np.unique(latest[latest >= 0])]
        scores = {"last": levels[-1], "mean": levels.mean(), "sum": levels.sum()}
        return Summary(
            scores={name: float(value) for name, value in scores.items()},
            correlations=correlations(self.steps, self.levels),
            total=float(self.paid.sum()),
            ending=float(self.levels[-math.ceil(len(self.levels) / 20) :].mean()),
            low=float(self.levels.min()),
            high=float(self.levels.max()),
            steps=steps,
            terminated=self.terminated,
        )


class Candidate:
    """One reward under evaluation, which may have several terms.

    Attributes:
        goal_keys: The reset options that pick its goal. Each is set to the episode's task.
        accrues: Whether its return grows with episode length. That is not so if it pays changes, or
            only at the end.
    """

    def __init__(self, reward: Any, tasks: Collection[str], taken: Collection[str] = ()) -> None:
        self.terms = terms_of(_with_tasks(reward, tasks))
        self.name = unused_name(self.terms, taken)
        self.goal_keys = [key for term in self.terms for key in term.needs.reset_info]
        self.accrues = any(getattr(term, "accrues", _pay(term) == "score") for term in self.terms)

    def set_up(self, env: Any, task: str, seed: int) -> None:
        """Sets the reward up on the env as training would, which checks its demos and camera."""
        rewarded = LearnedReward(env, self.terms, training=False)
        try:
            rewarded.reset(seed=seed, options=dict.fromkeys(self.goal_keys, task) or None)
        finally:
            rewarded.engine.close()

    def curve(self, decoded: DecodedEpisode, task: str) -> Curve:
        paid, scored, seen = 0.0, set(), {}
        for term in self.terms:
            steps: list[int] = []
            shown: list[tuple[int, np.ndarray]] = []

            def note(batch: Batch, scores: Scores) -> None:
                steps.extend((scores.steps if batch.steps.ndim > 1 else _own_steps(batch)).tolist())  # noqa: B023
                if batch.frames is not None:
                    shown.extend(_seen(batch))  # noqa: B023

            (earned,) = replay(
                [term],
                decoded.views[term.view],
                terminated=decoded.terminated,
                actions=decoded.actions,
                options=dict.fromkeys(self.goal_keys, task),
                on_scored=note,
            )
            paid += earned
            scored.update(steps)
            picks = spread(len(shown), min(len(shown), _SHOWN_FRAMES))
            few = shown[-term.needs.frames :] if term.needs.frames else [shown[i] for i in picks]
            seen[term.name] = [(step, _cut(term, frame)) for step, frame in few]
        at = np.array(sorted(scored))
        values = np.asarray(paid)[at - 1]
        return Curve(at, values, self._levels(values), seen, decoded.terminated)

    def _levels(self, values: np.ndarray) -> np.ndarray:
        if all(_pay(term) == "change" for term in self.terms):
            return values.cumsum()
        # Optimal transport divides one return among the steps, so longer episodes get smaller
        # values.
        shared_out = not any(getattr(term, "accrues", True) for term in self.terms)
        return values * len(values) if shared_out else values


def unused_name(terms: list[Reward], taken: Collection[str]) -> str:
    joined = " + ".join(term.name for term in terms)
    names = (joined, *(f"{joined} {number}" for number in range(2, len(taken) + 2)))
    return next(name for name in names if name not in taken)


def _with_tasks(reward: Any, tasks: Collection[str]) -> Any:
    """Gives a spec whose text holds "{task}" one goal for each task."""
    if isinstance(reward, list | tuple):
        return [_with_tasks(part, tasks) for part in reward]
    text = reward.get("text") if isinstance(reward, Mapping) else None
    texts = [text] if isinstance(text, str) else text
    if not isinstance(texts, Sequence) or not any("{task}" in str(part) for part in texts):
        return reward
    goals = {task: [str(part).replace("{task}", task) for part in texts] for task in tasks}
    return {**reward, "text": goals, "goal_key": "task"}


def _pay(term: Reward) -> str:
    return term.schedule.pay


def _own_steps(batch: Batch) -> np.ndarray:
    return batch.steps[batch.steps > 0]


def _seen(batch: Batch) -> list[tuple[int, np.ndarray]]:
    """The steps and frames that a model was given: those of a clip, or one for each step."""
    if batch.steps.ndim > 1:
        return list(zip(batch.steps[-1].tolist(), batch.frames[-1], strict=True))
    return [pair for pair in zip(batch.steps.tolist(), batch.frames, strict=True) if pair[0]]


def _cut(term: Reward, frame: np.ndarray) -> np.ndarray:
    """Applies the centre crop that some encoders make of their input."""
    centre = getattr(getattr(term, "encoder", None), "centre", None)
    return frame if centre is None else centre(frame.transpose(2, 0, 1)).transpose(1, 2, 0)
