"""Add predictions to a file of raw texts or images."""

from argparse import Namespace
from contextlib import ExitStack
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
from textpare.notices import counted, inform
from textpare.reporting.summary import resource_lines
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder

_DRY_RUN_ROWS = 2_000  # from this many rows, a dry run estimates the share that a cascade sends on


def parser() -> Parser:
    parser = Parser("predict", __doc__)
    parser.add_model()
    parser.add_files("a table, a .txt of lines, or a folder of Parquet parts, .txt files or images")
    parser.add_columns(labelled=False)
    parser.add_answering()
    parser.add_argument("--dry_run", action="store_true", help="estimate the LLM calls and tokens, and stop")
    parser.add_argument("--cluster", metavar="ADDRESS", help="spread the rows over this Dask scheduler's workers")
    parser.add_locations()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)

    from textpare.serving.batch import Answerer, Local, predict_table
    from textpare.serving.loading import open_model
    from textpare.serving.output_spec import OutputSpec

    output = Path(flags.output).expanduser()
    folder = ModelFolder.open(flags.run)
    tracker = ResourceTracker()
    output_spec = OutputSpec.of(vars(flags), folder.manifest)
    with ExitStack() as stack:
        answerer: Answerer
        if flags.cluster is not None and not flags.dry_run:
            require(flags.max_calls is None, "--max_calls counts one process's calls: leave out --cluster.")
            from textpare.serving.cluster import Cluster, connected

            # Connect first, so that a wrong address is refused before a large file is read.
            client = stack.enter_context(connected(flags.cluster))
            table, columns = open_input(flags, folder)
            answerer = stack.enter_context(Cluster.holding(client, folder, locations(flags), tracker))
        else:
            table, columns = open_input(flags, folder)
            model = open_model(folder, tracker, locations(flags))
            answerer = Local(model)
            if flags.dry_run:
                sample = [row_input(row, columns, table.name) for _, row in islice(table, _DRY_RUN_ROWS)]
                print(model.plan(sample, table.length, output_spec.options))
                return
        with tracker.phase("prediction"):
            status_counts = predict_table(answerer, table, columns, output, output_spec)

    statuses = ", ".join(f"{count:,} {status}" for status, count in status_counts.most_common())
    print("\n".join([f"Wrote {counted(table.length, 'row')} to {output}: {statuses}.", *resource_lines(tracker)]))


def open_input(flags: Namespace, folder: ModelFolder | None) -> tuple[Table, Columns]:
    """Open --input and find its text columns, going by the model's own if a model's folder is given.

    This also refuses an --output that would replace a file of the input or of the model.
    """
    choice = column_choice(flags)
    trained_columns = folder.manifest.columns if folder else None
    table = open_split(flags.input, "test", choice.hints(trained_columns))
    model_files = folder.files if folder else ()
    check_output(Path(flags.output).expanduser(), [*table.files, *model_files], overwrite=flags.overwrite)
    columns = input_columns(table, choice, trained_columns)
    inform(f"Read {counted(table.length, 'row')} from {table.name}: {columns}.")
    return table, columns
