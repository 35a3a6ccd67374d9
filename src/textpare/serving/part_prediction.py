"""Adding predictions to a corpus, a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textpare.data.formats.columns import ColumnChoice, Columns, Hints
from textpare.data.formats.folders import list_folder
from textpare.data.formats.parts import check_parts, check_same_columns, find_parts, open_if_filled
from textpare.data.formats.table import Table
from textpare.data.formats.writer import kept_names, open_column_writer
from textpare.data.prediction import SERVER_FAULTS
from textpare.data.queries import input_columns
from textpare.errors import TextpareError, require
from textpare.notices import counted, inform, muted
from textpare.serving.batch import Answerer, Local, RowCounts, predict_table
from textpare.serving.output_folder import Part
from textpare.serving.output_spec import OutputSpec
from textpare.tasks.predictor import Predictor
from textpare.threads import in_threads


def input_files(source: Path) -> list[Path]:
    """Return the source's parts. A file is its own only part."""
    if source.is_file():
        return [source]
    require(
        source.is_dir(), f"There is no file or folder {source}. A folder as --output takes one of those as --input."
    )
    listing = list_folder(source)
    files = find_parts(source, listing)
    require(
        files,
        f"A folder as --output needs parts as --input, and {source} has none: no Parquet files, and no CSV or JSON "
        "files at its top, in folders such as year=2024, or named like part-0. Name one subfolder, or a file as "
        "--output.",
    )
    check_parts(source, listing, files)
    return files


@dataclass(frozen=True)
class PartPredictor:
    """What it takes to turn any input part into its output, here or on a cluster's worker.

    Attributes:
        hints: How to open a part.
        columns: The columns that the model reads. They are found in the first part that has rows.
        first_types: The type of each column of that part.
        spec: How to answer.
    """

    hints: Hints
    columns: Columns
    first_types: dict[str, Any]
    spec: OutputSpec

    @classmethod
    def of(cls, parts: list[Part], choice: ColumnChoice, trained: Columns, spec: OutputSpec) -> "PartPredictor":
        """`trained` are the columns that the model learned from."""
        hints = choice.hints(trained)
        table = next(filter(None, (open_if_filled(Path(part.source), hints) for part in parts)), None)
        if table is None:
            raise TextpareError("The input has no rows.")
        columns = input_columns(table, choice, trained)
        inform(f"Reading {counted(len(parts), 'part')}, from {table.name} on: {columns}.")
        kept_names(table.columns, spec.types)  # for its warnings, which would else come with each part
        return cls(hints, columns, {column: table.types.get(column) for column in table.columns}, spec)

    def predict(self, answerer: Answerer, parts: list[Part]) -> Iterator[RowCounts]:
        """Write each part's output, while the next parts are checked."""
        for part, table in zip(parts, in_threads(self._open, parts), strict=True):
            yield self._predict_part(answerer, part, table)

    def predict_if_visible(self, model: Predictor, part: Part) -> RowCounts | None:
        """Do a worker's task. Return None if the worker cannot see the part's files."""
        return self._predict_part(Local(model), part, self._open(part)) if part.is_visible else None

    def _open(self, part: Part) -> Table | None:
        table = open_if_filled(Path(part.source), self.hints)
        if table:
            check_same_columns(table, list(self.first_types), "the first part", self.hints)
        return table

    def _predict_part(self, answerer: Answerer, part: Part, table: Table | None) -> RowCounts:
        """The part counts as finished unless an LLM's server failed on some of its rows."""
        part.mark_begun()
        with muted():
            names = kept_names(table.columns if table else list(self.first_types), self.spec.types)
        if table:
            counts = predict_table(answerer, table, self.columns, part.output, self.spec, names)
        else:
            input_types = {names[column]: column_type for column, column_type in self.first_types.items()}
            with open_column_writer(part.output, input_types | self.spec.types):
                counts = RowCounts()
        if not any(status.startswith(SERVER_FAULTS) for status in counts.statuses):
            part.mark_finished(counts)
        return counts
