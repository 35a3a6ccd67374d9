from pathlib import Path

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import textpare
from tests import tiny
from tests.labelling.piles import unlabelled
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.table import open_table
from textpare.data.reader import Labelled


@pytest.fixture
def suggest(cli, backbone):
    tiny.write_csv("pile.csv", unlabelled(150))
    return lambda *flags, ok=True: cli("suggest", "--input=pile.csv", f"--backbone={backbone}", *flags, ok=ok)


def fill_in(path):
    rows = [row | {"label": tiny.topic_of(row["text"])} for row in tiny.read_csv(path)]
    tiny.write_csv(path, rows)
    return rows


def test_batches_that_are_filled_in_lead_to_the_next_and_to_a_fit(suggest, cli, backbone):
    assert "Wrote 40 rows to batches/1.csv: 32 diverse, 8 random." in suggest("--output=batches/1.csv", "--rows=40").out
    empty = tiny.read_csv("batches/1.csv")
    assert list(empty[0]) == ["id", "text", "label", "suggestion", "chosen_by"]
    assert {row["label"] + row["suggestion"] for row in empty} == {""}
    first = fill_in("batches/1.csv")

    suggest("--output=second.csv", "--rows=20", "--labelled", "batches")
    second = fill_in("second.csv")
    pd.DataFrame(second).assign(note="mine").to_excel("batches/2.xlsx", index=False)
    Path("batches/~$2.xlsx").write_text("Excel's lock")
    assert len({row["id"] for row in first + second}) == 60
    assert {(row["chosen_by"], bool(row["suggestion"])) for row in second} == {("random", False), ("unsure", True)}

    fit = cli("fit", "--config=fast", *tiny.fit_flags(backbone, "batches"), "--run=run")
    assert "On 12 cross-validated training rows" in fit.out


def test_no_copy_or_near_copy_of_a_row_that_is_done_is_offered(suggest):
    texts = [row["text"] for row in unlabelled(12)]
    copies = [variant for text in texts for variant in (text, text.upper(), f"RE: {text}", f"{text} #12345")]
    tiny.write_csv("pile.csv", [{"text": text} for text in [*copies, " "]])
    tiny.write_csv("done.csv", [{"text": text, "label": tiny.topic_of(text)} for text in texts[:5]])
    for share in (0, 0.5, 1):
        result = suggest("--output=next.csv", "--overwrite", "--labelled=done.csv", f"--random_share={share}")
        offered = [row["text"].lower() for row in tiny.read_csv("next.csv")]
        assert sorted(index for row in offered for index, text in enumerate(texts) if text in row) == [*range(5, 12)]
        assert "Found only 7 rows" in result.err
    all_done = suggest("--output=last.csv", "--labelled", "done.csv", "next.csv", ok=False)
    assert "No row is left" in all_done.error


def test_random_rows_need_no_model_and_do_not_depend_on_the_files_order(cli):
    rows = unlabelled(60)
    for name, ordered in (("a", rows), ("b", rows[::-1])):
        tiny.write_csv(f"{name}.csv", ordered)
        cli("suggest", f"--input={name}.csv", f"--output={name}.jsonl", "--rows=9", "--random_share=1", "--backbone=-")
    assert tiny.read_jsonl("a.jsonl") == tiny.read_jsonl("b.jsonl")


def test_tags_that_are_typed_in_several_ways_are_the_same_tags(suggest):
    cells = ['["food", "tech"]'] * 6 + ["food", "[food, tech]", "[“tech”]", "[]"]
    tiny.write_csv("done.csv", [row | {"label": cell} for row, cell in zip(unlabelled(10), cells, strict=True)])
    rows = Labelled.read(open_table("done.csv"), ColumnChoice()).examples
    assert [row.label for row in rows[5:]] == [("food", "tech"), ("food",), ("food", "tech"), ("tech",), ()]
    assert "Task: multi_label" in suggest("--output=next.csv", "--labelled=done.csv", "--random_share=1").err


def test_a_draw_from_a_batch_keeps_the_batchs_marks(suggest):
    suggest("--output=batch.csv", "--rows=20")
    suggest("--input=batch.csv", "--output=again.csv", "--rows=20", "--random_share=1")
    assert all(row["chosen_by"] == row["input_chosen_by"] for row in tiny.read_csv("again.csv"))


def test_columns_that_fit_would_take_for_the_label_are_renamed_and_formulas_stay_text(suggest):
    extras = {"Label": "old", "label_text": "old", "prediction": "old", "status": "ok", "note": "=1+1"}
    tiny.write_csv("pile.csv", [row | extras for row in unlabelled(20)])
    suggest("--output=next.csv", "--rows=3")
    (row, *_) = tiny.read_csv("next.csv")
    assert list(row)[2:5] == ["input_Label", "input_label_text", "input_prediction"] and row["note"] == "'=1+1"


@pytest.mark.parametrize(
    ("rows", "flags", "suggestion_type"),
    [
        (tiny.tag_rows(90), [], list),
        (tiny.score_rows(90), ["--task=regression"], float),
        (tiny.pair_rows(90), [], str),
    ],
)
def test_tags_scores_and_pairs_get_suggestions_of_their_kind(cli, backbone, rows, flags, suggestion_type):
    tiny.write_jsonl("rows.jsonl", rows[:40] + [row | {"label": None} for row in rows[40:]])
    files = ["--input=rows.jsonl", "--labelled=rows.jsonl", "--output=next.parquet"]
    cli("suggest", *files, "--rows=10", "--random_share=0", f"--backbone={backbone}", *flags)
    offered = [row for _, row in open_table("next.parquet")]
    assert len(offered) == 10 and {type(row["suggestion"]) for row in offered} == {suggestion_type}
    assert {row["input_label"] for row in offered} == {None}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--output=pile.csv", "--overwrite"], "is also the input"),
        (["--output=a.csv", "--rows=0"], "--rows must be"),
        (["--output=a.csv", "--random_share=2"], "from 0 to 1"),
        (["--output=a.csv", "--labelled=pile.csv"], "has no label column"),
    ],
)
def test_mistakes_get_one_message(suggest, flags, words):
    assert words in suggest(*flags, ok=False).error and not Path("a.csv").exists()


@pytest.mark.parametrize(
    ("make", "as_rows"),
    [
        (pd.DataFrame, lambda frame: frame.to_dict("records")),
        (pl.DataFrame, pl.DataFrame.to_dicts),
        (pa.Table.from_pylist, pa.Table.to_pylist),
        (datasets.Dataset.from_list, datasets.Dataset.to_list),
        (list, list),
    ],
)
def test_python_returns_a_frame_of_the_kind_given(backbone, make, as_rows):
    rows = [row | {"label": "old"} for row in unlabelled(40)]
    batch = textpare.suggest(make(rows), make(tiny.topic_rows(9)), 5, backbone=backbone)
    assert type(batch) is type(make(rows))
    for row in as_rows(batch):
        assert list(row) == ["id", "text", "input_label", "label", "suggestion", "chosen_by"]
        assert row["text"] == rows[row["id"]]["text"] and pd.isna(row["label"])


def test_python_keeps_a_frames_index_and_takes_texts_and_several_batches(backbone):
    pile = pd.DataFrame(unlabelled(60)).set_index("id")
    batches = []
    for _ in range(3):
        batch = textpare.suggest(pile, batches, rows=10, backbone=backbone)
        batch["label"] = batch["text"].map(tiny.topic_of)
        batches.append(batch)
    labelled = pd.concat(batches)
    assert labelled.index.is_unique and labelled["text"].equals(pile.loc[labelled.index, "text"])
    assert textpare.suggest(list(pile["text"]), rows=1, random_share=1)[0]["text"] == labelled["text"].iloc[2]
