"""A pile of unlabelled rows in memory, in the random order from which they are drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from textpare.data.example import Example
from textpare.data.feature_kinds import FeatureColumn, report_kinds
from textpare.data.formats.columns import ColumnChoice, Columns, plain
from textpare.data.formats.nested import cell_at
from textpare.data.formats.table import Table
from textpare.data.formats.writer import kept_names
from textpare.data.pile import MOST_PILE_ROWS, Lots
from textpare.data.provenance import CHOSEN_BY, LABEL, LABELLED_BY, SUGGESTION, mark_of
from textpare.data.queries import input_columns
from textpare.data.reader import row_input
from textpare.errors import require
from textpare.notices import inform

DEFAULT_RANDOM_SHARE = 0.2

# The columns that we add, and those by which `fit` would read another label or none.
_RESERVED_NAMES = {LABEL, SUGGESTION, CHOSEN_BY, LABELLED_BY, "label_text", "label_name", "prediction", "answer"}

Key = str  # names a row by its text, so that it holds across files and runs


def key_of(example: Example) -> Key:
    if not example.whole.isascii():  # half an emoji has no UTF-8 form, and an output holds it as an escape
        text_pair = example.text_pair and _as_written(example.text_pair)
        example = Example(_as_written(example.text), None, text_pair)
    return example.key.hex()


def _as_written(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True, slots=True)
class PileRow:
    """A row's input, its cells under their names in the output, and its index in the table that it came from."""

    example: Example
    cells: Mapping[str, Any]
    index: int


@dataclass(frozen=True)
class Pile:
    """The distinct texts of a table.

    The first rows of the random order are a *reserve*, from which no model may choose. Were the hard rows picked out of
    it, the random rows that are drawn from it later would be easier than the pile.

    Attributes:
        input_columns: The columns of the text in the input.
        new_names: The name in the output of each column of the input.
        types: The type of each of those columns in the output, as `open_writer` takes it.
        rows: The rows by their keys.
        order: The keys in random order.
        random_share: The share of the labelled rows that are to be random, and of the pile that is kept for those.
        feature_kinds: How each feature column is read.
    """

    input_columns: Columns
    new_names: dict[str, str]
    types: dict[str, Any]
    rows: dict[Key, PileRow]
    order: list[Key]
    random_share: float
    feature_kinds: tuple[FeatureColumn, ...] = ()

    @classmethod
    def read(
        cls, table: Table, choice: ColumnChoice, random_share: float | None, *, for_screening: bool = False
    ) -> "Pile":
        default_share = 0.0 if for_screening else DEFAULT_RANDOM_SHARE
        share = default_share if random_share is None else random_share
        require(0 <= share <= 1, "--random_share must be from 0 to 1.")
        require(
            table.length <= MOST_PILE_ROWS,
            f"{table.name} is past the limit of {MOST_PILE_ROWS:,} rows for a pile. A random sample of it serves as "
            "well.",
        )
        columns = input_columns(table, choice, None)
        new_names = _output_names(table)
        for name in columns.features:
            require(
                new_names.get(name, name) == name, f"The name {name!r} is kept for labels. Rename that feature column."
            )
        # A text inside a nested cell gets a column of its own, since a spreadsheet cannot hold that cell as it is.
        paths = [name for name in columns.names if name not in table.columns]

        rows: dict[Key, PileRow] = {}
        lots = Lots()
        for index, (_, cells) in enumerate(table):
            example = row_input(cells, columns, table.name)
            key = key_of(example)
            lots.draw(bytes.fromhex(key))
            if key not in rows and not example.is_blank:
                output_cells = {new_names[name]: cell for name, cell in cells.items()}
                output_cells |= {path: cell_at(cells, path) for path in paths}
                rows[key] = PileRow(example, output_cells, index)
        require(rows, f"{table.name} has no row with a text ({columns}).")
        inform(f"Read {len(rows):,} different texts in the {table.length:,} rows of {table.name}: {columns}.")

        types = {new_names[name]: table.types.get(name) for name in table.columns} | dict.fromkeys(paths)
        order = sorted(rows, key=lambda key: lots.lowest[bytes.fromhex(key)])
        feature_kinds = report_kinds([row.example for row in rows.values()], columns.features)
        return cls(columns, new_names, types, rows, order, share, feature_kinds)

    @property
    def output_columns(self) -> Columns:
        """The columns of the text and the label in the output."""
        columns = self.input_columns
        text = tuple(self.new_names.get(name, name) for name in columns.text)
        pair = self.new_names.get(columns.pair, columns.pair) if columns.pair else None
        return replace(columns, text=text, pair=pair, label=LABEL)

    def choosable(self, count: int) -> list[Key]:
        """Return the keys of up to `count` rows outside the reserve, from the far end of the random order."""
        reserve_size = round(self.random_share * len(self.order))
        start = max(reserve_size, len(self.order) - count)
        return self.order[start:][::-1]

    def is_random_due(self, random_count: int, count: int) -> bool:
        """Say whether the next row should be a random one, after `count` rows of which so many were."""
        return random_count + 0.5 <= self.random_share * (count + 1)

    def earlier_mark(self, key: Key) -> str:
        """Return the row's `chosen_by` in the input, which has one if it is itself a batch from `suggest`."""
        has_marks = CHOSEN_BY in self.new_names and key in self.rows
        return mark_of(self.rows[key].cells, self.new_names[CHOSEN_BY]) if has_marks else ""

    def examples(self, keys: Sequence[Key]) -> dict[Key, Example]:
        return {key: self.rows[key].example for key in keys}

    def search(self, query: str) -> list[Key]:
        """Return the keys of the rows that have all the query's words or parts of words, the reserve's last."""
        terms = query.casefold().split()
        matches = []
        for key in reversed(self.order):
            text = self.rows[key].example.whole.casefold()
            if all(term in text for term in terms):
                matches.append(key)
        return matches


def _output_names(table: Table) -> dict[str, str]:
    clashing = [name for name in table.columns if plain(name) in _RESERVED_NAMES]
    new_names = kept_names(table.columns, clashing)
    if LABEL in map(plain, clashing):
        inform("The input's own labels are not read. To learn from them, give the file as --labelled too.")
    return new_names
