"""A fit with a rare class: what it answers, and what its summary and its report say."""

import shutil

import numpy as np
import pytest

import textpare
from tests import tiny
from tests.reporting.parsed_page import Page
from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.tasks.classes import Classification
from textpare.tasks.metrics import score

FRESH = tiny.rare_rows(3000, seed=1)
IS_SPAM = np.array([row["label"] == "spam" for row in FRESH])


def test_the_rare_class_is_answered_below_one_half_and_its_probabilities_stay_calibrated(rare_run):
    cut_off = tiny.read_json(rare_run / "metrics.json")["cut_off/spam/linear"]
    predictions = textpare.load(rare_run).predict(FRESH)
    probabilities = np.array([prediction.probabilities["spam"] for prediction in predictions])
    assert 0.1 < cut_off < 0.45
    assert [prediction.prediction == "spam" for prediction in predictions] == list(probabilities > cut_off)
    assert probabilities.mean() == pytest.approx(IS_SPAM.mean(), abs=0.02)


def test_the_summary_and_the_report_show_the_rare_class_first_and_the_constant_answer(rare_run, cli):
    shutil.copytree(rare_run, "run")
    summary = cli("test", "--run=run").out
    metrics = tiny.read_json("run/evals/test-1/metrics.json")
    assert metrics["baseline/constant/accuracy"] == pytest.approx(0.9)
    assert 0.2 < metrics["test/class/spam/average_precision"] < metrics["test/class/ham/average_precision"]
    assert summary.index("\nspam ") < summary.index("\nham ")
    for words in (
        "constant",
        "average precision",
        "'spam' is rare: 10.0%",
        "Its cut-off",
        "--min_recall spam=0.9 finds",
    ):
        assert words in summary

    cli("report", "run", "--output=report.html")
    text = Page("report.html").text
    assert "Its cut-off" in text and "--min_recall spam=0.8" in text
    assert text.index("Confusion matrix") < text.index("By class") < text.index("The most confident errors")
    assert "Precision against recall" in text and "The best constant answer gets" in text


@pytest.mark.parametrize("preset", ["fast", "classifier"])
def test_class_weights_find_more_of_the_rare_class_in_every_stage(fit, rare_run, preset):
    rows = f"--data.train={rare_run.parent / 'mail.csv'}"
    fit(f"--config={preset}", rows, "--model.class_weights=balanced", "--data.validation_share=0.2")
    plain_recall = np.mean(textpare.load(rare_run).predict_columns(FRESH)["prediction"][IS_SPAM] == "spam")
    for cascade in (True, False):
        answers = textpare.load("run").predict_columns(FRESH, cascade=cascade)["prediction"]
        assert np.mean(answers[IS_SPAM] == "spam") > plain_recall + 0.1


def test_few_rows_of_a_rare_class_are_cross_validated_and_test_rows_are_kept(fit):
    result = fit("--data.train", tiny.write_csv("mail.csv", tiny.rare_rows(300)))
    metrics = tiny.read_json("run/metrics.json")
    assert "too few of the rare class" in result.err
    assert (metrics["val/rows"], metrics["test/rows"]) == (270, 30)
    assert "--min_recall spam=0.9 would take 36 held-out rows of it, and the fit had 27." in result.out


def test_the_papers_method_gets_no_cut_off(fit):
    fit("--data.train", tiny.write_csv("mail.csv", tiny.rare_rows(200)), "--data.blend=false", "--data.recipe=head")
    assert not [key for key in tiny.read_json("run/metrics.json") if key.startswith("cut_off/")]


def test_a_constant_answer_is_never_perfect_in_a_resample_that_lacks_the_rare_class():
    rows = [Example(str(index), "ham" if index else "spam") for index in range(50)]
    metrics = score(rows, [Prediction(row.label, 1.0) for row in rows], "test", Classification(("ham", "spam")))
    assert metrics["baseline/constant/macro_f1_high"] == metrics["test/macro_f1_low"] == 0.5
