"""How a labelled row came to be labelled, and so whether a score on it is fair.

Rows that a model chose are harder than the rest of their pile, and a label from an LLM may be wrong. Both train a
model, but neither shows how good it is.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.data.formats.cells import cell_text
from textpare.data.formats.columns import plain
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table

# The columns that `suggest` and `label` add, and their values.
LABEL = "label"
SUGGESTION = "suggestion"

CHOSEN_BY = "chosen_by"
RANDOM = "random"
DIVERSE = "diverse"
UNSURE = "unsure"
LIKELY = "likely"

LABELLED_BY = "labelled_by"
PERSON = "person"
LLM = "llm"

FEWEST_FAIR_ROWS = 10  # a score on fewer says nothing


def mark_column(table: Table, name: str) -> str | None:
    """Find one of those columns, however a spreadsheet has spelled it or a labelling tool has nested it."""
    return next((path for path in table.addressable() if plain(path.rpartition(".")[2]) == name), None)


def mark_of(row: Mapping[str, Any], column: str | None) -> str:
    """Return the row's value in such a column, case and spacing aside, or "" if it has none."""
    return cell_text(cell_at(row, column)).strip().lower() if column else ""


def is_chosen(chosen_by: str) -> bool:
    """Return whether this value of `chosen_by` says that a model chose the row. Rows without one count as random."""
    return chosen_by in (DIVERSE, UNSURE, LIKELY)


def fair_rows(rows: Sequence[Example]) -> np.ndarray:
    """Mark the rows on which scores, calibration and thresholds are to rest.

    Those are the rows that no model chose and no model labelled. If there are too few of them, the rows that no model
    chose serve, whoever labelled them; and failing that, all rows.
    """
    is_random = np.array([not row.is_chosen for row in rows], bool)
    is_by_person = np.array([not row.is_model_labelled for row in rows], bool)
    for candidates in (is_random & is_by_person, is_random):
        if candidates.sum() >= FEWEST_FAIR_ROWS:
            return candidates
    return np.ones(len(rows), bool)


def has_marked_rows(rows: Sequence[Example]) -> bool:
    """Return whether a model chose or labelled any of the rows."""
    return any(row.is_chosen or row.is_model_labelled for row in rows)
