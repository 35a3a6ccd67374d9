"""Reading a folder of the batches that `suggest` wrote, which people save in any format and add columns to."""

from collections.abc import Sequence
from pathlib import Path

from textpare.data.formats.columns import Hints
from textpare.data.formats.parts import natural_order
from textpare.data.formats.table import open_table
from textpare.data.provenance import CHOSEN_BY, mark_column
from textpare.errors import TextpareError
from textpare.notices import muted

_MOST_BYTES = 20 * 2**20  # no one has labelled a larger file by hand, and it is not opened to find out


def find_batches(table_files: Sequence[Path], hints: Hints) -> list[Path]:
    """Return the files in order if each is such a batch, or else none. An editor's lock files are passed over."""
    files = [file for file in table_files if not file.name.startswith(("~$", "."))]
    return sorted(files, key=natural_order) if all(_is_batch(file, hints) for file in files) else []


def _is_batch(file: Path, hints: Hints) -> bool:
    if file.stat().st_size > _MOST_BYTES:
        return False
    try:
        with muted():
            return mark_column(open_table(file, hints), CHOSEN_BY) is not None
    except TextpareError:  # which is reported when the folder is read in the usual way
        return False
