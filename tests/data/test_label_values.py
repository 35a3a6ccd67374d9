"""Label cells as classes or scores, and which task they make."""

import json
from pathlib import Path

import pytest

from tests import tiny
from tests.data.files import TOPIC_ROWS, delimited, jsonl_text, save, workbook
from tests.tiny import read_jsonl
from textpare.data.label_values import infer_task, named_label
from textpare.errors import TextpareError


def test_minus_one_is_remarked_on_and_all_minus_one_is_no_labels(fit, cli, trained):
    Path("some.jsonl").write_text(
        jsonl_text({"text": text, "label": index % 4 - 1} for index, (text, _) in enumerate(TOPIC_ROWS))
    )
    assert "'no label'" in fit("--data.train=some.jsonl", "--dry_run").err
    Path("withheld.jsonl").write_text(jsonl_text({"text": text, "label": -1} for text, _ in TOPIC_ROWS))
    assert "has no labels" in fit("--data.test=withheld.jsonl", "--dry_run").err
    assert "has no labels" in cli("test", "--run", trained, "--input=withheld.jsonl", ok=False).error


def test_withheld_labels_are_known_though_some_training_rows_have_minus_one(dry_run):
    Path("some.jsonl").write_text(
        jsonl_text({"text": text, "label": index % 4 - 1} for index, (text, _) in enumerate(TOPIC_ROWS))
    )
    Path("withheld.jsonl").write_text(jsonl_text({"text": text, "label": -1} for text, _ in TOPIC_ROWS))
    assert "has no labels" in dry_run("some.jsonl", "--data.test=withheld.jsonl").err


def test_labels_are_kept_as_typed(fit, cli):
    labels = ["NA", "None", "null", "no", "007", "7", "1.10", "1.1"]
    fit("--data.train", tiny.write_csv("typed.csv", tiny.topic_rows(40, labels)))
    cli("predict", "--run=run", "--input=typed.csv", "--output=out.jsonl", "--probabilities")
    rows = read_jsonl("out.jsonl")
    assert list(rows[0]["probabilities"]) == sorted(labels) and [row["label"] for row in rows[:8]] == labels


def test_spellings_of_one_label_are_merged(check):
    notices = check(tiny.write_csv("spam.csv", tiny.topic_rows(40, ["Spam", "spam ", "SPAM", "ham"]))).err
    assert "2 labels in train" in notices and "'Spam' = 'spam' = 'SPAM'" in notices
    rows = tiny.topic_rows(40, [1.0, "1", 1, "1.0", 2])
    assert "2 labels in train: 1 (" in check(save("whole.jsonl", "\n".join(map(json.dumps, rows)))).err
    assert (
        "2 labels in train: 1 ("
        in check(save("whole.xlsx", workbook([["text", "label"], *(list(row.values()) for row in rows)]))).err
    )


def test_scores_with_a_decimal_comma(fit_icl, server):
    server.script = lambda _: "1"
    save("comma.csv", delimited([[f"text {n}", f"{n},5"] for n in range(12)], ("text", "score"), delimiter=";"))
    fit_icl("--data.train=comma.csv", "--data.test=comma.csv", "--data.policy=flat")
    assert [row["label"] for row in read_jsonl("run/predictions.jsonl")] == [n + 0.5 for n in range(12)]
    save("typo.csv", Path("comma.csv").read_text() + "text;n/a\n")
    assert "line 14" in fit_icl("--data.train=typo.csv", ok=False).error


@pytest.mark.parametrize(
    ("labels", "column", "task"),
    [
        (["chat", "chien", "oiseau"], "target", "generation"),
        (["spam", "ham"] * 3, "target", "classification"),
        (["0", "1", "2"], "target", "classification"),
        (["the card is lost", "the card has not come", "a top-up failed"], "intent", "classification"),
        (["The firm cut its forecast.", "The striker scored twice."], "text", "generation"),
    ],
)
def test_targets_are_told_from_classes(labels, column, task):
    assert infer_task(labels, paired=False, column=column) == task


@pytest.mark.parametrize(("value", "label"), [(" SPAM", "spam"), (False, "no"), (7, "007"), ("1.0", "1")])
def test_a_flag_names_a_label_in_any_spelling(value, label):
    assert named_label(value, ["spam", "no", "007", "1"], "--keep") == label


def test_an_unquoted_number_that_fits_two_labels_is_refused():
    with pytest.raises(TextpareError, match=r"In --data.order, 1 could be any of 1, 01\. Put it in quotes"):
        named_label(1, ["01", "1"], "--data.order")
