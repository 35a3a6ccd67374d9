"""A labelled random sample of the new rows, and what it shows of them all."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.table import Table
from textpare.data.label_values import label_key
from textpare.data.near_copies import input_group_keys
from textpare.data.pile import MOST_PILE_ROWS, Lots
from textpare.data.provenance import CHOSEN_BY, FEWEST_FAIR_ROWS, LABEL, mark_column
from textpare.data.queries import input_columns
from textpare.data.reader import Labelled
from textpare.errors import require
from textpare.monitoring.estimates import Estimate, estimate_mean, estimate_share
from textpare.monitoring.tally import ScoreTally
from textpare.notices import counted, warn
from textpare.tasks.counts import label_matrix
from textpare.tasks.predictor import DEFAULTS, Predictor

RowStream = Callable[[], Iterable[Example]]

_MOST_MISSING_SHARE = 0.1  # of the labelled texts. A spreadsheet may have changed a few
_MOST_PASSED_TEXTS = 20  # that `suggest` is taken to have passed over for each row that it offered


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
        return cls(fair_rows, _stands_for(fair_rows, new_rows, is_suggested=is_suggested))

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


def _stands_for(sample: Sequence[Example], new_rows: RowStream, *, is_suggested: bool) -> np.ndarray:
    """Return how many drawn rows each labelled one stands for, and refuse a sample that is not of the new rows.

    `suggest` goes through the rows in their random order, and passes over the copies and near-copies of those that it
    has offered. So all the rows up to its last one are a random sample, and each has the label of its copy.
    """
    sample_keys = {row.key for row in sample}
    lots = Lots()
    row_count = 0
    for row in new_rows():
        row_count += 1
        if row.key in sample_keys:
            lots.draw(row.key)
    missing_count = len(sample_keys) - len(lots.lowest)
    missing = f"The new rows lack {missing_count:,} of the {len(sample_keys):,} labelled texts."
    require(
        missing_count <= _MOST_MISSING_SHARE * len(sample_keys),
        f"{missing} An estimate takes a random sample of the new rows. To score other rows, use `test --input`.",
    )
    if missing_count:
        warn(f"{missing} The estimates hold only if those are new rows too, as they were before an edit.")
    drawn: Counter[Example] = Counter()
    if is_suggested and row_count <= MOST_PILE_ROWS:
        drawn = _rows_up_to(max(lots.lowest.values()), new_rows(), _MOST_PASSED_TEXTS * len(sample))

    groups = input_group_keys([*sample, *drawn])
    sample_groups = groups[: len(sample)]
    labelled_counts = Counter(sample_groups)
    drawn_counts = Counter[bytes]()
    for group, count in zip(groups[len(sample) :], drawn.values(), strict=True):
        drawn_counts[group] += count
    return np.array([max(1, drawn_counts[group] / labelled_counts[group]) for group in sample_groups])


def _rows_up_to(last_lot: float, rows: Iterable[Example], most_texts: int) -> Counter[Example]:
    """Count the rows up to that lot. If they are too many, the sample did not come from the start of their order."""
    lots = Lots()
    drawn = Counter[Example]()
    for row in rows:
        if lots.draw(row.key) <= last_lot:
            drawn[row] += 1
        if len(drawn) > most_texts:
            return Counter()
    return drawn
