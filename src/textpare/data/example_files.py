"""Saving examples to a Parquet file and reading them back: a run's held-out rows, and a model's demonstrations."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from textpare.data.example import Example
from textpare.data.formats.writer import open_writer
from textpare.data.provenance import has_marked_rows
from textpare.errors import TextpareError, first_line


def write_examples(path: Path, examples: Sequence[Example]) -> None:
    """Write the examples, without their groups and weights. The first one decides the columns and the label's type."""
    label_type = type(examples[0].label) if examples else str
    column_types = {"text": str, "label": label_type, "text_pair": str}
    if examples and examples[0].image is not None:
        column_types |= {"image": bytes, "name": str}
    if any(example.features for example in examples):
        column_types |= {"features": str}  # as JSON
    if has_marked_rows(examples):
        column_types |= {"is_chosen": bool, "is_model_labelled": bool}
    with open_writer(path, column_types) as write:
        write([asdict(example) for example in examples])


def read_examples(path: Path) -> list[Example]:
    """Read a file that `write_examples` wrote."""
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            # An Arrow thread that still holds a Python file when the process exits can abort it.
            rows = pq.ParquetFile(file).read(use_threads=False).to_pylist()
            return [_to_example(row) for row in rows]
        except (ValueError, TypeError, KeyError, OSError) as error:
            raise TextpareError(f"{path} is damaged ({first_line(error)}).") from error


def _to_example(row: dict[str, Any]) -> Example:
    if isinstance(row["label"], list):  # Parquet gives a tuple of tags back as a list
        row = row | {"label": tuple(row["label"])}
    if "features" in row:
        row = row | {"features": tuple((name, cell) for name, cell in json.loads(row["features"]))}
    return Example(**row)
