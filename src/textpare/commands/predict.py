"""Add predictions to a file of raw texts or images."""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from textpare.commands.flags import Parser
from textpare.commands.flags import check_input_kind
from textpare.commands.flags import column_choice
from textpare.commands.flags import locations
from textpare.reporting.summary import resource_lines
from textpare.data.formats.columns import Columns
from textpare.data.example import Example
from textpare.data.reader import find_columns
from textpare.data.reader import row_input
from textpare.data.formats.sources import open_split
from textpare.data.formats.sources import source_files
from textpare.data.streaming import chunks
from textpare.data.formats.table import Table
from textpare.data.formats.writer import check_output
from textpare.data.formats.writer import open_writer
from textpare.errors import require
from textpare.runs.model_folder import find_model
from textpare.runs.model_folder import read_manifest
from textpare.serving.loading import open_model
from textpare.data.prediction import Prediction
from textpare.data.prediction import Predictor
from textpare.data.prediction import abstain
from textpare.notices import inform
from textpare.notices import progress
from textpare.notices import warn
from textpare.resources import Ledger


def parser() -> Parser:
    parser = Parser("predict", __doc__)
    parser.add_argument("--run", required=True, metavar="DIR", help="a run folder, its model/ folder, or an export")
    parser.add_files()
    parser.add_columns(labelled=False)
    parser.add_argument("--min_confidence", type=float, default=0.0, metavar="P", help="abstain below this confidence")
    parser.add_argument("--show_text", action="store_true", help="add pared_text: what the network or the LLM read")
    parser.add_argument("--probabilities", action="store_true", help="add probabilities: a JSON object by label")
    parser.add_argument("--trace", action="store_true", help="add trace: the LLM's questions, replies and tokens")
    parser.add_argument("--dry_run", action="store_true", help="state the LLM calls and tokens, and stop")
    parser.add_locations()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    require(0 <= flags.min_confidence <= 1, "--min_confidence must be from 0 to 1.")
    output, folder = Path(flags.output).expanduser(), find_model(flags.run)
    check_output(output, source_files(flags.input), overwrite=flags.overwrite)
    manifest = read_manifest(folder)
    require(
        not flags.min_confidence or manifest["task"] != "generation", "A written text has no confidence to abstain by."
    )
    table, columns = open_input(flags, manifest["columns"])
    ledger = Ledger()
    with ledger.phase("loading"):
        predictor = open_model(folder, manifest, ledger, locations(flags))
    queries = (row_input(row, columns, table.name) for _, row in table)
    if flags.dry_run:
        print(predictor.plan(queries, table.length) if hasattr(predictor, "plan") else "This model calls no LLM.")
        return

    added = {"prediction": float if manifest["task"] == "regression" else str, "confidence": float, "status": str}
    extras = {"pared_text": flags.show_text, "probabilities": flags.probabilities, "trace": flags.trace}
    added |= {name: str for name, wanted in extras.items() if wanted}
    names = _kept_names(table, added)
    rows, statuses = iter(table), Counter[str]()
    with open_writer(output, {names[name]: table.types.get(name) for name in table.columns} | added) as write:

        def take(predictions: list[Prediction]) -> None:
            answered = list(zip(abstain(predictions, flags.min_confidence), rows, strict=False))
            statuses.update(found.status for found, _ in answered)
            write([_output_row(row, names, found, added) for found, (_, row) in answered])

        _predict(predictor, manifest["kind"], queries, table.length, take, ledger)
    print(
        f"Wrote {table.length:,} rows to {output}: "
        + ", ".join(f"{n:,} {status}" for status, n in statuses.most_common())
        + "."
    )
    print("\n".join(resource_lines(ledger)))


def open_input(flags: Namespace, trained: dict[str, Any] | None) -> tuple[Table, Columns]:
    """The input and its text columns, for a model that was trained on the columns `trained`."""
    table = open_split(flags.input, "test", column_choice(flags, trained).names)
    columns = find_columns(table, column_choice(flags, trained, table.columns), labelled=False)
    check_input_kind(columns, trained, table.name)
    if trained and not trained["pair"]:
        columns = replace(columns, pair=None)
    inform(f"Read {table.length:,} rows from {table.name}: {columns}.")
    return table, columns


def _kept_names(table: Table, added: dict[str, Any]) -> dict[str, str]:
    """The output's name for each input column. One that we would overwrite is kept under another name."""
    names: dict[str, str] = {}
    for column in table.columns:
        name = column
        while name in added or (name != column and name in table.columns):
            name = f"input_{name}"
        if name != column:
            warn(f"The input's column {column!r} is kept as {name!r}.")
        names[column] = name
    return names


def _output_row(row: dict[str, Any], names: dict[str, str], found: Prediction, added: dict[str, Any]) -> dict[str, Any]:
    answer = vars(found) | {"pared_text": found.text}
    return {names[name]: cell for name, cell in row.items()} | {name: answer[name] for name in added}


def _predict(
    predictor: Predictor,
    kind: str,
    queries: Iterator[Example],
    length: int,
    take: Callable[[list[Prediction]], None],
    ledger: Ledger,
) -> None:
    if kind == "in_context":
        from textpare.training.inference import infer

        infer(predictor, queries, length, take, ledger)
        return
    with ledger.phase("prediction"):  # without Lightning, whose import would take longer than a small file does
        for chunk in chunks(progress(queries, "Predicting", length), predictor.batch_size):
            take(predictor.predict([row.input for row in chunk]))
