"""What is fitted on held-out rows, even where they are few or missing."""

import random

import pytest

import textpare
from tests import tiny
from tests.tiny import noise_rows, read_json


def test_the_linear_model_and_baseline_learn_from_validation_rows_once_the_blend_is_fitted(fit):
    tiny.write_csv(
        "validation.csv", [{"text": f"quinoa {n}", "label": "sport"} for n in "abcdef"] + tiny.topic_rows(9, seed=5)
    )
    fit("--data.validation=validation.csv", "--data.test_share=0")
    fit("--data.validation=validation.csv", "--data.test_share=0", "--data.refit=false", "--run=unfitted")
    assert read_json("run/metrics.json") == read_json("unfitted/metrics.json")  # scored before the refit
    assert "baseline/linear/macro_f1" in read_json("run/metrics.json")
    (refitted,), (unfitted,) = (textpare.load(run).predict(["quinoa"]) for run in ("run", "unfitted"))
    assert refitted.baselines["linear"] == refitted.prediction == "sport"
    assert refitted.probabilities["sport"] > unfitted.probabilities["sport"] + 0.2


@pytest.mark.parametrize("flags", [["--data.few_labels=false"], ["--data.blend=false"]])
def test_a_handful_of_rows_still_fits(fit, flags):
    assert "no validation rows" in fit("--data.train", tiny.write_csv("few.csv", tiny.topic_rows(4)), *flags).err
    assert textpare.load("run").predict(["soup"])[0].status == "ok"


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_one_validation_row_is_enough_to_finish(fit, task):
    rows = tiny.score_rows(12) if task == "regression" else tiny.topic_rows(60)
    assert (
        "1 validation"
        in fit(
            "--data.train", tiny.write_csv("rows.csv", rows), "--data.max_validation_rows=1", f"--data.task={task}"
        ).err
    )


def test_tags_thresholds_are_not_scored_on_the_rows_that_set_them(backbone):
    chance = random.Random(0)
    rows = [row | {"label": chance.sample("abcdefgh", chance.randint(1, 2))} for row in noise_rows(660, 8)]
    overrides = {"model.backbone": str(backbone), "trainer.logger": False}
    metrics = textpare.fit(rows[:60], test=rows[60:], config="fast", overrides=overrides).metrics
    assert metrics["val/macro_f1_low"] < metrics["test/macro_f1"]
