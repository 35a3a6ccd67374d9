"""What `predict` writes keeps its types, runs no formula and reads back the same."""

import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.data.files import parquet, save
from tests.tiny import read_csv
from textpare.data.formats.table import open_table
from textpare.data.formats.writer import open_writer

DANGEROUS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "'=quoted", "\t=tab", "<script>{x}", "-1.5", "_x0041_"]
CELLS = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("\"',;|\t\r\n=-_x0"), max_size=12)


def test_integers_too_long_for_parquet_are_kept_as_text(trained, cli):
    save("ids.jsonl", json.dumps([{"text": "a", "x": 2**64, "y": 2**60, "z": 2**60}, {"text": "b", "y": 0.5}]))
    cli("predict", "--run", trained, "--input=ids.jsonl", "--output=out.parquet")
    assert pq.read_table("out.parquet", columns=list("xyz")).to_pylist()[0] == {
        "x": str(2**64),
        "y": str(2**60),
        "z": 2**60,
    }


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_formula_stays_text_and_reads_back(suffix, fit, cli):
    fit("--data.train", tiny.write_csv("formulas.csv", tiny.topic_rows(30, ["=HYPERLINK(1)", "<script>{x}"])))
    save("new.jsonl", "\n".join(json.dumps({"text": text, "=name": "soup"}) for text in [*DANGEROUS, "soup bread"]))
    cli("predict", "--run=run", "--input=new.jsonl", f"--output=out{suffix}")
    if suffix == ".csv":
        cells = [cell for row in read_csv("out.csv") for cell in [*row, *row.values()]]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@\t"))] == ["-1.5"]
    else:
        assert not [cell for row in openpyxl.load_workbook("out.xlsx").active for cell in row if cell.data_type == "f"]
    rows = [row for _, row in open_table(f"out{suffix}")]
    assert [row["text"] for row in rows[:-1]] == DANGEROUS and rows[-1]["prediction"] == "=HYPERLINK(1)"


def test_predict_keeps_the_inputs_columns_and_types(trained, cli):
    save(
        "typed.parquet",
        parquet(id=pa.array([1, None], pa.int16()), tags=[["a"], []], status=["open", "shut"], text=["soup", None]),
    )
    assert (
        "'status' is kept as 'input_status'"
        in cli("predict", "--run", trained, "--input=typed.parquet", "--output=out.parquet").err
    )
    table = pq.read_table("out.parquet")
    assert table.column_names == ["id", "tags", "input_status", "text", "prediction", "confidence", "status"]
    assert table.select([0, 1, 2, 3]).rename_columns(["id", "tags", "status", "text"]) == pq.read_table("typed.parquet")


@given(
    st.lists(st.fixed_dictionaries({"text": CELLS, "label": CELLS, "id": st.just("x")}), min_size=1, max_size=6),
    st.sampled_from([".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx"]),
    st.sampled_from(["", ".gz", ".zst"]),
)
def test_any_table_that_we_write_reads_back_the_same(rows, suffix, packed):
    with open_writer(Path(f"table{suffix}{packed}"), dict.fromkeys(rows[0])) as write:
        write(rows)
    assert [{name: row.get(name) or "" for name in rows[0]} for _, row in open_table(f"table{suffix}{packed}")] == rows
