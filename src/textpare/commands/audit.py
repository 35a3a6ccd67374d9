"""Find wrong labels in a file. Each row is judged by linear models fitted without it, and no network is trained."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

from textpare.commands.flags import Parser, column_choice
from textpare.data.example import Example, TaskName
from textpare.data.formats.sources import open_split
from textpare.data.formats.writer import check_output
from textpare.data.reader import Labelled
from textpare.notices import abbreviated, first_few
from textpare.reporting.tables import Table

if TYPE_CHECKING:
    from textpare.linear.label_errors import Audit

_SHOWN_ROWS = 10  # in each printed table
_LIKELY_WRONG = 0.5  # above this label error probability, a label is more likely wrong than right
_EXCERPT_CHARACTERS = 200


def parser() -> Parser:
    parser = Parser("audit", __doc__)
    parser.add_files("labelled rows, in any form that `fit` reads")
    parser.add_columns(labelled=True)
    parser.add_features()
    parser.add_data_flag("task", "default: inferred from the labels", choices=get_args(TaskName))
    parser.add_data_flag("group_column", "rows with the same value in this column are not used to judge each other")
    parser.add_backbone()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    choice = column_choice(flags)
    output = Path(flags.output).expanduser()
    table = open_split(flags.input, "train", choice.hints())
    check_output(output, table.files, overwrite=flags.overwrite)
    labelled = Labelled.read(table, choice, flags.task)

    from textpare.classifier.auditing import audit_table

    audit = audit_table(labelled, choice, flags.task, flags.backbone, output)
    paragraphs = [
        _likely_errors(audit, labelled),
        _conflicting_copies(audit, labelled),
        _confused_classes(audit),
        f"Wrote {table.length:,} rows to {output}, with the columns suggestion and doubt.",
    ]
    print("\n\n".join(paragraph for paragraph in paragraphs if paragraph))


def _likely_errors(audit: "Audit", labelled: Labelled) -> str:
    """Count the labels that are probably wrong, and list the likeliest of them."""
    probabilities = audit.error_probabilities
    likeliest_first = (-probabilities).argsort(kind="stable").tolist()
    indices = [index for index in likeliest_first if probabilities[index] > _LIKELY_WRONG]
    headline = (
        f"{len(indices):,} of {len(audit.rows):,} labels have a doubt (the probability of being wrong) above "
        f"{_LIKELY_WRONG}."
    )
    if not indices:
        return headline

    rows = []
    for index in indices[:_SHOWN_ROWS]:
        example = audit.rows[index]
        probability = float(probabilities[index])
        rows.append([labelled.numbers[index], probability, example.label, audit.suggestions[index], _excerpt(example)])
    table = Table([labelled.table.unit, "doubt", "label", "suggestion", "text"], rows)
    return f"{headline}\n{table.as_text()}"


def _conflicting_copies(audit: "Audit", labelled: Labelled) -> str:
    """List the texts whose copies have different labels, or return "" if there are none."""
    conflicts = audit.conflicts()
    if not conflicts:
        return ""
    rows = []
    for indices in conflicts[:_SHOWN_ROWS]:
        row_numbers = [labelled.numbers[index] for index in indices]
        labels = dict.fromkeys(audit.rows[index].label for index in indices)
        rows.append([first_few(row_numbers), first_few(labels), _excerpt(audit.rows[indices[0]])])
    table = Table([labelled.table.unit, "labels", "text"], rows)
    return f"{len(conflicts):,} texts have copies with conflicting labels.\n{table.as_text()}"


def _confused_classes(audit: "Audit") -> str:
    """List the pairs of classes that are often mixed up, or return "" if there are none."""
    pairs = audit.confused()
    if not pairs:
        return ""
    rows = [[first, second, f"{mixed_up:,} of {total:,}"] for first, second, mixed_up, total in pairs[:_SHOWN_ROWS]]
    table = Table(["class", "class", "rows mixed up"], rows)
    return f"{len(pairs):,} pairs of classes are hard to tell apart.\n{table.as_text()}"


def _excerpt(example: Example) -> str:
    """Return the start of a row's text, on one line and short enough for a table's cell."""
    start = " ".join(example.text[:_EXCERPT_CHARACTERS].split())
    return abbreviated(start)
