"""A labelled random sample of the new rows, and what it shows of them all."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.table import Table
from textpare.data.label_values import label_key
from textpare.data.near_copies import input_group_keys
from textpare.data.pile import lot_of
from textpare.data.provenance import CHOSEN_BY, FEWEST_FAIR_ROWS, LABEL, mark_column
from textpare.data.queries import input_columns
from textpare.data.reader import Labelled
from textpare.errors import require
from textpare.monitoring.estimates import Estimate, estimate_mean, estimate_share
from textpare.monitoring.tally import ScoreTally
from textpare.notices import counted, warn
from textpare.tasks.counts import label_matrix
from textpare.tasks.predictor import DEFAULTS, Predictor

_MOST_PASSED_ROWS = 20  # for each labelled one. With more, the sample is not from the start of the pile's random order


@dataclass(frozen=True)
class Sample:
    """The labelled rows. `weights` say how many of the new rows each stands for, against the others."""

    rows: list[Example]
    weights: np.ndarray

    @classmethod
    def read(
        cls, tables: Sequence[Table], choice: ColumnChoice, model: Predictor, new_rows: Iterable[Example]
    ) -> "Sample":
        task = model.task
        require(task.has_constant_answer, f"A labelled sample cannot count {task.noun}. `test` scores them.")
        rows: list[Example] = []
        for table in tables:
            is_suggested = mark_column(table, CHOSEN_BY) and LABEL in table.columns
            table_choice = replace(choice, label=choice.label or LABEL) if is_suggested else choice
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
        is_by_text = all(mark_column(table, CHOSEN_BY) for table in tables)
        return cls(fair_rows, _weights(fair_rows, new_rows, is_by_text=is_by_text))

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
                "mae": estimate_mean(errors, nothing, 0.0, self.weights),
                "mean": estimate_mean(np.array(labels), *expected(0), self.weights),
            }

        confidences = (nothing, 0.0)
        if scores is not None and all_rows is not None:
            confidences = (task.confidences(scores), all_rows.confidence.mean.item())
        estimates = {"accuracy": estimate_share(task.is_right(labels, answers), *confidences, self.weights)}
        names = list(dict.fromkeys([*model.labels, *(name for label in labels for name in task.names_in(label))]))
        for column, truths in enumerate(label_matrix(names, labels).toarray()):
            estimates[f"share/{names[column]}"] = estimate_share(truths, *expected(column), self.weights)
        return estimates


def _weights(sample: Sequence[Example], new_rows: Iterable[Example], *, is_by_text: bool) -> np.ndarray:
    """Weigh a sample that `is_by_text`, as `suggest` draws it, and warn of one that is not of the new rows.

    `suggest` goes through the texts in their random order, and offers none twice, nor a near-copy. So each labelled row
    stands for its copies among the rows up to the last that was drawn.
    """
    missing_keys = {row.key for row in sample}
    last_lot = max(map(lot_of, missing_keys))
    passed_counts = Counter[bytes]()
    passed_rows: dict[bytes, Example] = {}
    for row in new_rows:
        key = row.key
        missing_keys.discard(key)
        if is_by_text and lot_of(key) <= last_lot and len(passed_rows) <= _MOST_PASSED_ROWS * len(sample):
            passed_counts[key] += 1
            passed_rows[key] = row
    if missing_keys:
        warn(
            f"{len(missing_keys):,} of the labelled texts are not among the new rows. The estimates hold only for a "
            "random sample of those."
        )
    if not is_by_text or len(passed_rows) > _MOST_PASSED_ROWS * len(sample):
        return np.ones(len(sample))

    groups = input_group_keys([*sample, *passed_rows.values()])
    labelled_counts = Counter(groups[: len(sample)])
    row_counts = Counter[bytes]()
    for group, key in zip(groups[len(sample) :], passed_rows, strict=True):
        row_counts[group] += passed_counts[key]
    return np.array([max(1, row_counts[group]) / labelled_counts[group] for group in groups[: len(sample)]])
