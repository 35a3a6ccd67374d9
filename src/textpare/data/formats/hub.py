"""Hugging Face datasets, through the `hub` extra."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from textpare.data.formats.header import Record
from textpare.data.formats.table import Table
from textpare.errors import TextpareError, first_line


def open_dataset(name: str) -> dict[str, Table]:
    """The splits of `owner/name`, of `owner/name:config`, or of a folder that `save_to_disk` wrote."""
    try:
        import datasets
    except ImportError as error:
        raise TextpareError(
            f"{name} is no file here. If it is a Hugging Face dataset, install textpare's `hub` extra "
            "(pip install datasets)."
        ) from error
    try:
        found = datasets.load_from_disk(name) if Path(name).is_dir() else datasets.load_dataset(*name.split(":", 1))
    except Exception as error:  # the hub client and each dataset builder have their own errors
        raise TextpareError(
            f"There is no file {name}, and no Hugging Face dataset of that name loads ({first_line(error)})."
        ) from error
    splits = found if isinstance(found, dict) else {"train": found}
    return {
        split: Table.scan(f"{name} ({split})", partial(dataset_rows, rows), "row") for split, rows in splits.items()
    }


def dataset_rows(dataset: Any) -> Iterator[Record]:
    """Class numbers become their names; -1 marks a row whose label is withheld."""
    names = {column: feature.names for column, feature in dataset.features.items() if hasattr(feature, "names")}
    for column, feature in dataset.features.items():
        if type(feature).__name__ == "Image":
            dataset = dataset.cast_column(column, type(feature)(decode=False))
    for number, row in enumerate(dataset, 1):
        named = {
            column: names[column][row[column]] if (row[column] or 0) >= 0 else None
            for column in names
            if row[column] is not None
        }
        yield number, row | named
