"""Opening whatever `--data.train` can name, by split: a file, a folder, a sample or a Hugging Face dataset."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path

from textpare.data.formats import samples
from textpare.data.formats.batches import find_batches
from textpare.data.formats.columns import Hints, plain, possible_text_names
from textpare.data.formats.compression import COMPRESSION_SUFFIX
from textpare.data.formats.folders import FolderListing, is_readme_or_license, list_folder
from textpare.data.formats.hub import open_dataset
from textpare.data.formats.parts import (
    check_parts,
    find_parts,
    is_named_like_a_part,
    is_parquet,
    open_parts,
    open_text_parts,
)
from textpare.data.formats.table import Table, open_table, renumbered
from textpare.errors import require

# The split that each usual name of a file, a folder or a dataset's split stands for.
_SPLIT_BY_NAME = {
    "train": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
}
_DATA_EXTENSION = re.compile(rf"\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx?)({COMPRESSION_SUFFIX})?$", re.IGNORECASE)
_SHARD_SUFFIX = re.compile(r"-\d+(-of-\d+(-[0-9a-f]+)?)?$")  # as in train-00000-of-00002
_DATASET_ID = re.compile(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?")  # owner/name, or owner/name:config
_SAVED_DATASET_FILES = ("dataset_dict.json", "dataset_info.json")  # either marks a folder that `save_to_disk` wrote


def open_source(source: str, hints: Hints) -> dict[str, Table]:
    """Return the source's tables by split. A source without splits is all `train`."""
    path = Path(source).expanduser()
    if source.startswith(samples.PREFIX):
        return {"train": samples.open_sample(source)}
    if _is_hugging_face_dataset(source, path):
        return _open_dataset_splits(source)
    if path.is_dir():
        return _open_folder_splits(path, hints)
    return {"train": open_table(path, hints)}


def open_split(source: str, split: str, hints: Hints) -> Table:
    """Return the source's only table or, if it has several, that of `split`.

    The table's `files` are those of every split, since they were all opened.
    """
    tables = open_source(source, hints)
    require(split in tables or len(tables) == 1, f"{source} has no {split} split. Name one of its files.")
    chosen = tables[split] if split in tables else next(iter(tables.values()))
    opened_files = [file for table in tables.values() for file in table.files]
    return replace(chosen, files=opened_files)


def _is_hugging_face_dataset(source: str, path: Path) -> bool:
    """Return whether the source is a saved dataset's folder, or looks more like a dataset's id than like a path."""
    if path.is_dir():
        return any((path / name).exists() for name in _SAVED_DATASET_FILES)
    return bool(_DATASET_ID.fullmatch(source)) and not _DATA_EXTENSION.search(source) and not path.parent.exists()


def _open_dataset_splits(source: str) -> dict[str, Table]:
    tables = {_SPLIT_BY_NAME[name]: table for name, table in open_dataset(source).items() if name in _SPLIT_BY_NAME}
    require(tables, f"The dataset {source} has no train, validation or test split.")
    return tables


def _open_folder_splits(folder: Path, hints: Hints) -> dict[str, Table]:
    """Return a folder's tables by split.

    Splits are files such as `train.csv` or `data/test-00000-of-00001.parquet`, or folders such as `train/<label>/`.
    A folder without any is all `train`: its one table if it has one, and otherwise its text files or images.
    """
    entries = sorted([*folder.iterdir(), *(folder / "data").glob("*.*")])
    data_files = [entry for entry in entries if entry.is_file() and _DATA_EXTENSION.search(entry.name)]
    text_files = [file for file in data_files if file.suffix.lower() == ".txt"]
    table_files = [file for file in data_files if file.suffix.lower() != ".txt"]
    nested_folders = [entry for entry in entries if entry.is_dir() and _can_be_split(entry)]

    # Among text files that are documents, a train.txt or a test.txt is one more document, and no split.
    has_documents = any(_split_of(file) is None and not is_readme_or_license(file) for file in text_files)
    split_files = table_files if has_documents else data_files
    paths_by_split: dict[str, list[Path]] = {}
    for path in split_files + nested_folders:
        split = _split_of(path)
        if split:
            paths_by_split.setdefault(split, []).append(path)
    if not paths_by_split:
        batches = find_batches(table_files, hints) if len(table_files) > 1 else []
        if batches:
            return {"train": _joined([open_table(path, hints) for path in batches])}
        return {"train": _open_only_table(folder, table_files, hints) or open_table(folder, hints)}

    for split, paths in paths_by_split.items():
        require(
            len(paths) == 1 or all(map(_is_shard, paths)),
            f"{folder} has its {split} rows in several forms ({', '.join(path.name for path in paths)}). Name one.",
        )
    return {split: _open_shards(folder, paths, hints) for split, paths in paths_by_split.items()}


def _can_be_split(folder: Path) -> bool:
    """Return whether a folder holds subfolders or parts. One that holds only documents is a label's."""
    return any(child.is_dir() or is_named_like_a_part(child) for child in folder.iterdir())


def _split_of(path: Path) -> str | None:
    """Return the split that a file or folder is named after, if any: "validation" for `dev-00001.csv`."""
    stem = _DATA_EXTENSION.sub("", path.name.lower())
    return _SPLIT_BY_NAME.get(_SHARD_SUFFIX.sub("", stem))


def _is_shard(path: Path) -> bool:
    stem = _DATA_EXTENSION.sub("", path.name)
    return bool(_SHARD_SUFFIX.search(stem))


def _open_shards(folder: Path, paths: list[Path], hints: Hints) -> Table:
    """Open the file or folder of one split, or its several shards as one table."""
    if len(paths) == 1:
        only_table = _open_only_table(paths[0], [], hints) if paths[0].is_dir() else None
        return only_table or open_table(paths[0], hints)
    if all(path.is_file() and is_parquet(path) for path in paths):
        return open_parts(folder, paths)
    return _joined([open_table(path, hints) for path in paths])


def _joined(shards: list[Table]) -> Table:
    if len(shards) == 1:
        return shards[0]
    name = f"{shards[0].name} and {len(shards) - 1} more"
    table = Table.scan(name, lambda: renumbered(chain(*shards)), "row")
    return replace(table, files=[file for shard in shards for file in shard.files])


def _open_only_table(folder: Path, table_files: list[Path], hints: Hints) -> Table | None:
    """Open the folder's one table, which is a single file or a set of parts. Return None if it has none."""
    listing = list_folder(folder)
    parts = find_parts(folder, listing)
    if len(table_files) == 1:
        is_one_of_many_parts = table_files[0] in parts and len(parts) > 1
        if not is_one_of_many_parts:
            return _open_if_data(table_files[0], listing, hints)
    other_table_files = set(table_files) - set(parts)
    if len(parts) <= len(other_table_files):
        return None
    require(
        len(_splits_mentioned(folder, parts)) < 2,
        f"The files in {folder} look like several splits, and not like parts of one table. Name one of them, "
        "or call them train, validation and test, as in train.csv.",
    )
    check_parts(folder, listing, parts)
    return open_parts(folder, parts) if is_parquet(parts[0]) else open_text_parts(folder, parts, hints)


def _open_if_data(path: Path, listing: FolderListing, hints: Hints) -> Table | None:
    """Open a folder's only table file, or return None if the files around it are the data.

    Any .txt files beside it are the data. So are images, unless the table has a text column: without one, it is
    likely to hold the images' credits, or predictions for them.
    """
    if listing.texts:
        return None
    table = open_table(path, hints)
    text_names = possible_text_names(hints.names)
    has_texts = any(plain(column) in text_names for column in table.columns)
    return table if has_texts or not listing.images else None


def _splits_mentioned(folder: Path, files: list[Path]) -> set[str]:
    """Return the splits whose names appear as words in the files' paths under the folder."""
    splits = set()
    for file in files:
        for word in re.split(r"[\W_]+", str(file.relative_to(folder)).lower()):
            if word in _SPLIT_BY_NAME:
                splits.add(_SPLIT_BY_NAME[word])
    return splits
