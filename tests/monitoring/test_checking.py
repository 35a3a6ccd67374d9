"""`monitor`, as a function and as a command."""

import random
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import textpare
from tests import released, tiny
from tests.reporting.parsed_page import Page


def shifted(rows):
    return [row | {"text": f"{row['text']} earthquake aftershock"} for row in rows]


@pytest.fixture(scope="module")
def model(rare_run):
    return textpare.load(rare_run)


def test_rows_like_the_fits_raise_no_alarm_and_get_no_accuracy(model):
    results = [textpare.monitor(model, tiny.rare_rows(rows, seed=rows)) for rows in range(20, 2000, 200)]
    assert [result["reasons"] for result in results if result["drift"]] == []
    assert results[-1]["share/spam"] == pytest.approx(0.1, abs=0.02)
    assert not [key for key in results[-1] if "accuracy" in key or key.endswith("_low")]


def test_new_words_raise_it_and_are_listed_with_example_rows(model):
    rows = tiny.rare_rows(300, seed=1)
    result = textpare.monitor(model, shifted(rows[:150]) + rows[150:] + [{"text": " "}])
    assert result["drift"] and result["unfamiliar_share"] == 0.5 and result["blank_rows"] == 1
    assert {word["word"]: word["share"] for word in result["new_words"]} == {"earthquake": 0.5, "aftershock": 0.5}
    assert [example["index"] < 150 for example in result["examples"]] == [True] * 5


def test_a_changed_mix_of_labels_raises_it(model):
    result = textpare.monitor(model, tiny.rare_rows(300, rare_share=1, seed=1))
    assert any(reason.startswith("By the model, the share of 'spam' has gone from") for reason in result["reasons"])


def test_a_change_must_be_large_as_well_as_significant(model):
    rows = tiny.rare_rows(10_000, seed=1)
    assert not textpare.monitor(model, shifted(rows[:300]) + rows[300:])["drift"]
    few = textpare.monitor(model, shifted(rows[:5]))
    assert not few["drift"] and not few["enough_rows"]


def test_a_labelled_sample_gives_intervals_that_hold_the_truth(model):
    rows = tiny.rare_rows(2000, rare_share=0.25, seed=1)
    result = textpare.monitor(model, pd.DataFrame(rows)[["text"]], random.Random(0).sample(rows, 200))
    accuracy = np.mean(model.predict_columns(rows)["prediction"] == [row["label"] for row in rows])
    assert result["accuracy_low"] < accuracy < result["accuracy_high"] < result["accuracy_low"] + 0.15
    assert result["share/spam_low"] < 0.25 < result["share/spam_high"]


def test_a_row_from_suggest_stands_for_its_copies(model):
    rows = tiny.rare_rows(150, seed=1)
    pile = rows + [row for row in rows if row["label"] == "spam"] * 8
    labels = {row["text"]: row["label"] for row in rows}
    drawn = textpare.suggest([row["text"] for row in pile], rows=150, random_share=1)
    result = textpare.monitor(model, pile, [row | {"label": labels[row["text"]]} for row in drawn])
    assert result["share/spam"] == pytest.approx(0.5)


def test_a_text_that_was_sent_many_times_is_drawn_and_counted(model):
    rows = tiny.rare_rows(1000, seed=1)
    pile = rows + [next(row for row in rows if row["label"] == "spam")] * 1000
    labels = {row["text"]: row["label"] for row in rows}
    drawn = textpare.suggest([row["text"] for row in pile], rows=50, random_share=1)
    result = textpare.monitor(model, pile, [row | {"label": labels[row["text"]]} for row in drawn])
    assert pile[-1]["text"] in [row["text"] for row in drawn]
    assert 0.4 < result["share/spam_low"] < 0.55 < result["share/spam_high"] < 0.7


@pytest.mark.parametrize("part_rows", [200, 1000])
def test_it_is_counted_too_if_the_sample_is_of_a_random_part(model, part_rows):
    rows = tiny.rare_rows(2000, seed=1)
    pile = rows + [next(row for row in rows if row["label"] == "spam")] * 2000
    labels = {row["text"]: row["label"] for row in rows}
    part = random.Random(0).sample(pile, part_rows)
    drawn = textpare.suggest([row["text"] for row in part], rows=50, random_share=1)
    result = textpare.monitor(model, pile, [row | {"label": labels[row["text"]]} for row in drawn])
    assert 0.4 < result["share/spam_low"] < 0.55 < result["share/spam_high"] < 0.7


def test_a_perfect_score_on_few_test_rows_is_no_ground_for_an_alarm(fit):
    fit("--config=fast")
    rows = tiny.topic_rows(90, seed=1)
    sample = [row | {"label": other["label"]} for row, other in zip(rows[:8], rows[1:9], strict=True)] + rows[8:]
    result = textpare.monitor(textpare.load("run"), rows, sample)
    assert result["fit/accuracy"] == 1 > result["accuracy_high"] and not result["drift"]


def test_labels_that_have_changed_under_the_same_texts_raise_the_alarm(model):
    rows = tiny.rare_rows(1000, seed=1)
    sample = random.Random(0).sample(rows, 100)
    assert not textpare.monitor(model, rows, sample)["drift"]
    result = textpare.monitor(model, rows, [row | {"label": "spam"} for row in sample[:60]] + sample[60:])
    assert result["drift"] and result["accuracy_high"] < result["fit/accuracy"]
    assert result["reasons"][0].startswith("The accuracy has fallen")
    assert any(reason.startswith("By the labelled rows, the share of 'spam'") for reason in result["reasons"])


def test_a_sample_of_other_rows_is_refused(model):
    with pytest.raises(textpare.TextpareError, match="The new rows lack 100 of the 100 labelled texts"):
        textpare.monitor(model, tiny.rare_rows(300, seed=1), shifted(tiny.rare_rows(100, seed=2)))


def test_rows_that_a_model_chose_estimate_nothing(model):
    rows = tiny.rare_rows(100, seed=1)
    with pytest.raises(textpare.TextpareError, match="random rows that a person has labelled"):
        textpare.monitor(model, rows, [row | {"chosen_by": "unsure"} for row in rows])


def test_the_latest_period_raises_the_alarm_and_the_page_keeps_texts_as_text(rare_run, cli):
    rows = tiny.rare_rows(1400, seed=1)
    rows[-100:] = [row | {"text": f"{row['text']} a<script src=x> $\\x$ quake"} for row in rows[-100:]]
    days = [date(2024, 1, 1) + timedelta(index * 98 // 1400) for index in range(1400)]
    tiny.write_csv("new.csv", [row | {"Sent": f"{day:%d/%m/%Y}"} for row, day in zip(rows, days, strict=True)])
    flags = ["monitor", f"--run={rare_run}", "--input=new.csv", "--time_column=sent"]

    summary = cli(*flags, "--output=found.json").out
    result = tiny.read_json("found.json")
    assert [(period["rows"], period["drift"]) for period in result["periods"]] == [(100, False)] * 13 + [(100, True)]
    assert result["reasons"][0].startswith("In the week of 2024-04-01:") and summary.startswith("Drift")
    assert result == textpare.monitor(textpare.load(rare_run), "new.csv", time_column="sent")

    cli(*flags, "--output=found.html", "--period=month")
    page = Page("found.html")
    assert "By month" in page.text and page.tags.count("svg") == 4
    assert "script" not in page.tags and all(address.startswith("#") for address in page.addresses)
    assert "--overwrite" in cli(*flags, "--output=found.html", ok=False).error


@pytest.mark.parametrize(
    ("rows", "flags", "key"),
    [
        (tiny.TAG_ROWS, [], "share/food"),
        (tiny.score_rows(120), ["--data.task=regression"], "mean"),
        (tiny.pair_rows(120), [], "share/same"),
    ],
    ids=["tags", "scores", "pairs"],
)
def test_other_tasks_are_monitored(fit, cli, rows, flags, key):
    fit("--config=fast", "--data.train", tiny.write_jsonl("rows.jsonl", rows), *flags)
    tiny.write_jsonl("new.jsonl", shifted(rows))
    cli("monitor", "--run=run", "--input=new.jsonl", "--labelled=new.jsonl", "--output=found.html")
    result = textpare.monitor(textpare.load("run"), "new.jsonl", "new.jsonl")
    assert result["drift"] and result[f"{key}_low"] <= result[key] <= result[f"{key}_high"]
    assert "From 120 labelled rows" in Page("found.html").text


def test_an_export_is_monitored_as_its_run_is(trained, exported):
    rows = shifted(tiny.topic_rows(60, seed=1))
    assert textpare.monitor(textpare.load(exported), rows) == textpare.monitor(textpare.load(trained), rows)


def test_no_llm_is_asked_without_labels(fit_icl, server):
    fit_icl()
    server.asked.clear()
    assert textpare.monitor(textpare.load("run"), shifted(tiny.topic_rows(60, seed=1)))["drift"]
    assert not server.asked


def test_a_model_without_a_record_of_its_rows_says_so(cli, topics):
    run = released.FIXTURES / "format_2/classifier"
    assert "Fit it again" in cli("monitor", f"--run={run}", f"--input={topics}", ok=False).error
