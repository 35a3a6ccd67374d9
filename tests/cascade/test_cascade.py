"""Running rows through three stages of toy scorers."""

import pytest
from scipy.special import expit

from tests.cascade.toys import RemoteScorer, batch_of, three_stages
from textpare.cascade.model import CascadeModel

SURE_AT_FIRST = "3 -9 -9"
SURE_AT_SECOND = "1 -4 9"
NEVER_SURE = "1 -1.5 2"
TEXTS = [NEVER_SURE, SURE_AT_FIRST, SURE_AT_SECOND]


def log_odds_as_probabilities(*log_odds):
    return pytest.approx(expit(log_odds).tolist())


def test_a_row_is_answered_by_the_first_stage_that_is_sure_of_it():
    model = CascadeModel(cascade=three_stages())
    answers = model.predict(TEXTS)
    assert [answer.stage for answer in answers] == ["large", "small", "medium"]
    assert [answer.prediction for answer in answers] == ["yes", "yes", "no"]
    assert [answer.probabilities["yes"] for answer in answers] == log_odds_as_probabilities(1.5, 3, -3)
    assert [scorer.seen for scorer in model.cascade.scorers] == [TEXTS, [NEVER_SURE, SURE_AT_SECOND], [NEVER_SURE]]
    assert model.stage_shares(answers) == pytest.approx({"cascade/medium_share": 2 / 3, "cascade/large_share": 1 / 3})


def test_a_row_has_the_baselines_of_the_stages_that_it_reached():
    never_sure, sure_at_first, _ = CascadeModel(cascade=three_stages()).predict(TEXTS)
    assert never_sure.baselines == {"small": "yes", "medium": "no", "large": "yes"}
    assert sure_at_first.baselines == {"small": "yes"}


def test_a_rows_answer_does_not_depend_on_the_rows_beside_it():
    model = CascadeModel(cascade=three_stages())
    assert model.predict(TEXTS) == [model.predict([text])[0] for text in TEXTS]


def test_without_the_cascade_every_row_reaches_the_last_stage():
    answers = CascadeModel(cascade=three_stages()).predict(TEXTS, cascade=False)
    assert {answer.stage for answer in answers} == {"large"}
    assert [answer.probabilities["yes"] for answer in answers] == log_odds_as_probabilities(1.5, -15, 6)


def test_an_unanswered_row_keeps_the_answer_of_the_stage_before():
    failed_last, failed_in_between = CascadeModel(cascade=three_stages()).predict(["1 -0.5 fails", "0.5 fails -3"])
    assert (failed_last.stage, failed_last.status, failed_last.prediction) == ("large", "timeout", "yes")
    assert failed_last.confidence == pytest.approx(expit(0.5))
    assert (failed_in_between.stage, failed_in_between.status) == ("large", "ok")
    assert failed_in_between.probabilities["yes"] == pytest.approx(expit(-2.5))


def test_a_blank_row_goes_no_further():
    model = CascadeModel(cascade=three_stages())
    (answer,) = model.predict([""])
    assert (answer.stage, answer.status) == ("small", "empty_text")
    assert model.cascade.scorers[1].seen == []


def test_known_outputs_are_not_worked_out_again():
    cascade = three_stages()
    batch = batch_of(*TEXTS)
    known = [scorer.score(batch, None) for scorer in three_stages().scorers[:2]]
    results = cascade.run(batch, known=known)
    assert [result.rows.tolist() for result in results] == [[0, 1, 2], [0, 2], [0]]
    assert [scorer.seen for scorer in cascade.scorers] == [[], [], [NEVER_SURE]]


def test_a_stage_outside_the_model_folder_can_be_left_out():
    model = CascadeModel(cascade=three_stages(RemoteScorer))
    local = CascadeModel(cascade=model.cascade.without_external_stages())
    assert model.calls_llm and not local.calls_llm
    (answer,) = local.predict([NEVER_SURE])
    assert (answer.stage, answer.prediction) == ("medium", "no")
    assert "None of the first 2 rows would go to the LLM" in model.plan(batch_of(SURE_AT_FIRST, SURE_AT_SECOND), 100)
