"""`predict` into a folder, and `--keep`."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import tiny
from textpare.data.formats.table import open_table
from textpare.data.formats.writer import open_writer
from textpare.serving import part_prediction

ROWS = [{"id": number, "text": row["text"]} for number, row in enumerate(tiny.topic_rows(30))]


def write_corpus(names):
    for index, name in enumerate(names):
        with open_writer(Path("corpus", name), {"id": int, "text": str}) as write:
            write(ROWS[index :: len(names)])


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in Path(folder).rglob("part*.*")
        if "_textpare" not in file.parts
    }


@pytest.fixture
def predict(cli, exported):
    return lambda *flags, ok=True: cli("predict", "--run", exported, "--input=corpus", "--output=out/", *flags, ok=ok)


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl.zst", ".csv.gz"])
def test_each_part_gets_its_own_and_the_folder_reads_as_one_output(predict, cli, exported, suffix):
    names = [f"year=1/part-0{suffix}", f"year=2/part-0{suffix}", f"year=2/part-1{suffix}"]
    write_corpus(names)
    assert "Wrote 30 rows" in predict().out
    assert sorted(contents("out")) == names
    predict("--output=whole.csv")
    cli("predict", "--run", exported, "--input=out", "--output=again.csv")
    for again, whole in zip(tiny.read_csv("again.csv"), tiny.read_csv("whole.csv"), strict=True):
        assert (again["id"], again["year"], again["input_confidence"]) == (
            whole["id"],
            whole["year"],
            whole["confidence"],
        )


def test_a_repeat_does_only_what_is_missing_or_changed(predict, monkeypatch):
    write_corpus([f"part-{number}.jsonl.gz" for number in range(4)])
    predict("--output=unbroken/")
    written = []
    predict_table = part_prediction.predict_table

    def stopping_once(answerer, table, columns, output, *more):
        written.append(output.name[:6])
        if len(written) == 3:
            raise KeyboardInterrupt
        return predict_table(answerer, table, columns, output, *more)

    monkeypatch.setattr(part_prediction, "predict_table", stopping_once)
    assert predict(ok=False).status == 130
    result = predict()
    assert written[3:] == ["part-2", "part-3"] and "2 of the 4 parts" in result.err and "30 ok" in result.out
    assert contents("out") == contents("unbroken")

    Path("out/part-0.jsonl.gz").unlink()
    with open_writer(Path("corpus/part-3.jsonl.gz"), {"id": int}) as write:
        write([{"id": 7}])
    assert "1 empty_text" in predict().out
    assert written[5:] == ["part-0", "part-3"] and open_table("out/part-3.jsonl.gz").length == 1


def test_nothing_else_is_replaced_without_overwrite(predict, trained):
    write_corpus(["part-0.parquet", "part-1.parquet"])
    predict()
    before = contents("out")
    for other in ("--show_stage", f"--run={trained}", "--keep=food=0.5", "--input=corpus/part-0.parquet"):
        assert "--overwrite" in predict(other, ok=False).error
    assert "not one of the labels" in predict("--keep=fod=0.5", "--overwrite", ok=False).error
    assert contents("out") == before
    Path("corpus/part-1.parquet").rename("corpus/part-2.parquet")
    Path("out/part-2.parquet").write_text("mine")
    assert "of its own" in predict(ok=False).error
    predict("--overwrite")
    assert sorted(contents("out")) == ["part-0.parquet", "part-2.parquet"]
    predict("--input=corpus/part-0.parquet", "--overwrite")
    assert list(contents("out")) == ["part-0.parquet"]

    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    assert "has files in it" in predict("--output=notes", ok=False).error
    assert "mine.txt" in predict("--output=notes", "--overwrite").err and Path("notes/mine.txt").exists()
    for output in ("corpus/", "corpus/out/", "./"):
        assert "inside the other" in predict("--output", output, "--overwrite", ok=False).error
    assert "holds the model" in predict(f"--output={trained}/", f"--run={trained}", "--overwrite", ok=False).error


def test_an_empty_part_stays_empty_and_keeps_its_columns(predict):
    write_corpus(["part-1.parquet"])
    pq.write_table(pa.Table.from_pylist(ROWS).slice(0, 0), "corpus/part-0.parquet")
    predict()
    assert pq.read_schema("out/part-0.parquet") == pq.read_schema("out/part-1.parquet")


@pytest.mark.parametrize("name", ["part-0.parquet", "part-0.csv"])
def test_keep_writes_the_rows_that_reach_a_probability(predict, name):
    write_corpus([name])
    predict("--output=all.csv", "--probabilities")
    probabilities = {row["id"]: json.loads(row["probabilities"]) for row in tiny.read_csv("all.csv")}
    least = sorted(row["food"] for row in probabilities.values())[-4]
    wanted = [key for key, row in probabilities.items() if row["food"] >= least or row["tech"] >= 0.5]
    result = predict("--output=kept.csv", f"--keep=Food={least!r}", "--keep=tech=0.5")
    assert [row["id"] for row in tiny.read_csv("kept.csv")] == wanted and len(wanted) == 14
    assert "Answered 30 rows" in result.out and "left out 16" in result.out
    for flag in ("food", "food=2", "=0.5", "food=nan"):
        assert "spam=0.9" in predict("--keep", flag, ok=False).error
