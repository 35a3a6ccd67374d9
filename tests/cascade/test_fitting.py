"""Fitting three stages of toy scorers from a table of their scores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from tests.cascade.toys import NAMES, TASK, WordScorer
from textpare.cascade.blend import Blend
from textpare.cascade.fitting import StageSpec, cross_validated_predictions, fit_cascade
from textpare.cascade.model import CascadeModel
from textpare.cascade.out_of_fold import OutOfFoldScores
from textpare.cascade.outcomes import held_out_outcomes
from textpare.cascade.threshold import SENDS_NO_ROW, LossBudget, Threshold
from textpare.data.batch import Batch
from textpare.data.example import Example

BUDGET = LossBudget(0.5)
SPECS = [
    StageSpec(name="small", scorer=WordScorer(0), blend_name="first", fixed_blend=Blend({"small": 1.0})),
    StageSpec(
        name="medium", scorer=WordScorer(1), blend_name="second", members=("first", "medium"), entry_threshold=BUDGET
    ),
    StageSpec(
        name="large", scorer=WordScorer(2), blend_name="third", members=("second", "large"), entry_threshold=BUDGET
    ),
]


def rows_of(count, weights=(1, 1, 1), seed=0):
    """Each row has three numbers, whose sum with these weights is the true log-odds of its label."""
    generator = np.random.default_rng(seed)
    numbers = generator.normal(size=(count, 3)) * [4, 2, 2]
    is_yes = generator.random(count) < expit(numbers @ weights)
    texts = [" ".join(f"{number:.4f}" for number in row) for row in numbers]
    return [Example(text, "yes" if yes else "no") for text, yes in zip(texts, is_yes, strict=True)]


def with_last_word(row, word):
    return replace(row, text=f"{row.text.rpartition(' ')[0]} {word}")


def table_of(rows, rows_of_last_stage=None):
    batches = [Batch.of(rows), Batch.of(rows), Batch.of(rows[:rows_of_last_stage])]
    outputs = [WordScorer(position).score(batch, None) for position, batch in enumerate(batches)]
    return OutOfFoldScores(rows, tuple(outputs))


def accuracy(answers, rows):
    return np.mean([answer.prediction == row.label for answer, row in zip(answers, rows, strict=True)])


def test_three_stages_are_nearly_as_right_as_the_last_on_every_row():
    cascade = fit_cascade(SPECS, table_of(rows_of(3000)), TASK)
    assert cascade.stages[2].blend.weights["large"] == pytest.approx(1, abs=0.15)
    model = CascadeModel(cascade=cascade)
    rows = rows_of(5000, seed=1)
    answers = model.answer(rows)
    shares = model.stage_shares(answers)
    assert 0.2 < shares["cascade/large_share"] < shares["cascade/medium_share"] < 0.8
    assert accuracy(answers, rows) > accuracy(model.run(Batch.of(rows), send_all=True), rows) - 0.015


def test_a_threshold_is_fitted_against_all_the_later_stages():
    """The second scorer knows nothing, and so is worth reaching only on the way to the third."""
    table = table_of(rows_of(3000, weights=(1, 0, 1)))
    two_stages = fit_cascade(SPECS[:2], OutOfFoldScores(table.rows, table.outputs[:2]), TASK)
    three_stages = fit_cascade(SPECS, table, TASK)
    assert two_stages.stages[0].threshold.value == SENDS_NO_ROW
    assert three_stages.stages[0].threshold.value > 1


def test_a_threshold_allows_for_the_later_thresholds():
    """Where the third stage is given no rows, its scores are no reason to leave the first."""
    specs = [*SPECS[:2], replace(SPECS[2], entry_threshold=Threshold("margin", SENDS_NO_ROW))]
    cascade = fit_cascade(specs, table_of(rows_of(3000, weights=(1, 0, 1))), TASK)
    assert cascade.stages[0].threshold.value == SENDS_NO_ROW


def test_no_row_is_sent_to_a_scorer_without_weight():
    cascade = fit_cascade(SPECS, table_of(rows_of(500, weights=(1, 1, -1))), TASK)
    assert cascade.stages[2].blend.weights["large"] == 0
    assert cascade.stages[1].threshold.value == SENDS_NO_ROW < cascade.stages[0].threshold.value


def test_unanswered_rows_do_not_shape_a_blend():
    rows = rows_of(400)
    with_failures = rows[:200] + [with_last_word(row, "fails") for row in rows[200:]]
    failed = fit_cascade(SPECS, table_of(with_failures), TASK)
    never_asked = fit_cascade(SPECS, table_of(rows, rows_of_last_stage=200), TASK)
    assert failed.stages[2].blend.weights == pytest.approx(never_asked.stages[2].blend.weights)


def test_a_scorers_bias_towards_a_label_becomes_the_blends_offsets():
    rows = [with_last_word(row, float(row.text.split()[2]) + 3) for row in rows_of(2000)]
    table = table_of(rows)
    plain = fit_cascade(SPECS, table, TASK)
    corrected = fit_cascade([*SPECS[:2], replace(SPECS[2], biased_member="large")], table, TASK)
    blend = corrected.stages[2].blend
    assert set(blend.weights) == {"second", "large"}
    assert blend.offsets[1] - blend.offsets[0] == pytest.approx(-3 * blend.weights["large"], abs=0.3)
    answers, plain_answers = (CascadeModel(cascade=cascade).answer(rows) for cascade in (corrected, plain))
    assert accuracy(answers, rows) > accuracy(plain_answers, rows) + 0.02


def test_a_label_that_training_never_saw_is_passed_over():
    rows = rows_of(200)
    with_unknown = fit_cascade(SPECS, table_of([Example("1 2 3", "maybe"), *rows]), TASK)
    assert with_unknown == fit_cascade(SPECS, table_of(rows), TASK)


def test_a_cross_validated_answer_does_not_depend_on_the_labels_of_its_group():
    rows = [replace(row, group=bytes([index % 20])) for index, row in enumerate(rows_of(200))]
    in_group = slice(0, None, 20)
    relabelled = list(rows)
    relabelled[in_group] = [replace(row, label="no" if row.label == "yes" else "yes") for row in rows[in_group]]

    def confidences(rows):
        def predict(cascade, batch, outputs):
            return CascadeModel(cascade=cascade).run(batch, send_all=True, known=outputs)

        answers = cross_validated_predictions(SPECS, table_of(rows), TASK, Batch.of(rows), predict)
        return [answer.confidence for answer in answers]

    before = confidences(rows)
    after = confidences(relabelled)
    assert before[in_group] == after[in_group] and before != after


def test_outcomes_of_a_stage_that_was_tried_on_fewer_rows_stand_for_more():
    rows = rows_of(2000)
    table = table_of(rows, rows_of_last_stage=500)
    cascade = fit_cascade(SPECS, table, TASK)
    outcomes = held_out_outcomes(cascade, SPECS, table)
    stages = [answer.stage for answer in CascadeModel(cascade=cascade).answer(rows)]
    assert (outcomes.weights == 1).sum() == sum(stage in NAMES[:2] for stage in stages)
    assert (outcomes.weights == 4).sum() == stages[:500].count("large") > 0
    mean_confidence = np.average(outcomes.confidences, weights=outcomes.weights)
    assert mean_confidence == pytest.approx(np.average(outcomes.is_right, weights=outcomes.weights), abs=0.03)
