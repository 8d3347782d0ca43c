import itertools

import numpy as np
import pytest
import scipy.stats
from episodes import graded
from hypothesis import given
from hypothesis import strategies as st

from rewardwrap.evaluation import Dataset, Episode, alignment, confusion, correlations, ranking
from rewardwrap.evaluation.episodes import LABELS


def scored(task="task", **scores):
    return {
        Episode(f"{label}{number}", task, "unread.mp4", label): score
        for label, own in scores.items()
        for number, score in enumerate(own)
    }


def rank(scores):
    return ranking(Dataset(scores), scores)


def values(figures):
    return {name: figure["value"] for name, figure in figures.items()}


def test_ranking_by_labels():
    figures = rank(scored(failure=[0.1, 0.4], suboptimal=[0.3], successful=[0.9, 0.35]))
    assert values(figures) == pytest.approx(
        {
            "kendall": (0 + 0.5 + 1) / 3,
            "kendall_rewind": 1,
            "accuracy": 6 / 8,
            "accuracy/suboptimal-failure": 1 / 2,
            "accuracy/successful-failure": 3 / 4,
            "accuracy/successful-suboptimal": 1,
            "gap/successful-failure": 0.375,
            "gap/successful-suboptimal": 0.325,
            "gap/suboptimal-failure": 0.05,
        }
    )


def test_kendall_counts_tasks_equally_and_accuracy_counts_pairs():
    scores = scored("big", failure=[0, 0, 0], successful=[2]) | scored("one", successful=[1, 5])
    figures = rank(scores | scored("small", failure=[1], successful=[0]))
    assert (figures["kendall"]["value"], figures["accuracy"]["value"]) == (0, 3 / 4)
    assert values(figures["kendall"]["tasks"]) == {"big": 1, "small": -1}
    gap = figures["gap/successful-failure"]
    assert (gap["value"], gap["min"], gap["max"]) == (0.5, -1, 2)
    assert figures["gap/suboptimal-failure"]["value"] is None


def test_ties_get_half_credit():
    figures = values(rank(scored(failure=[0.1] * 3, successful=[0.1] * 7)))
    assert (figures["accuracy"], figures["kendall"], figures["kendall_rewind"]) == (0.5, 0, 0)


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=4), min_size=2, max_size=3))
def test_kendall_equals_the_mean_tau_a_of_every_tuple(groups):
    def signs(scores):
        return [np.sign(better - worse) for worse, better in itertools.combinations(scores, 2)]

    figures = values(rank(scored(**dict(zip(LABELS, groups, strict=False)))))
    taus = [np.mean(signs(scores)) for scores in itertools.product(*groups)]
    assert figures["kendall"] == pytest.approx(np.mean(taus))
    pairs = [p for two in itertools.combinations(groups, 2) for p in itertools.product(*two)]
    assert figures["accuracy"] == pytest.approx(np.mean([signs(pair) for pair in pairs]) / 2 + 0.5)


def test_graded_outcomes_are_compared_finely_and_binned_in_thirds():
    scores = dict(zip(graded([0, 0.3, 1 / 3, 2 / 3, 1, 1]), [2, 0, 9, 3, 4, 5], strict=True))
    figures = values(rank(scores))
    assert figures["accuracy"] == pytest.approx(10 / 14)  # 2 > 0, and 9 > 3, 4 and 5, are wrong.
    assert figures["kendall_rewind"] == pytest.approx((1 + 1 - 1) / 3)  # Bin means: 1, 9, 4.
    assert figures["gap/successful-failure"] == 3


def test_the_interval_of_a_gap_matches_its_standard_error():
    rng = np.random.default_rng(0)
    bad, good = rng.normal(0, 1, 200), rng.normal(1, 2, 200)
    gap = rank(scored(failure=bad, successful=good))["gap/successful-failure"]
    reach = 1.96 * np.sqrt((bad.var() + good.var()) / 200)
    assert [gap["value"] - gap["low"], gap["high"] - gap["value"]] == pytest.approx(
        [reach] * 2, 0.1
    )


def test_tasks_that_disagree_widen_the_interval():
    scores = scored("a", failure=[0] * 9, successful=[1] * 9)
    kendall = rank(scores | scored("b", failure=[1] * 9, successful=[0] * 9))["kendall"]
    assert (kendall["low"], kendall["high"], kendall["tasks"]["a"]["low"]) == (-1, 1, 1)


def test_pearson_and_spearman_are_told_apart():
    assert correlations([1, 2, 3], [0, 0.1, 1]) == pytest.approx((0.9078413, 1))
    assert correlations([4, 8, 9], [4, 8, 9]) == pytest.approx((1, 1))
    assert correlations([1, 2, 3], [0.3, 0.1 + 0.2, 0.3]) == (0, 0)
    tied = [3, 1, 1, 2, 5]
    expected = scipy.stats.spearmanr(range(5), tied).statistic
    assert correlations(range(5), tied)[1] == pytest.approx(expected)


def test_alignment_is_a_mean_over_episodes_that_have_one():
    found = scored("a", successful=[(1, 1), (0, 1), correlations([4, 8], [0, 1])])
    figures = alignment(found | scored("b", successful=[(-0.4, 0.1)]))
    assert values(figures) == pytest.approx({"pearson": 0.2, "spearman": 0.7})


def test_confusion_is_sorted_and_leaves_empty_cells_out():
    cells = [("b", "b", 0.7), ("a", "a", 0.8), ("a", "a", 1), ("a", "b", 0.2), ("b", "a", 0.1)]
    whole = confusion(cells)
    assert (whole["tasks"], whole["matrix"]) == (["a", "b"], [[0.9, 0.2], [0.1, 0.7]])
    assert whole["margin"] == pytest.approx(0.8 - 0.15)
    partial = confusion(cells[:-1])
    assert (partial["matrix"][1][0], partial["off_diagonal"]) == (None, 0.2)
