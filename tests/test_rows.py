"""Awkward rows."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import textpare
from tests import tiny
from tests.tiny import read_csv, read_json, read_jsonl
from textpare.context import annotation
from textpare.data.example import Example
from textpare.data.splits import draw, subsample
from textpare.text.cleaning import clean

SHARES = {"test": 0.1, "validation": 0.1}


@pytest.fixture
def minimize(cli, backbone, pipeline):
    def run(texts, recipe):
        Path("in.jsonl").write_text(
            "\n".join(json.dumps({"text": text, "label": n % 2}) for n, text in enumerate(texts))
        )
        flags = ["--backbone", backbone, "--spacy_pipeline", pipeline, "--overwrite"]
        result = cli("minimize", "--input=in.jsonl", f"--recipe={recipe}", "--output=out.jsonl", *flags)
        return [row["text"] for row in read_jsonl("out.jsonl")], result.err

    return run


def test_missing_texts_and_labels(fit, cli):
    rows = tiny.topic_rows(30)
    rows[1]["text"], rows[4]["label"], rows[6]["text"] = "", "", "  "
    notices = fit("--data.train", tiny.write_csv("holes.csv", rows)).err
    assert "2 rows with no text: line 3, 8" in notices and "1 rows with no label: line 6" in notices
    cli("predict", "--run=run", "--input=holes.csv", "--output=out.csv")
    answered = read_csv("out.csv")
    assert [row["text"] for row in answered] == [row["text"] for row in rows]
    assert [n for n, row in enumerate(answered) if row["status"] != "ok"] == [1, 6]


@pytest.mark.parametrize("recipe", ["nouns:5", "rake:5", "tfidf:5"])
def test_a_text_without_features_falls_back_to_its_leading_tokens(recipe, minimize):
    minimized, notices = minimize(["", "the of and", "!!!", "the dog"], recipe)
    assert minimized == ["", "the of and", "!!!", "dog"]
    assert "3 texts had none of the recipe's features" in notices


def test_rare_classes_stay_in_training_and_are_listed(fit):
    rows = [*tiny.topic_rows(300, [f"label{n}" for n in range(60)]), {"text": "the only one", "label": "a-loner"}]
    notices = fit("--data.train", tiny.write_csv("rare.csv", rows), "--data.few_labels=false").err
    assert "241 train, 30 validation, 30 test" in notices
    assert "31 classes are trained but not evaluated, having no held-out row: a-loner" in notices
    assert len(textpare.load("run").labels) == 61


@pytest.mark.parametrize("flags", [["--data.few_labels=false"], ["--data.blend=false"]])
def test_a_handful_of_rows_still_fits(fit, flags):
    assert "no validation rows" in fit("--data.train", tiny.write_csv("few.csv", tiny.topic_rows(4)), *flags).err
    assert textpare.load("run").predict(["soup"])[0].status == "ok"


def test_duplicates_stay_on_one_side_and_given_overlap_is_reported(fit):
    rows = tiny.topic_rows(45)
    tiny.write_csv("twice.csv", rows + [row | {"text": f" {row['text'].upper()}"} for row in rows])
    assert "45 rows are duplicates" in fit("--data.train=twice.csv").err
    assert set(Counter(row["text"].strip().lower() for row in read_jsonl("run/predictions.jsonl")).values()) == {2}
    assert (
        "6 test rows have a text that is also in train"
        in fit("--data.test", tiny.write_csv("test.csv", rows[:6]), "--dry_run").err
    )


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from("abcd")), min_size=1, max_size=120), st.integers(0, 5))
def test_a_drawn_split_loses_no_row_and_shares_no_text(rows, seed):
    examples = [Example(str(text), label) for text, label in rows]
    splits = draw(examples, SHARES, seed)
    assert splits == draw(examples, SHARES, seed)
    assert Counter(row for part in splits.values() for row in part) == Counter(examples)
    assert sum(len({row.text for row in part}) for part in splits.values()) == len({row.text for row in examples})
    assert {row.label for row in splits["train"]} == {row.label for row in examples}


def test_splits_and_samples_are_stratified():
    examples = [Example(str(n), "a" if n < 700 else "b") for n in range(1000)]
    splits = draw(examples, SHARES, 0)
    assert [Counter(row.label for row in splits[name]) for name in SHARES] == [{"a": 70, "b": 30}] * 2
    assert splits["test"] != draw(examples, SHARES, 1)["test"]
    assert Counter(row.label for row in subsample(examples, 100, 0)) == {"a": 70, "b": 30}


def test_a_label_that_training_never_saw_counts_as_wrong(fit, cli):
    tiny.write_csv("test.csv", [*tiny.topic_rows(9, seed=4), {"text": "soup", "label": "new"}])
    for result in (
        fit("--data.test=test.csv", "--data.validation=test.csv", "--data.refit=false"),
        cli("test", "--run=run", "--input=test.csv"),
    ):
        assert "training never saw, and count as wrong: new" in result.err
    assert (
        read_json("run/metrics.json")["test/accuracy"]
        == read_json("run/evals/test-1/metrics.json")["test/accuracy"]
        == pytest.approx(0.9)
    )


@pytest.mark.parametrize("recipe", ["first+last+nouns:3+rake:3+tfidf:3", "evidence", "head+tail"])
def test_huge_and_degenerate_texts_are_analysed_within_bounds(recipe, minimize, monkeypatch):
    lengths, annotate = [], annotation._annotate

    def noting(folder, layer, texts):
        lengths.extend(len(run) for text in texts for run in [text[::350], *text.split()])
        return annotate(folder, layer, texts)

    monkeypatch.setattr(annotation, "_annotate", noting)
    texts = [
        "Soup first. " + "The day was good. " * 300_000 + "Bread last.",
        "!" * 50_000,
        "😀" * 50_000,
        " ".join(f"w{n}x" for n in range(20_000)),
    ]
    minimized, _ = minimize(texts, recipe)
    assert all(0 < len(tiny.wordpiece().encode(text)) <= 64 for text in minimized)
    assert max(lengths, default=0) <= 60  # spaCy saw no long run, and no text of much over 20,000 characters
    assert recipe == "evidence" or ("Soup first" in minimized[0] and "Bread last" in minimized[0])


def test_odd_characters_and_markup(minimize, trained):
    texts = ["nul\0soup", "lone \ud800 soup", "good<br /><br />soup &amp; bread", "我们喜欢面包", "مرحبا بالعالم"]
    assert minimize(texts, "tfidf:9")[0][:3] == ["nul soup", "lone soup", "good bread soup"]
    assert [row.status for row in textpare.load(trained).predict(texts)] == ["ok"] * 5
    assert clean("a < b and c > d, <me@example.org> &copy=1") == "a < b and c > d, <me@example.org> &copy=1"


def test_a_lone_surrogate_survives_fit_and_predict(fit, cli):
    rows = [row | {"text": row["text"] + " \ud83d\0"} for row in tiny.topic_rows(30)]
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, rows)))
    fit("--data.train=odd.jsonl")
    for suffix in ("csv", "parquet", "xlsx", "jsonl"):
        cli("predict", "--run=run", "--input=odd.jsonl", f"--output=out.{suffix}")
    assert [row["text"] for row in read_jsonl("out.jsonl")] == [row["text"] for row in rows]


@pytest.mark.parametrize(
    "text", ["我们喜欢足球比赛。", "Der Hund läuft schnell über die Straße und bellt dabei sehr laut."]
)
def test_english_only_features_warn_on_other_languages(text, minimize):
    assert "do not look English" in minimize([text] * 9, "rake:5")[1]
    assert "English" not in minimize([text] * 9, "evidence")[1]


def test_rake_phrases_through_the_command_line(minimize):
    assert minimize(["refund. refund. login broken -- reset failed ?!?!"], "rake:9")[0] == [
        "reset failed login broken refund"
    ]


def test_predict_wants_a_list_of_texts(trained):
    model = textpare.load(trained)
    assert model.predict([]) == [] and model.predict([None])[0].status == "empty_text"
    for wrong in ("one text", [5]):
        with pytest.raises(textpare.TextpareError):
            model.predict(wrong)


def test_styles_scripts_and_comments_are_no_features_and_comparisons_are_text():
    page = "<style>p {color: red}</style><!-- a\nnote --><td nowrap><o:p>a <b and c> d</o:p><button>go</button>"
    assert clean(page) == "a <b and c> d go"
    assert len(clean("<style>" * 20_000 + "<!--" * 20_000)) < 110_000
