"""What `fit` and `test` make of rows that a model chose or labelled."""

import pytest

import textpare
from tests import tiny
from textpare.data.example import Example
from textpare.data.provenance import fair_rows


def marked_rows(count):
    """Every fourth row is random."""
    rows = []
    for index, row in enumerate(tiny.topic_rows(count)):
        if index % 4 == 0:
            rows.append(row | {"chosen_by": " Random"})
        else:
            rows.append(row | {"chosen_by": "unsure"})
    return rows


def random_texts(rows):
    return {row["text"] for row in rows if row["chosen_by"] == " Random"}


@pytest.mark.parametrize(("by_person", "by_llm", "fair_count"), [(10, 10, 10), (9, 10, 19), (4, 5, 29)])
def test_the_fair_rows_are_the_best_kind_of_which_there_are_ten(by_person, by_llm, fair_count):
    rows = [Example("a")] * by_person + [Example("b", is_model_labelled=True)] * by_llm
    rows += [Example("c", is_chosen=True)] * 20
    assert fair_rows(rows).tolist() == [index < fair_count for index in range(len(rows))]


@pytest.mark.parametrize("preset", ["fast", "classifier"])
def test_every_row_trains_and_only_the_random_ones_are_scored(fit, preset):
    rows = marked_rows(160)
    result = fit(f"--config={preset}", f"--data.train={tiny.write_csv('rows.csv', rows)}")
    assert "160 train (cross-validated), 0 test" in result.err and "On 40 cross-validated training rows" in result.out
    assert {row["text"] for row in tiny.read_jsonl("run/splits/held_out.jsonl")} == random_texts(rows)


def test_hard_chosen_rows_do_not_lower_the_confidences(backbone):
    rows = marked_rows(400)
    for index, row in enumerate(rows):
        if row["chosen_by"] == "unsure":  # a text that tells nothing of its label
            row["text"] = f"the day {index}"
        else:
            row["label"] = row["label"] if index % 20 else "food"
    options = {"config": "fast", "overrides": {"model.backbone": backbone, "trainer.logger": False}}
    model = textpare.fit(rows, **options)
    fresh = tiny.topic_rows(300, seed=5)
    confidence = sum(answer.confidence for answer in model.predict(fresh)) / len(fresh)
    assert confidence == pytest.approx(model.metrics["val/accuracy"], abs=0.07)
    assert model.metrics["val/rows"] == 100 and model.metrics["accept/95/rows"] <= 100


def test_splits_that_are_asked_for_come_from_the_random_rows(fit, cli):
    rows = marked_rows(160)
    path = tiny.write_csv("rows.csv", rows)
    result = fit("--config=fast", f"--data.train={path}", "--data.test_share=0.075", "--data.validation_share=0.075")
    assert "136 train, 12 validation, 12 test" in result.err
    held_out = tiny.read_jsonl("run/splits/held_out.jsonl") + tiny.read_jsonl("run/predictions.jsonl")
    assert {row["text"] for row in held_out} < random_texts(rows)
    assert "A model chose 120 of these rows" in cli("test", "--run=run", f"--input={path}").out


def test_without_random_rows_the_summary_says_so_and_offers_no_threshold(fit, cli):
    rows = [row | {"chosen_by": "diverse"} for row in tiny.topic_rows(90)]
    result = fit("--config=fast", f"--data.train={tiny.write_csv('rows.csv', rows)}", "--data.test_share=0.2")
    assert "Too few are random" in result.err and "On 18 model-chosen test rows" in result.out
    assert "--min_confidence" not in result.out and "threshold" not in result.out
    assert "model-chosen" in cli("test", "--run=run").out  # the stored split keeps its marks


def test_validation_rows_that_are_all_marked_still_give_a_cascade(fit):
    rows = [row | {"labelled_by": "llm"} for row in tiny.topic_rows(40, seed=3)]
    result = fit(f"--data.validation={tiny.write_csv('rows.csv', rows)}", "--data.test_share=0")
    assert "On 40 model-labelled validation rows" in result.out and "The cascade sends" in result.out


def test_random_rows_from_suggest_are_cross_validated_and_a_plain_file_is_told_how(fit):
    rows = [row | {"chosen_by": "random"} for row in tiny.topic_rows(90)]
    assert "90 train (cross-validated)" in fit(f"--data.train={tiny.write_csv('rows.csv', rows)}", "--dry_run").err
    assert "--data.few_labels true scores every row" in fit("--dry_run").err


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda row: {"Text": row["text"], "Label": row["label"], "Chosen By": row["chosen_by"].upper()},
        lambda row: {"data": {"text": row["text"], "chosen_by": row["chosen_by"]}, "label": row["label"]},
    ],
)
def test_the_marks_are_found_after_a_spreadsheet_or_a_labelling_tool(fit, as_saved):
    path = tiny.write_jsonl("rows.jsonl", map(as_saved, marked_rows(60)))
    assert "only 15 random ones are scored" in fit(f"--data.train={path}", "--dry_run").err


def test_icl_chooses_and_scores_on_the_random_rows(fit_icl):
    rows = marked_rows(120)
    fit_icl(f"--data.train={tiny.write_csv('rows.csv', rows)}", config="icl")
    assert {row["text"] for row in tiny.read_jsonl("run/splits/held_out.jsonl")} == random_texts(rows)
