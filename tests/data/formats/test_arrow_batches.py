"""Rows that pass through Arrow come out as those that pass through Python do."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from textpare.data.formats import limits, parquet
from textpare.data.formats import table as tables
from textpare.data.formats.json_lines import json_lines
from textpare.data.formats.table import open_table

FLAT = [{"id": 1, "text": 'soup "2024-01-01"\n', "day": "2024-01-01", "share": 0.5, "seen": True}, {"id": 2}]
COLUMNS = st.fixed_dictionaries(
    {
        name: st.lists(st.none() | cells, min_size=3, max_size=3)
        for name, cells in {
            'a "text"': st.text(st.sampled_from('"\\\n\0a ') | st.characters(exclude_categories=["Cs"]), max_size=80),
            "integer": st.integers(-(2**63), 2**63 - 1),
            "float": st.floats(),
            "boolean": st.booleans(),
            "list": st.lists(st.integers(0, 9), max_size=2),
            "bytes": st.binary(max_size=4),
            "date": st.dates(),
        }.items()
    }
)


def typed_rows(content):
    return [[(name, type(cell), cell) for name, cell in json.loads(line).items()] for line in content.splitlines()]


@given(COLUMNS)
def test_arrows_columns_give_the_same_json(columns):
    arrays = {name: pa.array([None, *cells]).slice(1) for name, cells in columns.items()}
    assert typed_rows(bytes(json_lines(arrays, b"\n"))) == typed_rows(json_lines(columns, b"\n"))


@pytest.mark.parametrize(
    ("last_line", "is_read_by_arrow"),
    [
        ('{"text": "goal \\u00e9", "share": 1e-7}\r', True),
        ('{"text": "goal", "new": 1}', False),
        ('{"text": 7}', False),
        ('{"text": "half \\udc00"}', False),
        ('{"text": "goal", "share": 1152921504606846977}', False),
        ('{"text": "goal", "day": {"year": 2024}}', False),
        ('{"text": "goal"} {"text": "chip"}', False),
        ("null", False),
    ],
)
def test_json_lines_give_one_output_whoever_reads_them(cli, exported, monkeypatch, last_line, is_read_by_arrow):
    Path("in.jsonl").write_text("\n".join([*map(json.dumps, FLAT), last_line]), newline="")
    predict = ["predict", "--run", exported, "--input=in.jsonl", "--probabilities", "--output"]
    cli(*predict, "python.jsonl")
    cli(*predict, "python.parquet")
    monkeypatch.setattr(tables, "_LEAST_ARROW_BYTES", 0)
    monkeypatch.setattr(tables, "_TYPED_ROWS", 2)
    assert bool(open_table("in.jsonl").read_arrow) == is_read_by_arrow
    cli(*predict, "arrow.jsonl")
    cli(*predict, "arrow.parquet")
    assert tiny.read_jsonl("arrow.jsonl") == tiny.read_jsonl("python.jsonl")
    assert repr(pq.read_table("arrow.parquet")) == repr(pq.read_table("python.parquet"))


def test_a_dictionary_of_huge_cells_is_unpacked_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(limits, "EXPANDED_BYTES", 2**20)
    monkeypatch.setattr(limits, "EXPANSION", 10**6)
    for name, texts in {"repeated": ["a" * 2**19] * 40, "distinct": [f"{row:01000}" for row in range(9000)]}.items():
        pq.write_table(pa.table({"text": texts}), name, dictionary_pagesize_limit=2**20, write_batch_size=8)
    assert max(map(len, parquet.read_parquet_batches(Path("repeated")))) <= 8
    assert max(map(len, parquet.read_parquet_batches(Path("distinct")))) > 1


def test_a_parquet_text_that_is_no_utf8_is_refused(cli, exported):
    pq.write_table(pa.table({"text": pa.array([b"soup \xff"]).view(pa.string())}), "in.parquet")
    assert "damaged" in cli("predict", "--run", exported, "--input=in.parquet", "--output=o.csv", ok=False).error


def test_categories_that_differ_by_part_and_string_views_pass(cli, exported):
    Path("parts").mkdir()
    for part in "ab":
        users = pa.array([f"{part}{row}" for row in range(100)]).cast(pa.dictionary(pa.int8(), pa.string()))
        texts = pa.array(["soup bread", "goal team"] * 50, pa.string_view())
        pq.write_table(pa.table({"text": texts, "user": users}), f"parts/{part}.parquet")
    for output in ("out.csv", "out.parquet"):
        cli("predict", "--run", exported, "--input=parts", "--output", output, "--keep=food=0.5")
        assert [row["user"] for _, row in open_table(output)][49:51] == ["a98", "b0"]
