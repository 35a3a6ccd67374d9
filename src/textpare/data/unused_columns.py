"""Telling the user which columns of the training rows a fit leaves unread."""

from textpare.data.answer_columns import USUAL_COLUMNS
from textpare.data.formats.columns import ColumnChoice, plain
from textpare.data.provenance import CHOSEN_BY, LABELLED_BY, SUGGESTION
from textpare.data.reader import Labelled
from textpare.notices import first_few

# The columns that textpare's own commands add, and other forms of the label.
_NO_FEATURES = {
    *(CHOSEN_BY, LABELLED_BY, SUGGESTION, "doubt"),
    *("label", "label_text", "label_name"),
}
_SHOWN_COLUMNS = 12


def unused_column_notes(rows: Labelled, choice: ColumnChoice) -> list[str]:
    """Return the summary's line, unless the user has chosen feature columns or none is left."""
    if rows.columns.features or rows.columns.image or rows.table.unit == "file":
        return []
    used = [name for name in (*rows.columns.names, choice.group, choice.time, choice.weight) if name]
    used += [path.partition(".")[0] for path in used]
    if "prediction" in rows.table.columns:
        used += USUAL_COLUMNS
    known = _NO_FEATURES | set(map(plain, used))
    unused = [repr(name) for name in rows.table.columns if plain(name) not in known]
    if not unused:
        return []
    return [f"Unused columns: {first_few(unused, _SHOWN_COLUMNS)}. --data.feature_columns names those to learn from."]
