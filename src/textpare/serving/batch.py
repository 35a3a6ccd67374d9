"""Adding predictions to a table, a batch at a time."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from textpare.data.answer_columns import AnswerColumns, as_list, unreadable_counts
from textpare.data.example import Example
from textpare.data.formats.columns import Columns
from textpare.data.formats.table import Table
from textpare.data.formats.writer import open_column_writer
from textpare.data.prediction import SERVER_FAULTS
from textpare.data.table_batches import read_batches
from textpare.errors import require
from textpare.notices import progress
from textpare.serving.output_spec import IS_KEPT, OutputSpec
from textpare.tasks.predictor import Predictor
from textpare.threads import in_threads

_BAD_INPUT_STATUSES = {"empty_text", "bad_image"}  # such rows say nothing about whether an LLM's server works
_LINEAR_BATCH_ROWS = 4096  # the linear model is so quick that fewer short rows would be mostly overhead


class Answerer(Protocol):
    """A model that answers batches of rows, in this process or on a cluster."""

    @property
    def batch_size(self) -> int: ...

    @property
    def labels(self) -> Sequence[str]: ...

    def answer_batches(self, batches: Iterable[Sequence[Example]], spec: OutputSpec) -> Iterator[AnswerColumns]:
        """Yield each batch's answers, in order. A few later batches may be read before a batch is answered."""


@dataclass(frozen=True)
class Local:
    """An `Answerer` whose model runs in this process."""

    model: Predictor

    @property
    def batch_size(self) -> int:
        return _LINEAR_BATCH_ROWS if self.model.is_linear else self.model.batch_size

    @property
    def labels(self) -> Sequence[str]:
        return self.model.labels

    def answer_batches(self, batches: Iterable[Sequence[Example]], spec: OutputSpec) -> Iterator[AnswerColumns]:
        """The linear model answers while other batches are read and written, which takes about as long."""
        answer = partial(spec.answer, self.model)
        return in_threads(answer, batches) if self.model.is_linear else map(answer, batches)


@dataclass(frozen=True)
class RowCounts:
    """How many rows got each status, how many were written, and how many cells of each feature were unreadable."""

    statuses: Counter[str] = field(default_factory=Counter)
    written: int = 0
    unreadable: Counter[str] = field(default_factory=Counter)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            self.statuses + other.statuses, self.written + other.written, self.unreadable + other.unreadable
        )


def predict_table(
    answerer: Answerer, table: Table, columns: Columns, output: Path, spec: OutputSpec, kept_names: Mapping[str, str]
) -> RowCounts:
    """Write the rows of `table` to `output` with their answers. `kept_names` has each input column's name there."""
    input_types = {kept_names[column]: table.types.get(column) for column in table.columns}
    counts = RowCounts()
    # The answerer may read ahead, so the input's cells wait here, a batch to an item, until their answers come.
    unanswered = deque[dict[str, Any]]()

    def read_rows() -> Iterator[Sequence[Example]]:
        for cells, rows in read_batches(table, columns, answerer.batch_size):
            unanswered.append({kept_names[column]: column_cells for column, column_cells in cells.items()})
            yield rows

    with (
        open_column_writer(output, input_types | spec.types) as write,
        progress(None, "Predicting", table.length) as bar,
    ):
        for answers in answerer.answer_batches(read_rows(), spec):
            is_kept = answers[IS_KEPT]
            cells = unanswered.popleft() | {name: as_list(answers[name]) for name in spec.types}
            unreadable = unreadable_counts(answers, columns.features)
            counts += RowCounts(Counter(cells["status"]), int(is_kept.sum()), unreadable)
            if is_kept.any():
                write({name: _filtered(column_cells, is_kept) for name, column_cells in cells.items()})
            bar.update(len(is_kept))
        _check_server_answered(counts.statuses)  # while the writer is open, so that a failure leaves no file
    return counts


def _filtered(cells: Any, is_kept: np.ndarray) -> Any:
    if is_kept.all():
        return cells
    if not isinstance(cells, list):
        with suppress(NotImplementedError):  # for a few of Arrow's types, such as its string views
            return cells.filter(is_kept)
        cells = cells.to_pylist()
    return list(compress(cells, is_kept.tolist()))


def _check_server_answered(statuses: Counter[str]) -> None:
    """Raise if the LLM's server failed on every row that was sent to it."""
    sent_statuses = statuses.keys() - _BAD_INPUT_STATUSES
    if not sent_statuses:
        return
    all_failed = all(status.startswith(SERVER_FAULTS) for status in sent_statuses)
    require(
        not all_failed,
        f"The LLM's server failed on every row ({', '.join(sorted(sent_statuses))}), so nothing was written.",
    )
