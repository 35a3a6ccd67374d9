"""Add predictions to a file of raw texts or images, or to each part of a corpus."""

import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import LOCATIONS, Parser, column_choice, locations
from textpare.data.feature_kinds import warn_of_unreadable_counts
from textpare.data.formats.columns import Columns
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.formats.writer import check_output, kept_names
from textpare.data.label_values import label_key
from textpare.data.queries import input_columns
from textpare.data.reader import row_input
from textpare.errors import require
from textpare.notices import counted, inform, progress
from textpare.reporting.summary import resource_lines
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.storage import digest

if TYPE_CHECKING:
    from textpare.serving.batch import Local, RowCounts
    from textpare.serving.cluster import Cluster
    from textpare.serving.output_spec import OutputSpec

_OpenAnswerer = Callable[[], "Local | Cluster"]
_DRY_RUN_ROWS = 2_000  # from this many rows, a dry run estimates the share that a cascade sends on


def parser() -> Parser:
    parser = Parser("predict", __doc__)
    parser.add_model()
    parser.add_files(
        "a table, a .txt of lines, or a folder of parts, .txt files or images",
        ", or a folder, as DIR/, for a part for each input part; a repeat skips those that are finished",
    )
    parser.add_columns(labelled=False)
    parser.add_answering()
    parser.add_shares(
        "keep",
        "write only the rows that have this label with at least this probability; repeat it for any of several",
    )
    parser.add_argument("--dry_run", action="store_true", help="estimate the LLM calls and tokens, and stop")
    parser.add_argument("--cluster", metavar="ADDRESS", help="spread the rows over this Dask scheduler's workers")
    parser.add_locations()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)

    from textpare.serving.output_spec import OutputSpec

    folder = ModelFolder.open(flags.run)
    spec = OutputSpec.of(vars(flags), folder.manifest)
    tracker = ResourceTracker()
    if flags.dry_run:
        print(_plan(flags, folder, spec, tracker))
        return

    with ExitStack() as stack:
        open_answerer = _connect(flags, folder, tracker, stack)
        predict = _predict_parts if _names_a_folder(flags.output) else _predict_file
        counts = predict(flags, folder, spec, tracker, open_answerer)

    warn_of_unreadable_counts(counts.unreadable)
    rows = counted(counts.statuses.total(), "row")
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.statuses.most_common())
    output = Path(flags.output).expanduser()
    if spec.keep:
        left_out = counts.statuses.total() - counts.written
        print(f"Answered {rows}: {statuses}. Wrote {counts.written:,} to {output}, and --keep left out {left_out:,}.")
    else:
        print(f"Wrote {rows} to {output}: {statuses}.")
    print("\n".join(resource_lines(tracker)))


def open_input(
    flags: Namespace, folder: ModelFolder | None, *, writes: bool = True, with_features: bool = True
) -> tuple[Table, Columns]:
    """Open --input and find its text columns, going by the model's own if a model's folder is given.

    If it `writes` a file, this also refuses an --output that would replace a file of the input or of the model.
    """
    choice = column_choice(flags)
    trained_columns = folder.manifest.columns if folder else None
    if trained_columns and not with_features:
        trained_columns = replace(trained_columns, features=())
    table = open_split(flags.input, "test", choice.hints(trained_columns))
    if writes:
        model_files = folder.files if folder else ()
        check_output(Path(flags.output).expanduser(), [*table.files, *model_files], overwrite=flags.overwrite)
    columns = input_columns(table, choice, trained_columns)
    inform(f"Read {counted(table.length, 'row')} from {table.name}: {columns}.")
    return table, columns


def _names_a_folder(output: str) -> bool:
    """A folder such as Spark's `rows.parquet` is more likely a mistake than meant, unless a slash says so."""
    path = Path(output).expanduser()
    return output.endswith(("/", os.sep)) or (path.is_dir() and not path.suffix)


def _plan(flags: Namespace, folder: ModelFolder, spec: "OutputSpec", tracker: ResourceTracker) -> str:
    from textpare.serving.loading import open_model

    table, columns = open_input(flags, folder, writes=not _names_a_folder(flags.output))
    model = open_model(folder, tracker, locations(flags))
    sample = [row_input(row, columns, table.name) for _, row in islice(table, _DRY_RUN_ROWS)]
    return model.plan(sample, table.length, spec.options)


def _connect(flags: Namespace, folder: ModelFolder, tracker: ResourceTracker, stack: ExitStack) -> _OpenAnswerer:
    """Return a function that loads the model, here or on a cluster's workers, as an `Answerer`.

    So a wrong address is refused before a large file is read, and a wrong file before a model is loaded.
    """
    if flags.cluster is None:
        from textpare.serving.batch import Local
        from textpare.serving.loading import open_model

        return lambda: Local(open_model(folder, tracker, locations(flags)))

    require(flags.max_calls is None, "--max_calls counts one process's calls: leave out --cluster.")
    from textpare.serving.cluster import Cluster, connected

    client = stack.enter_context(connected(flags.cluster))
    return lambda: stack.enter_context(Cluster.holding(client, folder, locations(flags), tracker))


def _predict_file(
    flags: Namespace,
    folder: ModelFolder,
    spec: "OutputSpec",
    tracker: ResourceTracker,
    open_answerer: _OpenAnswerer,
) -> "RowCounts":
    from textpare.serving.batch import predict_table

    table, columns = open_input(flags, folder)
    answerer = open_answerer()
    with tracker.phase("prediction"):
        names = kept_names(table.columns, spec.types)
        return predict_table(answerer, table, columns, Path(flags.output).expanduser(), spec, names)


def _predict_parts(
    flags: Namespace,
    folder: ModelFolder,
    spec: "OutputSpec",
    tracker: ResourceTracker,
    open_answerer: _OpenAnswerer,
) -> "RowCounts":
    from textpare.serving.batch import Local, RowCounts
    from textpare.serving.output_folder import claimed, plan_parts
    from textpare.serving.part_prediction import PartPredictor, input_files

    source = Path(flags.input).expanduser().resolve()
    output = Path(flags.output).expanduser().resolve()
    holds_model = any(file.resolve().is_relative_to(output) for file in folder.files)
    require(not holds_model, f"The output {output} holds the model. Name another folder.")
    parts = plan_parts(source, input_files(source), output, _job(flags, folder, spec, source))
    predictor = PartPredictor.of(parts, column_choice(flags), folder.manifest.columns, spec)
    answerer = open_answerer()
    spec.check_labels(answerer.labels)  # before an earlier output is replaced
    if isinstance(answerer, Local):
        answerer.model.check(spec.options)

    with claimed(parts, overwrite=flags.overwrite), tracker.phase("prediction"):
        finished = {part.name: counts for part in parts if (counts := part.finished_counts())}
        if finished:
            inform(f"{len(finished):,} of the {counted(len(parts), 'part')} are finished already, and count below.")
        unfinished = [part for part in parts if part.name not in finished]
        if isinstance(answerer, Local):
            results = predictor.predict(answerer, unfinished)
        else:
            results = answerer.predict_parts(predictor, unfinished)
        return sum([*finished.values(), *progress(results, "Parts", len(unfinished))], RowCounts())


def _job(flags: Namespace, folder: ModelFolder, spec: "OutputSpec", source: Path) -> str:
    """Return a hash of all that a part's output depends on, but for that part's content."""
    model = [folder.manifest.checked, folder.manifest.text_rules, [getattr(flags, name) for name in LOCATIONS]]
    keep = {label_key(label): probability for label, probability in spec.keep.items()}
    options = [asdict(spec.options), list(spec.types), keep, asdict(column_choice(flags))]
    return digest(model, options, str(source))
