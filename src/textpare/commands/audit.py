"""Find wrong labels in a file, by cross-validated scores. No network is trained."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

from textpare.commands.flags import Parser, column_choice
from textpare.data.example import TaskName
from textpare.data.formats.sources import open_split
from textpare.data.formats.writer import check_output
from textpare.data.reader import Labelled
from textpare.notices import some
from textpare.reporting.tables import Table

if TYPE_CHECKING:
    from textpare.linear.label_errors import Audit

_SHOWN = 10


def parser() -> Parser:
    parser = Parser("audit", __doc__)
    parser.add_files("labelled rows, in any form that `fit` reads")
    parser.add_columns(labelled=True)
    parser.add_data_flag("task", "default: inferred from the labels", choices=get_args(TaskName))
    parser.add_data_flag("group_column", "rows that share its value are judged without each other")
    parser.add_argument("--backbone", "--model.backbone", metavar="ID", help="whose vectors help; default: MiniLM")
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    choice, output = column_choice(flags), Path(flags.output).expanduser()
    table = open_split(flags.input, "train", choice.hints())
    check_output(output, table.files, overwrite=flags.overwrite)
    labelled = Labelled.read(table, choice, flags.task)

    from textpare.classifier.auditing import audit_table

    found = audit_table(labelled, choice, flags.task, flags.backbone, output)
    print(
        "\n".join([*_findings(found, labelled), f"Wrote {table.length:,} rows to {output}, with suggestion and doubt."])
    )


def _findings(found: "Audit", labelled: Labelled) -> list[str]:
    rows, numbers, unit = found.rows, labelled.numbers, labelled.table.unit

    def start(at: int) -> str:
        return some([" ".join(rows[at].text[:200].split())])

    doubted = [at for at in (-found.doubts).argsort(kind="stable").tolist() if found.doubts[at] > 0.5]
    lines = [f"{len(doubted):,} of {len(rows):,} labels have a doubt above 0.5."]
    if doubted:
        shown = [
            [numbers[at], float(found.doubts[at]), rows[at].label, found.suggestions[at], start(at)]
            for at in doubted[:_SHOWN]
        ]
        lines += [Table([unit, "doubt", "label", "suggestion", "text"], shown).as_text()]
    if conflicts := found.conflicts():
        shown = [
            [some(numbers[at] for at in own), some(dict.fromkeys(rows[at].label for at in own)), start(own[0])]
            for own in conflicts[:_SHOWN]
        ]
        lines += [
            "",
            f"{len(conflicts):,} texts have copies with conflicting labels.",
            Table([unit, "labels", "text"], shown).as_text(),
        ]
    if confused := found.confused():
        shown = [[one, other, f"{count:,} of {size:,}"] for one, other, count, size in confused[:_SHOWN]]
        lines += [
            "",
            f"{len(confused):,} pairs of classes are hard to tell apart.",
            Table(["class", "class", "rows mixed up"], shown).as_text(),
        ]
    return [*lines, ""]
