"""Reading Hugging Face datasets, through the `hub` extra."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from textpare.data.formats.header import Record
from textpare.data.formats.table import Table
from textpare.errors import TextpareError, first_line


def open_dataset(name: str) -> dict[str, Table]:
    """Return a table for each split of `owner/name`, of `owner/name:config`, or of a folder from `save_to_disk`."""
    try:
        import datasets
    except ImportError as error:
        raise TextpareError(
            f"{name} is no file here. If it is a Hugging Face dataset, install textpare's `hub` extra "
            "(pip install datasets)."
        ) from error
    try:
        loaded = datasets.load_from_disk(name) if Path(name).is_dir() else datasets.load_dataset(*name.split(":", 1))
    except Exception as error:  # the hub client and each dataset builder have their own errors
        raise TextpareError(
            f"There is no file {name}, and no Hugging Face dataset of that name loads ({first_line(error)})."
        ) from error
    splits = loaded if isinstance(loaded, dict) else {"train": loaded}
    return {
        split: Table.scan(f"{name} ({split})", partial(dataset_records, dataset), "row")
        for split, dataset in splits.items()
    }


def dataset_records(dataset: Any) -> Iterator[Record]:
    """Yield a dataset's rows, with class numbers replaced by their names, and with images left undecoded."""
    class_names = {column: feature.names for column, feature in dataset.features.items() if hasattr(feature, "names")}
    for column, feature in dataset.features.items():
        feature_type = type(feature)
        if feature_type.__name__ == "Image":
            dataset = dataset.cast_column(column, feature_type(decode=False))
    for number, row in enumerate(dataset, 1):
        labels = {}
        for column, names in class_names.items():
            class_index = row[column]
            if class_index is not None:
                labels[column] = names[class_index] if class_index >= 0 else None  # -1 marks a withheld label
        yield number, row | labels
