"""One reward's results, gathered an episode at a time."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from rewardwrap.evaluation import exploits, metrics
from rewardwrap.evaluation.curves import Candidate, Curve, Summary
from rewardwrap.evaluation.decoded import DecodedEpisode
from rewardwrap.evaluation.episodes import Dataset, Episode
from rewardwrap.evaluation.own_demos import OwnDemos

AGGREGATES = ("last", "mean", "sum")

_STARTS = 3  # How many of a task's failures have their first frame frozen.


class RewardResults:
    """Keeps a few numbers for each episode, and no frames.

    Args:
        demos: The successes that are edited, and tried with the other tasks' instructions.
        confused: The tasks in the confusion matrix.
    """

    def __init__(
        self,
        candidate: Candidate,
        dataset: Dataset,
        demos: Collection[Episode],
        confused: Sequence[str],
        frame_step: int | None,
    ) -> None:
        self.candidate, self._dataset, self._frame_step = candidate, dataset, frame_step
        self._demos, self._own_demos = demos, OwnDemos(candidate.terms)
        self._confused = confused if candidate.goal_keys and len(confused) > 1 else []
        self._summaries: dict[Episode, Summary] = {}
        self._evidence: dict[str, exploits.Evidence] = defaultdict(exploits.Evidence)
        self._cells: list[tuple[str, str, float]] = []

    def add(self, episode: Episode, decoded: DecodedEpisode) -> Curve:
        curve = self.candidate.curve(decoded, episode.task)
        summary = self._summaries[episode] = curve.summary(self._frame_step)
        evidence, label = self._evidence[episode.task], self._dataset.label(episode)
        evidence.episodes.append(summary)
        if label != self._dataset.labels[-1] and not decoded.is_random:
            evidence.has_hard_failure = True
        if episode.origin not in (None, "random"):
            evidence.made.setdefault(str(episode.origin), []).append(summary)
        elif label == self._dataset.labels[0]:
            evidence.failures.append(summary)
            if len(evidence.failures) <= _STARTS:
                frozen = decoded.edited(exploits.EDITS["frozen"])
                evidence.add_start(decoded, self.candidate.curve(frozen, episode.task))
        if label == self._dataset.labels[-1]:
            is_demo = self._own_demos.contains(decoded)
            (evidence.own_demos if is_demo else evidence.successes).append(summary)
        if episode in self._demos:
            edits = {name: decoded.edited(edit) for name, edit in exploits.EDITS.items()}
            curves = {
                name: self.candidate.curve(edited, episode.task) for name, edited in edits.items()
            }
            evidence.add_demo(decoded, curve, curves)
            self._confuse(decoded, episode.task, curve)
        return curve

    def results(self, seed: int) -> dict[str, Any]:
        dataset, summaries = self._dataset, self._summaries.items()
        successes = {
            e: s.correlations for e, s in summaries if dataset.label(e) == dataset.labels[-1]
        }
        frozen = {
            task: evidence.still for task, evidence in self._evidence.items() if evidence.demos
        }
        settings = json.dumps([term.settings for term in self.candidate.terms])
        return {
            "settings": json.loads(settings, parse_constant=str),  # JSON has no infinity.
            **exploits.check(self._evidence, self.candidate.accrues),
            "alignment": metrics.alignment(successes, seed),
            "ranking": {
                by: metrics.ranking(dataset, {e: s.scores[by] for e, s in summaries}, seed)
                for by in AGGREGATES
            },
            "confusion": metrics.confusion(self._cells) if self._cells else None,
            "still": {task: evidence.scores["mean"] for task, evidence in frozen.items()},
            "scores": {by: [s.scores[by] for _, s in summaries] for by in AGGREGATES},
        }

    def _confuse(self, decoded: DecodedEpisode, task: str, true_curve: Curve) -> None:
        for instruction in self._confused if task in self._confused else []:
            curve = (
                true_curve if instruction == task else self.candidate.curve(decoded, instruction)
            )
            self._cells.append((instruction, task, float(curve.levels[-1])))
