"""A labelled random sample of the new rows, and what it shows of them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.table import Table
from textpare.data.label_values import label_key
from textpare.data.provenance import CHOSEN_BY, FEWEST_FAIR_ROWS, LABEL, mark_column
from textpare.data.queries import input_columns
from textpare.data.reader import Labelled
from textpare.errors import require
from textpare.monitoring.drawn_rows import RowStream, stands_for
from textpare.monitoring.estimates import Estimate, estimate_mean, estimate_share
from textpare.monitoring.tally import ScoreTally
from textpare.notices import counted, warn
from textpare.tasks.counts import label_matrix
from textpare.tasks.predictor import DEFAULTS, Predictor


@dataclass(frozen=True)
class Sample:
    """The labelled rows. `counts` say how many randomly drawn rows each stands for: itself and its copies."""

    rows: list[Example]
    counts: np.ndarray

    @classmethod
    def read(cls, tables: Sequence[Table], choice: ColumnChoice, model: Predictor, new_rows: RowStream) -> "Sample":
        task = model.task
        require(task.has_constant_answer, f"A labelled sample cannot count {task.noun}. `test` scores them.")
        rows: list[Example] = []
        for table in tables:
            has_our_columns = mark_column(table, CHOSEN_BY) and LABEL in table.columns
            table_choice = replace(choice, label=choice.label or LABEL) if has_our_columns else choice
            columns = input_columns(table, table_choice, model.columns, labelled=True)
            known_names = {label_key(name): name for row in rows for name in task.names_in(row.label)}
            rows += Labelled.read(table, choice, task.name, columns).for_task(
                task.name, [*known_names.values(), *model.labels]
            )

        fair_rows = [row for row in rows if not row.is_chosen and not row.is_model_labelled]
        if len(fair_rows) < len(rows):
            warn(f"{counted(len(rows) - len(fair_rows), 'row')} that a model chose or labelled cannot count here.")
        require(
            len(fair_rows) >= FEWEST_FAIR_ROWS,
            f"An estimate takes at least {FEWEST_FAIR_ROWS} random rows that a person has labelled. Draw them with "
            "`suggest --random_share 1`.",
        )
        is_suggested = all(mark_column(table, CHOSEN_BY) for table in tables)
        return cls(fair_rows, stands_for(fair_rows, new_rows, is_suggested=is_suggested))

    def estimates(self, model: Predictor, all_rows: ScoreTally | None) -> dict[str, Estimate]:
        """Return the model's `accuracy` and each `share/<label>` or, for scores, its `mae` and the `mean`."""
        task = model.task
        labels = [row.label for row in self.rows]
        answers = model.answer_columns(self.rows, DEFAULTS, ["prediction"])["prediction"].tolist()
        scores = model.quick_scores(Batch.of(self.rows, model.text_rules))
        nothing = np.zeros(len(labels))  # stands for a value that the model does not give

        def expected(column: int) -> tuple[np.ndarray, float]:
            if scores is None or all_rows is None or column >= task.width:
                return nothing, 0.0
            return values[:, column], float(all_rows.values.mean[column])

        values = nothing if scores is None else task.expected_values(scores)
        if not task.has_named_labels:
            errors = np.abs(np.subtract(labels, answers))
            return {
                "mae": estimate_mean(errors, nothing, 0.0, self.counts),
                "mean": estimate_mean(np.array(labels), *expected(0), self.counts),
            }

        confidences = (nothing, 0.0)
        if scores is not None and all_rows is not None:
            confidences = (task.confidences(scores), all_rows.confidence.mean.item())
        estimates = {"accuracy": estimate_share(task.is_right(labels, answers), *confidences, self.counts)}
        names = list(dict.fromkeys([*model.labels, *(name for label in labels for name in task.names_in(label))]))
        for column, truths in enumerate(label_matrix(names, labels).toarray()):
            estimates[f"share/{names[column]}"] = estimate_share(truths, *expected(column), self.counts)
        return estimates
