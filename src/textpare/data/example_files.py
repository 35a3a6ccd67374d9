"""Examples in a Parquet file of our own: a run's held-out rows, and a model's demonstrations."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from textpare.data.example import Example
from textpare.data.formats.writer import open_writer
from textpare.errors import TextpareError, first_line


def write_examples(path: Path, examples: Sequence[Example]) -> None:
    label = type(examples[0].label) if examples else str
    images = {"image": bytes, "name": str} if examples and examples[0].image is not None else {}
    with open_writer(path, {"text": str, "label": label, "text_pair": str} | images) as write:
        write([asdict(example) for example in examples])


def read_examples(path: Path) -> list[Example]:
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            rows = pq.ParquetFile(file).read().to_pylist()
            return [
                Example(**row | {"label": tuple(row["label"])} if isinstance(row["label"], list) else row)
                for row in rows
            ]
        except (ValueError, TypeError, KeyError, OSError) as error:
            raise TextpareError(f"{path} is damaged ({first_line(error)}).") from error
