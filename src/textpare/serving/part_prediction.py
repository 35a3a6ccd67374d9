"""Adding predictions to a corpus, a part at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from textpare.data.formats.columns import ColumnChoice, Columns
from textpare.data.formats.folders import list_folder
from textpare.data.formats.parquet import parquet_types
from textpare.data.formats.parts import check_parts, find_parts, is_parquet, open_if_filled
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
        files, f"{source} has no Parquet, CSV or JSON parts, as a folder as --output needs. Name a file as --output."
    )
    check_parts(source, listing, files)
    return files


@dataclass(frozen=True)
class PartPredictor:
    """What it takes to turn any input part into its output, here or on a cluster's worker.

    Attributes:
        choice: How to read a part, and which of its columns.
        trained: The columns that the model learned from.
        spec: How to answer.
    """

    choice: ColumnChoice
    trained: Columns
    spec: OutputSpec

    def with_columns_of(self, parts: list[Part]) -> "PartPredictor":
        """Find the columns in the first part that has rows, so that every part is read by the same ones."""
        table = next(filter(None, map(self._open, parts)), None)
        if table is None:
            raise TextpareError("The input has no rows.")
        columns = input_columns(table, self.choice, self.trained)
        inform(f"Reading {counted(len(parts), 'part')}, from {table.name} on: {columns}.")
        kept_names(table.columns, self.spec.types)  # for its warnings, which would else come with each part
        choice = replace(self.choice, text=columns.text or None, pair=columns.pair, image=columns.image)
        return replace(self, choice=choice)

    def predict(self, answerer: Answerer, parts: list[Part]) -> Iterator[RowCounts]:
        """Write each part's output, while the next parts are checked."""
        for part, table in zip(parts, in_threads(self._open, parts), strict=True):
            yield self._predict_part(answerer, part, table)

    def predict_if_visible(self, model: Predictor, part: Part) -> RowCounts | None:
        """Do a worker's task. Return None if the worker cannot see the part's files."""
        return self._predict_part(Local(model), part, self._open(part)) if part.is_visible else None

    def _predict_part(self, answerer: Answerer, part: Part, table: Table | None) -> RowCounts:
        """The part counts as finished unless an LLM's server failed on some of its rows."""
        if table is None:
            counts = self._write_empty(part)
        else:
            columns = input_columns(table, self.choice, self.trained)
            with muted():
                names = kept_names(table.columns, self.spec.types)
            counts = predict_table(answerer, table, columns, part.output, self.spec, names)
        if not any(status.startswith(SERVER_FAULTS) for status in counts.statuses):
            part.mark_finished(counts)
        return counts

    def _open(self, part: Part) -> Table | None:
        return open_if_filled(Path(part.source), self.choice.hints(self.trained))

    def _write_empty(self, part: Part) -> RowCounts:
        types = {}
        if is_parquet(Path(part.source)):  # which has columns even so
            input_types = parquet_types(Path(part.source))
            with muted():
                names = kept_names(list(input_types), self.spec.types)
            types = {names[column]: column_type for column, column_type in input_types.items()} | self.spec.types
        with open_column_writer(part.output, types):
            return RowCounts()
