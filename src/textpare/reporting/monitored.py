"""Put what `monitor` found into tables and sentences, for the terminal and for its page."""

from collections.abc import Mapping
from typing import Any

from textpare.notices import counted, first_few, printable
from textpare.reporting.intervals import format_metric
from textpare.reporting.tables import Table

Result = Mapping[str, Any]

_COLUMN_CHANGE = "column_change/"
_PRINTED_LABELS = 15
_PRINTED_PERIODS = 14
_FIGURES = {  # the title and the format of each
    "accuracy": ("accuracy", ".1%"),
    "mae": ("mean absolute error", ".3f"),
    "unfamiliar_share": ("unfamiliar rows", ".1%"),
    "confidence": ("mean confidence", ".2f"),
    "mean": ("mean score", ".3f"),
}
_NO_ACCURACY = (
    "Without labels, none of this says how accurate the model is now. For that, label some rows from "
    "`suggest --random_share 1`, and give them as --labelled."
)


def monitor_summary(result: Result) -> str:
    lines = [verdict(result), *(f"  {printable(reason)}" for reason in result["reasons"])]
    lines += ["", figure_table(result, _PRINTED_LABELS).as_text(), ""]
    if result["new_words"]:
        words = [f"{word['word']} ({word['share']:.0%})" for word in result["new_words"]]
        lines.append(f"New words: {first_few(words, len(words))}.")
    if result["examples"]:
        lines += ["Some unfamiliar rows:", *(f"  {printable(row['text'])}" for row in result["examples"])]
    if "periods" in result:
        lines += ["", period_table(result, _PRINTED_PERIODS).as_text()]
    return "\n".join([*lines, "", accuracy_sentence(result)])


def verdict(result: Result) -> str:
    if result["drift"]:
        return f"Drift: these {result['rows']:,} rows differ from those of the fit."
    if not result["enough_rows"]:
        return "No verdict: the rows are too few."
    return f"No drift: these {result['rows']:,} rows show no large and significant change from those of the fit."


def accuracy_sentence(result: Result) -> str:
    if "labelled_rows" not in result:
        return _NO_ACCURACY
    basis = f"From {result['labelled_rows']:,} labelled rows"
    if "accuracy" in result:
        return f"{basis}, the accuracy is {format_metric(result, 'accuracy', '.1%')}. Brackets hold 95% intervals."
    return f"{basis}, the mean absolute error is {format_metric(result, 'mae')}. Brackets hold 95% intervals."


def share_keys(result: Result) -> list[str]:
    """Return the keys `share/<label>`, the largest share first."""
    keys = [key for key in result if key.startswith("share/")]
    if "labelled_rows" in result:
        keys = [key for key in keys if f"{key}_low" in result]
    return sorted(keys, key=lambda key: -result[key])


def figure_table(result: Result, most_labels: int | None = None) -> Table:
    """Tabulate the fit's figures beside the new rows'. Of many labels, those that have changed most are listed."""

    def row(title: str, key: str, spec: str) -> list[str]:
        before = format(result[f"fit/{key}"], spec) if f"fit/{key}" in result else ""
        now = format_metric(result, key, spec) if f"{key}_low" in result else format(result[key], spec)
        return [title, before, now]

    rows = [row(title, key, spec) for key, (title, spec) in _FIGURES.items() if key in result]
    column_keys = [key for key in result if key.startswith(_COLUMN_CHANGE)]
    for key in sorted(column_keys, key=lambda key: -result[key])[:most_labels]:
        rows.append(row(f"change in the column {key.removeprefix(_COLUMN_CHANGE)}", key, ".1%"))
    keys = share_keys(result)
    most_changed = sorted(keys, key=lambda key: -abs(result[key] - result.get(f"fit/{key}", 0)))[:most_labels]
    rows += [row(f"share of {key.removeprefix('share/')}", key, ".1%") for key in keys if key in most_changed]

    notes = []
    if len(most_changed) < len(keys):
        notes.append(f"With --output, the file also lists {counted(len(keys) - len(most_changed), 'other label')}.")
    if keys and "labelled_rows" not in result:
        notes.append("The shares are the model's mean probabilities, which understate a change.")
    return Table(["", "in the fit", "now"], rows, " ".join(notes))


def period_table(result: Result, most_periods: int = 0) -> Table:
    """Tabulate the periods, or only the latest ones."""
    rows = []
    for period in result["periods"][-most_periods:]:
        confidence = f"{period['confidence']:.2f}" if "confidence" in period else None
        words = " ".join(word["word"] for word in period["new_words"][:3])
        drift = "drift" if period["drift"] else ""
        rows.append(
            [period["start"], f"{period['rows']:,}", f"{period['unfamiliar_share']:.0%}", confidence, drift, words]
        )
    earlier_count = len(result["periods"]) - len(rows)
    footnote = (
        f"With --output, the file also lists {counted(earlier_count, 'earlier period')}." if earlier_count else ""
    )
    return Table([result["period"], "rows", "unfamiliar", "confidence", "alarm", "new words"], rows, footnote)
