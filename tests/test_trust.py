"""Thresholds that hold on new rows, and splits that near-copies and groups do not cross."""

import random

import numpy as np
import pytest

import textpare
from tests import tiny
from textpare.data.example import Example
from textpare.data.near_copies import grouped
from textpare.data.prediction import Outcomes, Prediction
from textpare.datamodules.minimized import MinimizedData
from textpare.linear.features import Batch
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.acceptance import choose_thresholds, shortfalls
from textpare.tasks.classes import Classification
from textpare.tasks.metrics import score


def outcomes(rows, generator):
    confidence = 1 - generator.beta(0.5, 3, rows) / 2
    return Outcomes(confidence, generator.random(rows) < confidence, np.ones(rows))


@pytest.mark.parametrize("rows", [100, 400, 3000])
def test_nine_in_ten_thresholds_hold_on_fresh_rows(rows):
    generator = np.random.default_rng(0)
    fresh, held = outcomes(200_000, generator), []
    for _ in range(100):
        for aim, threshold in choose_thresholds(outcomes(rows, generator)).items():
            if threshold is not None:
                held.append(fresh.right[fresh.confidence >= threshold].mean() >= int(aim) / 100)
    assert np.mean(held) >= 0.9 and len(held) >= {100: 1, 400: 80, 3000: 150}[rows]


def test_too_few_rows_are_said_to_be_with_the_number_that_would_do(fit):
    perfect = Outcomes(np.full(30, 0.9), np.ones(30, bool), np.ones(30))
    assert (thresholds := choose_thresholds(perfect)) == {"95": None, "99": None}
    needed = shortfalls(perfect, thresholds)
    assert 72 <= needed["accept/95/rows_needed"] <= 95 and 368 <= needed["accept/99/rows_needed"] <= 480
    assert "too few to promise a threshold: it would take about" in fit("--config=fast").out


def noise_rows(count, words):
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(3000)]
    return [{"text": " ".join(chance.choices(vocabulary, k=words)), "label": "abcd"[at % 4]} for at in range(count)]


def tripled(rows):
    forms = ("Case {number}: {text}", "Fwd: {text} #47", "{text} (order 1{number})")
    return [row | {"text": form.format(number=4000 + at, **row)} for form in forms for at, row in enumerate(rows)]


@pytest.mark.parametrize("words", [4, 12, 60])
def test_near_copies_do_not_flatter_the_scores(backbone, words):
    """The labels have nothing to do with the texts."""
    model = textpare.fit(
        tripled(noise_rows(300, words)),
        config="fast",
        overrides={"model.backbone": str(backbone), "trainer.logger": False},
    )
    assert model.metrics["test/accuracy"] < 0.5 and model.metrics["val/accuracy"] < 0.5


def test_near_copies_share_the_teachers_fold():
    rows = grouped([Example(**row) for row in tripled(noise_rows(40, 12))])
    task = Classification(list("abcd"))
    trainer = LinearTrainer(Batch.of(rows), task.targets([row.label for row in rows]), task)
    assert (trainer.folds.reshape(3, -1) == trainer.folds[:40]).all() and len(set(trainer.folds)) == 5
    assert [trainer.cross_fit().fold(row.text) for row in rows] == trainer.folds.tolist()


LONG = noise_rows(1, 80)[0]["text"]
REQUEST = "I would like to close the savings account that I opened with you last spring"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("turn the lights on", "turn the lights off", False),
        ("I gave it 1 star", "I gave it 5 star", False),
        ("I get error 404", "I get error 500", False),
        ("learn C++", "learn C#", False),
        ("good :)", "good :(", False),
        (f"{REQUEST} 😀", f"{REQUEST} 😡", False),
        (REQUEST, f"No way {REQUEST}", False),
        (REQUEST, f"Hi, {REQUEST}", True),
        ("[ID-48213] my card is lost", "my card is lost. Ticket 12", True),
        ("my card is lost #12", "my card is lost [JIRA-1234]", True),
        ("my card works", "my card never works", False),
        (REQUEST, REQUEST.replace("close", "keep"), False),
        (REQUEST, REQUEST.replace("would", "would not"), False),
        ("my card is lost", "RE: Fwd: My card is lost! #48213", True),
        (REQUEST, f"Hello there, {REQUEST}. Many thanks", True),
        (LONG, LONG.replace(LONG.split()[40], "changed"), True),
    ],
)
def test_what_counts_as_a_copy(first, second, same):
    one, other = grouped([Example(first), Example(second)])
    assert (one.group is not None and one.group == other.group) == same


def test_near_copies_across_given_splits_are_reported(fit):
    rows = tiny.topic_rows(90)
    tiny.write_csv("test.csv", [row | {"text": f"Fwd: {row['text']}"} for row in rows[:7]])
    assert "7 test rows have a near-copy" in fit("--config=fast", "--data.test=test.csv").err


def test_a_group_stays_on_one_side(fit):
    rows = [row | {"Customer": f"c{at // 5}" if at < 180 else ""} for at, row in enumerate(tiny.topic_rows(200))]
    customers = {row["text"]: row["Customer"] for row in rows}
    dataset = MinimizedData(train=tiny.write_csv("rows.csv", rows), group_column="customer").dataset
    sides = [{customers[text] for text in dataset.texts(split)} - {""} for split in ("train", "validation", "test")]
    assert all(sides) and sum(map(len, sides)) == 36
    assert "Did you mean 'Customer'" in fit("--data.train=rows.csv", "--data.group_column=custmer", ok=False).error
    tiny.write_csv("one.csv", [row | {"Customer": "c"} for row in rows])
    assert "too few or too large" in fit("--data.train=one.csv", "--data.group_column=Customer", ok=False).error


def test_validation_folds_share_no_row_and_leave_the_test_rows():
    tiny.write_csv("rows.csv", tiny.topic_rows(300))
    folds = [MinimizedData(train="rows.csv", validation_fold=fold).dataset for fold in range(4)]
    assert len({text for one in folds for text in one.texts("validation")}) == 4 * 30
    assert all(one.test == folds[0].test and len(one.train) == 240 for one in folds)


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


def test_copies_do_not_narrow_an_interval():
    def width(rows):
        answers = [Prediction("a", 1.0)] * len(rows)
        metrics = score(grouped([Example(**row) for row in rows]), answers, "test", Classification(list("abcd")))
        return metrics["test/accuracy_high"] - metrics["test/accuracy_low"]

    assert width(tripled(noise_rows(100, 12))) == pytest.approx(width(noise_rows(100, 12)), rel=0.15)
