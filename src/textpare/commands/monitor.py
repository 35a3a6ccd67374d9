"""Compare new rows with those of a model's fit. With some labelled, estimate its accuracy and the labels' shares."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from textpare.commands.flags import Parser, column_choice, locations
from textpare.data.formats.sources import open_split
from textpare.data.formats.writer import check_nothing_is_lost
from textpare.errors import require
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import ModelFolder
from textpare.storage import write_json, write_text

_OUTPUT_SUFFIXES = (".html", ".htm", ".json")


def parser() -> Parser:
    parser = Parser("monitor", __doc__)
    parser.add_model()
    parser.add_argument("--input", required=True, metavar="F", help="the new rows; they need no labels")
    parser.add_reading()
    parser.add_argument(
        "--labelled",
        nargs="+",
        action="extend",
        default=[],
        metavar="F",
        help="a random sample of them with labels, as `suggest --random_share 1` draws it",
    )
    parser.add_data_flag("time_column", "the column of the rows' times, for figures by period")
    parser.add_argument("--period", choices=("day", "week", "month"), help="default: by the span of the times")
    parser.add_argument("--output", metavar="F", help="NAME.html for a page with charts, or NAME.json")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it is there")
    parser.add_data_flag("text_column", "the text's column, a path such as data.text, or several to join: a,b")
    parser.add_data_flag("pair_column", "the second text's column")
    parser.add_data_flag("label_column", "the label's column in --labelled")
    parser.add_locations()
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    require(flags.time_column or not flags.period, "--period needs --time_column.")
    folder = ModelFolder.open(flags.run)
    choice = column_choice(flags)
    hints = choice.hints(folder.manifest.columns)
    table = open_split(flags.input, "test", hints)
    labelled = [open_split(source, "test", replace(hints, encoding=None, header=True)) for source in flags.labelled]
    output = _checked_output(flags, [*folder.files, *(file for source in (table, *labelled) for file in source.files)])

    from textpare.monitoring.checking import NewRows, check_can_monitor, check_rows
    from textpare.reporting.monitored import monitor_summary
    from textpare.serving.loading import open_model

    model = open_model(folder, ResourceTracker(), locations(flags))
    check_can_monitor(model)
    rows = NewRows.of_table(table, choice, model)
    result = check_rows(model, rows, labelled, replace(choice, header=True), flags.period)
    print(monitor_summary(result))
    if output is None:
        return
    if output.suffix.lower() == ".json":
        write_json(output, result)
    else:
        from textpare.reporting.monitor_page import render_monitored

        write_text(output, render_monitored(result))
    print(f"Wrote {output}.")


def _checked_output(flags: Namespace, inputs: list[Path]) -> Path | None:
    if not flags.output:
        return None
    output = Path(flags.output).expanduser()
    require(output.suffix.lower() in _OUTPUT_SUFFIXES, f"--output {flags.output} must end in .html or .json.")
    check_nothing_is_lost(output, inputs, overwrite=flags.overwrite)
    return output
