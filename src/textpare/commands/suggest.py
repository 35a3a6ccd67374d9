"""Pick the next rows of a pile to label: diverse ones that the model is unsure of, and a share at random."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import Parser, column_choice
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.formats.writer import check_output
from textpare.notices import counted

if TYPE_CHECKING:
    from textpare.labelling.pile import Pile


def parser() -> Parser:
    parser = Parser("suggest", __doc__)
    parser.add_files("the pile: a table, a .txt of lines, or a folder")
    parser.add_argument("--rows", type=int, default=50, metavar="N", help="how many to pick; default: %(default)s")
    parser.add_pile()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)

    from textpare.labelling.suggesting import choose_rows, write_suggestions

    output = Path(flags.output).expanduser()
    pile, labelled = open_pile(flags, output, overwrite=flags.overwrite)
    choice = column_choice(flags)
    offers, task, screening = choose_rows(pile, labelled, choice, flags.task, flags.rows, flags.backbone, flags.find)
    write_suggestions(output, pile, offers, task)
    counts = ", ".join(
        f"{count:,} {name}" for name, count in Counter(offer.chosen_by for offer in offers).most_common()
    )
    print(f"Wrote {counted(len(offers), 'row')} to {output}: {counts}.")
    if screening:
        print(screening.describe())
        going_on = "To read on all the same" if screening.can_stop else "Next"
        print(
            f"{going_on}, give each of its rows a `label`, and repeat this command with it last among the --labelled."
        )
    else:
        print("Fill in its column `label`. Then add it to --labelled for the next rows, or train on it with `fit`.")


def open_pile(flags: Namespace, output: Path, *, overwrite: bool) -> tuple["Pile", list[Table]]:
    """Read --input and open --labelled. This also refuses an output that would replace one of their files."""
    from textpare.labelling.earlier_labels import is_empty_folder, open_labelled
    from textpare.labelling.pile import Pile

    choice = column_choice(flags)
    table = open_split(flags.input, "train", choice.hints())
    pile = Pile.read(table, choice, flags.random_share, for_screening=flags.find is not None)
    labelled = [open_labelled(source, choice, pile) for source in flags.labelled if not is_empty_folder(source)]
    check_output(output, [file for source in (table, *labelled) for file in source.files], overwrite=overwrite)
    return pile, labelled
