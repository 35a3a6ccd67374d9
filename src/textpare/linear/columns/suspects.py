"""Warning of feature columns that should not be features: ids, free texts, and those that give the label away."""

import re
from collections.abc import Sequence
from statistics import median

import numpy as np

from textpare.data.example import Example
from textpare.data.feature_encoding import CategoryEncoder, ColumnEncoder
from textpare.data.feature_kinds import FeatureColumn
from textpare.data.formats.cells import estimated_words
from textpare.notices import WARNING, first_few
from textpare.tasks.task import Task

_FEWEST_ROWS = 20
_MOST_ROWS = 10_000  # that are looked at
_DISTINCT_SHARE = 0.95  # of an id's cells
_DISTINCT_SHARE_OF_TEXTS = 0.5
_LEAST_WORDS_OF_A_TEXT = 3
_MOST_SPAN_OF_SERIAL_NUMBERS = 3  # times their count
_ID_NAME = re.compile(r"(\b|_)(?i:id|no|nr|number|key|index)\.?$|[a-z](ID|Id)$")
_AMOUNT = re.compile(
    r"""\d[\d\s.,']* [^\W\d]{1,4}\.?            # 450 kr
      | \D{1,4} \d[\d\s.,']* [.,]\d\d \)?       # EUR 12.50 or (1500.00)
      | \d\d?:\d\d (:\d\d)?                     # 14:35
    """,
    re.VERBOSE,
)
_FEWEST_AMOUNTS = 20
_LEAST_SHARE_OF_AMOUNTS = 0.5
_GIVEN_AWAY = 0.95  # the share of a label's variance that one column explains, in rows that it was not fitted on
_FEWEST_ROWS_OF_A_LABEL = 5


def suspect_column_warnings(encoder: ColumnEncoder, rows: Sequence[Example], task: Task) -> list[str]:
    """Return a line for the summary about each such column."""
    if len(rows) < _FEWEST_ROWS:
        return []
    sample = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]]
    indicators = task.indicators(task.targets([row.label for row in sample])).toarray()
    warnings = []
    for column, encoders in zip(encoder.columns, encoder.encoders, strict=True):
        cells = column.cells(sample)
        if isinstance(encoders[0], CategoryEncoder):
            values = encoders[0].codes(np.array(cells, object)).astype(float)
        else:
            values = column.numbers(cells)
        subject = f"{WARNING} the column {column.name!r}"
        if _is_numbers_with_units(column, cells):
            warnings.append(
                f"{subject} is read as a category, since its cells are not plain numbers. If it holds amounts or "
                "times, write them as numbers without units."
            )
        elif _is_text(column, cells):
            warnings.append(
                f"{subject} holds texts, whose words are not read. --data.text_column a,b joins it to the text."
            )
        elif _is_id(column, column.cells(rows)):
            warnings.append(f"{subject} looks like an id, which says nothing of a new row. Leave it out.")
        if given_away := _given_away(values, indicators, task):
            warnings.append(
                f"{subject} gives {given_away} away. If it is filled in only once the label is known, leave it out: "
                "the scores would not hold for new rows."
            )
    return warnings


def _is_numbers_with_units(column: FeatureColumn, cells: Sequence[str]) -> bool:
    distinct = set(cells) - {""}
    if column.kind != "category" or len(distinct) < _FEWEST_AMOUNTS:
        return False
    amounts = [cell for cell in distinct if _AMOUNT.fullmatch(cell)]
    return len(amounts) >= _LEAST_SHARE_OF_AMOUNTS * len(distinct)


def _is_text(column: FeatureColumn, cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if column.kind != "category" or len(set(filled)) <= _DISTINCT_SHARE_OF_TEXTS * len(filled):
        return False
    return median(map(estimated_words, filled)) >= _LEAST_WORDS_OF_A_TEXT


def _is_id(column: FeatureColumn, cells: Sequence[str]) -> bool:
    """Prices may be all different too, so a number must also be named like an id, or be one of a close series."""
    if column.kind not in ("category", "number") or len(set(cells)) < _DISTINCT_SHARE * len(cells):
        return False
    if column.kind == "category" or _ID_NAME.search(column.name):
        return True
    numbers = column.numbers(cells)
    return bool((numbers == numbers.round()).all() and np.ptp(numbers) <= _MOST_SPAN_OF_SERIAL_NUMBERS * len(cells))


def _given_away(values: np.ndarray, indicators: np.ndarray, task: Task) -> str:
    """Name what a tree on this one column gets all but right in the half of the rows that it did not see."""
    from sklearn.tree import DecisionTreeRegressor

    features = values[:, None]
    tree = DecisionTreeRegressor(min_samples_leaf=2, random_state=0).fit(features[::2], indicators[::2])
    truth = indicators[1::2]
    squared_errors = np.square(tree.predict(features[1::2]).reshape(truth.shape) - truth).mean(axis=0)
    is_judged = (np.count_nonzero(truth, axis=0) >= _FEWEST_ROWS_OF_A_LABEL) & (truth.var(axis=0) > 0)
    is_given_away = is_judged & (squared_errors <= (1 - _GIVEN_AWAY) * truth.var(axis=0))
    if not is_given_away.any():
        return ""
    if is_given_away.all():
        return "the label"
    return first_few(repr(task.labels[index]) for index in np.flatnonzero(is_given_away).tolist())
