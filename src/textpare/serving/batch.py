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


class Answerer(Protocol):
    """A model in this process, or on a cluster."""

    @property
    def batch_size(self) -> int: ...

    def answered(self, batches: Iterable[Sequence[Example]], wanted: OutputSpec) -> Iterator[list[Cells]]:
        """Each batch's answers, in order. It may take a few batches ahead."""


@dataclass(frozen=True)
class Local:
    model: Predictor

    @property
    def batch_size(self) -> int:
        return self.model.batch_size

    def answered(self, batches: Iterable[Sequence[Example]], wanted: OutputSpec) -> Iterator[list[Cells]]:
        return (wanted.answer(self.model, rows) for rows in batches)


def predict_table(answerer: Answerer, table: Table, columns: Columns, output: Path, wanted: OutputSpec) -> Counter[str]:
    """Write each row with its answer, and count the statuses."""
    names, statuses, unanswered = kept_names(table.columns, wanted.types), Counter[str](), deque[list[Any]]()

    def batches() -> Iterator[list[Example]]:
        for rows in chunks((row for _, row in progress(table, "Predicting", table.length)), answerer.batch_size):
            unanswered.append(rows)
            yield [row_input(row, columns, table.name) for row in rows]

    with open_writer(output, {names[name]: table.types.get(name) for name in table.columns} | wanted.types) as write:
        for answers in answerer.answered(batches(), wanted):
            statuses.update(found["status"] for found in answers)
            write(
                [
                    {names[name]: cell for name, cell in row.items()} | found
                    for row, found in zip(unanswered.popleft(), answers, strict=True)
                ]
            )
        tried = statuses.keys() - {"empty_text", "bad_image"}
        require(
            not tried or not all(status.startswith(SERVER_FAULTS) for status in tried),
            f"The LLM's server failed on every row ({', '.join(sorted(tried))}), so nothing was written.",
        )
    return statuses
