"""Evaluates rewards on labelled episodes before training: metrics, exploit checks and a report."""

from rewardwrap.evaluation.episodes import Dataset, Episode
from rewardwrap.evaluation.loading import load
from rewardwrap.evaluation.metrics import alignment, confusion, correlations, ranking
from rewardwrap.evaluation.run import evaluate
from rewardwrap.evaluation.sampling import PolicyRanking, Prefix
from rewardwrap.evaluation.tables import table

__all__ = [
    "Dataset",
    "Episode",
    "PolicyRanking",
    "Prefix",
    "alignment",
    "confusion",
    "correlations",
    "evaluate",
    "load",
    "ranking",
    "table",
]
