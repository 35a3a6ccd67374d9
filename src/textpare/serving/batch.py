"""Adding predictions to a table, a batch at a time."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from textpare.data.example import Example
from textpare.data.formats.columns import Columns
from textpare.data.formats.table import Table
from textpare.data.formats.writer import kept_names, open_writer
from textpare.data.prediction import SERVER_FAULTS
from textpare.data.reader import row_input
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.notices import progress
from textpare.serving.output_spec import Cells, OutputSpec
from textpare.tasks.predictor import Predictor

_BAD_INPUT_STATUSES = {"empty_text", "bad_image"}  # such rows say nothing about whether an LLM's server works


class Answerer(Protocol):
    """A model that answers batches of rows, in this process or on a cluster."""

    @property
    def batch_size(self) -> int: ...

    def answer_batches(self, batches: Iterable[Sequence[Example]], spec: OutputSpec) -> Iterator[list[Cells]]:
        """Yield each batch's answers, in order. A few later batches may be read before a batch is answered."""


@dataclass(frozen=True)
class Local:
    """An `Answerer` whose model runs in this process."""

    model: Predictor

    @property
    def batch_size(self) -> int:
        return self.model.batch_size

    def answer_batches(self, batches: Iterable[Sequence[Example]], spec: OutputSpec) -> Iterator[list[Cells]]:
        for rows in batches:
            yield spec.answer(self.model, rows)


def predict_table(answerer: Answerer, table: Table, columns: Columns, output: Path, spec: OutputSpec) -> Counter[str]:
    """Write each row of `table` to `output` with its answer, and return the number of rows with each status."""
    output_names = kept_names(table.columns, spec.types)
    input_types = {output_names[column]: table.types.get(column) for column in table.columns}
    statuses = Counter[str]()
    # The answerer may read ahead, so the input rows wait here, a batch to an item, until their answers come.
    unanswered = deque[list[Any]]()

    def read_batches() -> Iterator[list[Example]]:
        all_rows = (row for _number, row in progress(table, "Predicting", table.length))
        for rows in chunks(all_rows, answerer.batch_size):
            unanswered.append(rows)
            yield [row_input(row, columns, table.name) for row in rows]

    with open_writer(output, input_types | spec.types) as write:
        for answers in answerer.answer_batches(read_batches(), spec):
            statuses.update(answer["status"] for answer in answers)
            output_rows = []
            for row, answer in zip(unanswered.popleft(), answers, strict=True):
                input_cells = {output_names[column]: cell for column, cell in row.items()}
                output_rows.append(input_cells | answer)
            write(output_rows)
        _check_server_answered(statuses)  # while the writer is open, so that a failure leaves no file
    return statuses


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
