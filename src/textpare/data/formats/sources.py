"""What `--data.train` can name: a file, a folder, a sample or a Hugging Face dataset."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path

from textpare.data.formats import samples
from textpare.data.formats.columns import KNOWN, TEXTS, Hints, plain
from textpare.data.formats.folders import ABOUT, Listing
from textpare.data.formats.hub import open_dataset
from textpare.data.formats.parts import check_parts, find_parts, is_parquet, open_parts
from textpare.data.formats.table import Table, open_table
from textpare.errors import require

_SPLITS = {
    "train": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
}
_EXTENSION = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx?)(\.gz)?$", re.IGNORECASE)
_SHARD = re.compile(r"-\d+(-of-\d+(-[0-9a-f]+)?)?$")
_DATASET_ID = re.compile(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?")


def open_source(source: str, hints: Hints) -> dict[str, Table]:
    """The source's tables by split. One without splits is all `train`."""
    path = Path(source).expanduser()
    if source.startswith(samples.PREFIX):
        return {"train": samples.open_sample(source)}
    if path.is_dir() and not any((path / name).exists() for name in ("dataset_dict.json", "dataset_info.json")):
        return _folder_splits(path, hints) or {"train": open_table(path, hints)}
    is_id = _DATASET_ID.fullmatch(source) and not _EXTENSION.search(source) and not path.parent.exists()
    if path.is_dir() or is_id:
        tables = {_SPLITS[split]: table for split, table in open_dataset(source).items() if split in _SPLITS}
        require(tables, f"The dataset {source} has no train, validation or test split.")
        return tables
    return {"train": open_table(path, hints)}


def open_split(source: str, split: str, hints: Hints) -> Table:
    """The source's only table or, if it has splits, this one."""
    tables = open_source(source, hints)
    require(split in tables or len(tables) == 1, f"{source} has no {split} split. Name one of its files.")
    opened = [file for table in tables.values() for file in table.files]
    return replace(tables.get(split) or next(iter(tables.values())), files=opened)


def _folder_splits(folder: Path, hints: Hints) -> dict[str, Table]:
    """Files such as `train.csv` or `data/test-00000-of-00001.parquet`, or folders such as `train/<label>/`. A folder
    of text files has no splits, whatever lies among them."""
    entries = sorted([*folder.iterdir(), *(folder / "data").glob("*.*")])
    files = [entry for entry in entries if entry.is_file() and _EXTENSION.search(entry.name)]
    parents = [entry for entry in entries if entry.is_dir() and any(child.is_dir() for child in entry.iterdir())]
    splits = {entry: _SPLITS.get(_SHARD.sub("", _EXTENSION.sub("", entry.name.lower()))) for entry in files + parents}
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    has_documents = any(not splits[file] and file.stem.lower() not in ABOUT for file in texts)
    found: dict[str, list[Path]] = {}
    for entry, split in splits.items():
        if split and not (has_documents and entry in texts):
            found.setdefault(split, []).append(entry)
    tables = [file for file in files if file not in texts]
    if not found:
        return _unsplit(folder, tables, hints)
    for split, paths in found.items():
        require(
            len(paths) == 1 or all(_SHARD.search(_EXTENSION.sub("", path.name)) for path in paths),
            f"{folder} has its {split} rows in several forms ({', '.join(path.name for path in paths)}). Name one.",
        )
    return {split: _joined(folder, paths, hints) for split, paths in found.items()}


def _unsplit(folder: Path, tables: list[Path], hints: Hints) -> dict[str, Table]:
    """The folder's one table, in a file or in Parquet parts. Without any, it is a folder of texts or images."""
    parts = find_parts(folder, listing := Listing.of(folder))
    if len(tables) == 1 and (tables[0] not in parts or tables == parts):
        return _lone_table(tables[0], listing, hints)
    if not parts or len(parts) <= len({*tables} - {*parts}):
        return {}
    words = (word for part in parts for word in re.split(r"[\W_]+", str(part.relative_to(folder)).lower()))
    require(
        len({_SPLITS[word] for word in words if word in _SPLITS}) < 2,
        f"The Parquet files in {folder} look like several splits, and not like parts of one table. Name one of them, "
        "or call them train.parquet, validation.parquet and test.parquet.",
    )
    check_parts(folder, listing, parts)
    return {"train": open_parts(folder, parts)}


def _lone_table(path: Path, beside: Listing, hints: Hints) -> dict[str, Table]:
    """Among images, only a table of texts is the data: another may be their credits, or predictions for them."""
    if beside.texts:
        return {}
    table = open_table(path, hints)
    has_texts = any(plain(column) in TEXTS | (set(hints.names) - KNOWN) for column in table.columns)
    return {"train": table} if has_texts or not beside.images else {}


def _joined(folder: Path, paths: list[Path], hints: Hints) -> Table:
    if paths[1:] and all(path.is_file() and is_parquet(path) for path in paths):
        return open_parts(folder, paths)
    shards = [open_table(path, hints) for path in paths]
    if len(shards) == 1:
        return shards[0]
    name = f"{shards[0].name} and {len(shards) - 1} more"
    table = Table.scan(name, lambda: enumerate((row for _, row in chain(*shards)), 1), "row")
    return replace(table, files=[file for shard in shards for file in shard.files])
