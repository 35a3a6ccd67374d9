"""A folder as the output of `predict`: a part for each part of the input, and a record of each that was begun."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from textpare.data.formats.compression import COMPRESSION_SUFFIX
from textpare.data.formats.parts import is_parquet
from textpare.errors import TextpareError, require
from textpare.notices import first_few, warn
from textpare.serving.batch import RowCounts
from textpare.storage import read_json, remove, write_json

_RECORDS = "_textpare"  # readers of parts pass over a folder whose name begins so
_UNREADABLE = (OSError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Part:
    """One input file and its output. Paths are strings, since a `Path` does not unpickle on another system.

    Attributes:
        source: The input file's absolute path.
        stamp: Its size and the time of its last change.
        folder: The output folder's absolute path.
        name: The output file's path in that folder.
        job: A hash of the model, the options and the input's place.
    """

    source: str
    stamp: list[int]
    folder: str
    name: str
    job: str

    @property
    def output(self) -> Path:
        return Path(self.folder, self.name)

    @property
    def is_visible(self) -> bool:
        """Whether this process sees the same input file, and the folder of this job."""
        with suppress(*_UNREADABLE):
            return _stamp(Path(self.source)) == self.stamp and _recorded_job(Path(self.folder)) == self.job
        return False

    def finished_counts(self) -> RowCounts | None:
        """Return its rows' counts, if this job has written it from this input, and the output is still there."""
        with suppress(*_UNREADABLE):
            record = read_json(self._record)
            if record["of"] == self._identity():
                return RowCounts(Counter(record["statuses"]), record["written"])
        return None

    def mark_begun(self) -> None:
        write_json(self._record, {"of": None})

    def mark_finished(self, counts: RowCounts) -> None:
        write_json(self._record, {"of": self._identity(), "statuses": counts.statuses, "written": counts.written})

    def _identity(self) -> dict[str, Any]:
        return {"job": self.job, "input": self.stamp, "output_bytes": self.output.stat().st_size}

    @property
    def _record(self) -> Path:
        return Path(self.folder, _RECORDS, "parts", f"{self.name}.record")


def plan_parts(source: Path, files: list[Path], folder: Path, job: str) -> list[Part]:
    """Return the parts for these files, which are the source itself or lie in it."""
    source = source.resolve()
    folder = folder.resolve()
    require(not folder.is_file(), f"The output {folder} is a file. Name a folder.")
    require(
        not folder.is_relative_to(source) and not source.is_relative_to(folder),
        f"The output {folder} and the input lie one inside the other. Name a folder elsewhere.",
    )
    parts: dict[str, Part] = {}
    for file in files:
        name = _output_name(file, PurePosixPath(file.relative_to(source).as_posix() if source.is_dir() else file.name))
        require(name not in parts, f"Two parts of {source} would be written as {name}. Rename one.")
        parts[name] = Part(str(file), _stamp(file), str(folder), name, job)
    return list(parts.values())


@contextmanager
def claimed(parts: list[Part], *, overwrite: bool) -> Iterator[None]:
    """Hold the parts' folder for their job. It must be new, empty or that job's; `overwrite` starts afresh in any."""
    folder = Path(parts[0].folder)
    if not overwrite:
        _check_free(folder, parts)  # before anything is made in it
    (folder / _RECORDS).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _RECORDS / "lock").acquire(blocking=False)
    except Timeout:
        raise TextpareError(f"Another `predict` is writing to {folder}. Wait for it, or name another folder.") from None
    with lock:
        if overwrite or _recorded_job(folder) != parts[0].job:
            for name in [*_recorded_names(folder), *(part.name for part in parts)]:
                (folder / name).unlink(missing_ok=True)
            remove(folder / _RECORDS / "parts")
            write_json(folder / _RECORDS / "job", {"job": parts[0].job})
        _warn_of_other_files(folder, parts)
        yield


def _check_free(folder: Path, parts: list[Part]) -> None:
    """Refuse a folder in which writing these parts would replace, or mix with, what is not theirs."""
    job = _recorded_job(folder)
    files = set(_data_files(folder))
    if job == parts[0].job:
        in_the_way = files.intersection(part.name for part in parts).difference(_recorded_names(folder))
        cause = f"has files of its own by the names of parts ({first_few(sorted(in_the_way))})"
    else:
        in_the_way = files
        cause = "has the output of another model, input or options" if job else "has files in it"
    require(not in_the_way, f"The folder {folder} {cause}. Name another, or pass --overwrite.")


def _warn_of_other_files(folder: Path, parts: list[Part]) -> None:
    others = sorted(set(_data_files(folder)) - {part.name for part in parts})
    if others:
        warn(f"{folder} also has files that come from no part of this input: {first_few(others)}.")


def _data_files(folder: Path) -> list[str]:
    """Return the paths, within the folder, of the files that a reader of parts would not pass over."""
    paths = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return [path.as_posix() for path in paths if not any(name.startswith((".", "_")) for name in path.parts)]


def _recorded_job(folder: Path) -> str | None:
    with suppress(*_UNREADABLE):
        return read_json(folder / _RECORDS / "job")["job"]
    return None


def _recorded_names(folder: Path) -> list[str]:
    records = folder / _RECORDS / "parts"
    return [record.relative_to(records).as_posix().removesuffix(".record") for record in records.rglob("*.record")]


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def _output_name(file: Path, relative_path: PurePosixPath) -> str:
    """Return the input's name, with the extensions of the nearest format that can be written."""
    name = str(relative_path)
    if is_parquet(file):
        return name if name.lower().endswith(".parquet") else f"{name}.parquet"
    compression = re.search(f"{COMPRESSION_SUFFIX}$", name, re.IGNORECASE)
    packing = ""
    if compression:
        name = name[: compression.start()]
        packing = ".zst" if compression[0].lower().startswith(".zst") else ".gz"
    if not name.lower().endswith((".csv", ".tsv", ".jsonl", ".xlsx", ".parquet")):
        name = re.sub(r"\.(nd)?json$", "", name, flags=re.IGNORECASE) + ".jsonl"
    return name + packing
