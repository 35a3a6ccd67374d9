"""Piles of unlabelled texts: their one random order, and reading a sample of one for a fit."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b

from textpare.data.example import Example
from textpare.data.formats.columns import ColumnChoice, Columns
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.near_copies import without_copies_of
from textpare.data.queries import input_columns
from textpare.data.reader import row_input
from textpare.errors import TextpareError, require
from textpare.notices import first_few, inform

MOST_PILE_ROWS = 1_000_000  # to choose rows from
SAMPLE_ROWS = 5_000  # of a pile, that a model looks at by default: a few minutes' embedding on a CPU at most


def lot_of(key: bytes, copy: int = 0) -> float:
    """Return a row's place in the pile's random order, from 0 to 1, given its `Example.key`.

    It follows from the text alone, so it holds from one command to the next, however the file is sorted or extended.
    Random rows are drawn from the low end. Models look at the high end, and so share their cached embeddings.
    Each `copy` of a text has a lot of its own.
    """
    return int.from_bytes(blake2b(key, digest_size=6, salt=copy.to_bytes(8), person=b"lot").digest()) / 2**48


class Lots:
    """Gives a pile's rows their lots, in turn. A text goes by the lowest of its copies, so a common one comes early."""

    def __init__(self) -> None:
        self.lowest: dict[bytes, float] = {}
        self.copy_counts = Counter[bytes]()

    def draw(self, key: bytes) -> float:
        lot = lot_of(key, self.copy_counts[key])
        self.copy_counts[key] += 1
        self.lowest[key] = min(lot, self.lowest.get(key, 1.0))
        return lot


def read_pile_sample(
    source: str | Table, choice: ColumnChoice, trained: Columns, labelled: Sequence[Example], most_rows: int
) -> list[Example]:
    """Return up to `most_rows` distinct rows of a pile, none a copy or a near-copy of a `labelled` row."""
    require(not trained.image, "--data.unlabelled is for texts, and the labelled rows are images.")
    # Rows that were labelled from a pile without a header have numbers for their columns' names.
    has_header = choice.header and not all(name.isdecimal() for name in trained.text)
    choice = ColumnChoice(encoding=choice.encoding, header=has_header)
    table = source if isinstance(source, Table) else open_split(source, "train", choice.hints(trained))
    columns = pile_columns(table, trained)

    def new_rows() -> Iterator[Example]:
        seen_keys = {row.key for row in labelled}
        for _, cells in table:
            row = row_input(cells, columns, table.name)
            key = row.key
            if key not in seen_keys and not row.is_blank:
                seen_keys.add(key)
                yield row

    sample = heapq.nlargest(most_rows, new_rows(), key=lambda row: lot_of(row.key))
    sample = without_copies_of(labelled, sample)
    inform(f"Unlabelled: {len(sample):,} of the {table.length:,} rows of {table.name}. Any labels there are not read.")
    return sample


def pile_columns(table: Table, trained: Columns) -> Columns:
    """Find the pile's text: in the labelled rows' columns, less any prefix that `label` gave them, or else by name."""

    def original(name: str) -> str:
        bare_name = name.removeprefix("input_")
        return bare_name if name not in table.columns and bare_name in table.columns else name

    wanted = Columns(tuple(map(original, trained.text)), trained.pair and original(trained.pair))
    try:
        return input_columns(table, ColumnChoice(), wanted)
    except TextpareError as error:  # its advice names flags that would apply to the labelled rows
        raise TextpareError(
            f"The labelled rows have {wanted}, and the columns of {table.name} are "
            f"{first_few(map(repr, table.columns))}. Give the pile's columns the same names."
        ) from error
