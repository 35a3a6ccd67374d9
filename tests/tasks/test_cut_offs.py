"""A rare class's cut-off, and how its rows are ranked."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score, precision_recall_curve

from textpare.tasks.classes import Classification
from textpare.tasks.rarity import RECALL_LEVELS, ranking_metrics, rare_names


def calibrated_scores(rows, seed):
    """Return the true logits of two classes, of which the second has about 5% of the rows, and the targets."""
    generator = np.random.default_rng(seed)
    log_odds = generator.normal(-4.2, 1.8, rows)
    targets = (generator.random(rows) < 1 / (1 + np.exp(-log_odds))).astype(int)
    return np.column_stack([np.zeros(rows), log_odds]), targets


def decision_rule(**options):
    scores, targets = calibrated_scores(2000, seed=0)
    task = Classification(("ham", "spam"))
    return task.for_imbalance(task.labels_of(targets), **options).fitted(scores, targets)


def test_the_cut_off_comes_near_the_best_f1_on_fresh_rows():
    scores, targets = calibrated_scores(50_000, seed=1)
    best_f1 = max(f1_score(targets, scores[:, 1] > cut) for cut in np.linspace(-3, 0, 13))
    answers = decision_rule().answer_column(scores)
    assert f1_score(targets, answers == "spam") > best_f1 - 0.01 > f1_score(targets, scores[:, 1] > 0) + 0.05


def test_it_changes_no_probability_and_the_confidence_is_the_answers():
    rule = decision_rule()
    scores, _ = calibrated_scores(500, seed=1)
    probabilities = Classification(rule.labels).probabilities(scores)
    is_spam = rule.answer_column(scores) == "spam"
    assert np.array_equal(rule.probabilities(scores), probabilities)
    assert np.array_equal(is_spam, probabilities[:, 1] > rule.cut_off_by_label["spam"])
    assert rule.confidences(scores) == pytest.approx(np.where(is_spam, probabilities[:, 1], probabilities[:, 0]))


def test_balanced_weights_put_the_cut_off_at_the_classs_share():
    assert decision_rule(balanced=True).cut_off_by_label["spam"] == pytest.approx(0.05, abs=0.015)


def test_a_few_rows_that_happen_to_score_low_leave_the_earlier_stages_cut_off():
    rule = decision_rule()
    scores, _ = calibrated_scores(150, seed=1)
    is_among_lowest = scores[:, 1] < np.sort(scores[:, 1])[6]
    assert rule.fitted(scores, is_among_lowest.astype(int)).cut_off_by_label == rule.cut_off_by_label != {"spam": 0.5}


def test_common_classes_get_no_cut_off():
    task = Classification(("a", "b")).for_imbalance(["a"] * 80 + ["b"] * 20)
    assert task.fitted(*calibrated_scores(100, seed=0)) == Classification(("a", "b"), rare=[])
    assert rare_names(["a"] * 100 + ["b"] * 20 + ["c"] * 3 + ["d"] * 19) == ["d", "c"]


def test_average_precision_and_the_curve_are_scikit_learns_also_with_ties():
    scores, targets = calibrated_scores(1000, seed=0)
    tied = scores[:, 1].round()
    metrics = ranking_metrics(["spam"], tied[:, None], targets[:, None] > 0, ["spam"])
    assert metrics["class/spam/average_precision"] == pytest.approx(average_precision_score(targets, tied))
    precisions, recalls, _ = precision_recall_curve(targets, tied)
    for level in RECALL_LEVELS:
        assert metrics[f"class/spam/precision_at_{level}"] == pytest.approx(precisions[recalls >= level / 100].max())
