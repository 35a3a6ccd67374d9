"""Add predictions to a file of raw texts or images."""

from argparse import Namespace
from itertools import islice
from pathlib import Path

from textpare.commands.flags import Parser, column_choice, locations
from textpare.data.formats.columns import Columns
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.formats.writer import check_output
from textpare.data.queries import input_columns
from textpare.data.reader import row_input
from textpare.errors import require
from textpare.notices import inform
from textpare.reporting.summary import resource_lines
from textpare.resources import Ledger
from textpare.runs.model_folder import SCOPE, ModelFolder

_PLANNED_ROWS = 2_000  # by which the share that a cascade sends on is judged


def parser() -> Parser:
    parser = Parser("predict", __doc__)
    parser.add_argument("--run", required=True, metavar="DIR", help="a run folder, its model/ folder, or an export")
    parser.add_files()
    parser.add_columns(labelled=False)
    parser.add_argument("--min_confidence", type=float, default=0.0, metavar="P", help="abstain below this confidence")
    parser.add_switch("cascade", "false sends every row to the network or the LLM, and not only the unsure ones")
    parser.add_argument(
        "--out_of_scope", action="store_true", help="leave a row unanswered if it is unlike all training rows"
    )
    parser.add_argument("--explain", action="store_true", help="add explanation: the words for and against the answer")
    parser.add_argument("--show_stage", action="store_true", help="add stage: linear, network or llm")
    parser.add_argument("--show_text", action="store_true", help="add pared_text: what the network or the LLM read")
    parser.add_argument("--probabilities", action="store_true", help="add probabilities: a JSON object by label")
    parser.add_argument("--trace", action="store_true", help="add trace: the LLM's questions, replies and tokens")
    parser.add_argument("--dry_run", action="store_true", help="state the LLM calls and tokens, and stop")
    parser.add_locations()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)

    from textpare.serving.batch import predict_table
    from textpare.serving.loading import open_model
    from textpare.tasks.kinds import TASKS
    from textpare.tasks.predictor import NO_EXPLANATION, NO_SCOPE, Options

    output, folder, ledger = Path(flags.output).expanduser(), ModelFolder.open(flags.run), Ledger()
    (options := Options(flags.min_confidence, flags.cascade, flags.out_of_scope, flags.explain)).check(
        TASKS[folder.manifest.task]
    )
    require(SCOPE in folder.manifest.files or not flags.out_of_scope, NO_SCOPE)
    require(
        not flags.explain or (folder.manifest.kind == "classifier" and not folder.manifest.columns.pair), NO_EXPLANATION
    )
    table, columns = open_input(flags, folder)
    model = open_model(folder, ledger, locations(flags))
    if flags.dry_run:
        print(
            model.plan(
                [row_input(row, columns, table.name) for _, row in islice(table, _PLANNED_ROWS)], table.length, options
            )
        )
        return
    extras = {
        "stage": flags.show_stage,
        "explanation": flags.explain,
        "pared_text": flags.show_text,
        "probabilities": flags.probabilities,
        "trace": flags.trace,
    }
    with ledger.phase("prediction"):
        statuses = predict_table(model, table, columns, output, [name for name in extras if extras[name]], options)
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    print("\n".join([f"Wrote {table.length:,} rows to {output}: {counts}.", *resource_lines(ledger)]))


def open_input(flags: Namespace, folder: ModelFolder | None) -> tuple[Table, Columns]:
    """The input and its text columns, for this model if there is one. Neither may be what the output replaces."""
    choice, trained = column_choice(flags), folder.manifest.columns if folder else None
    table = open_split(flags.input, "test", choice.hints(trained))
    check_output(
        Path(flags.output).expanduser(), [*table.files, *(folder.files if folder else ())], overwrite=flags.overwrite
    )
    columns = input_columns(table, choice, trained)
    inform(f"Read {table.length:,} rows from {table.name}: {columns}.")
    return table, columns
