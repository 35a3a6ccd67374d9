"""Turn runs into a table, a CSV file and one self-contained HTML page."""

from pathlib import Path

from textpare.commands.flags import Parser
from textpare.data.formats.writer import check_output, open_writer
from textpare.errors import require
from textpare.reporting.comparison import Comparison
from textpare.reporting.runs import Run, find_runs
from textpare.runs.run_folder import RunFolder
from textpare.storage import write_text


def parser() -> Parser:
    parser = Parser("report", __doc__)
    parser.add_argument("folders", nargs="*", metavar="DIR", help="run folders, or folders of them")
    parser.add_argument("--output", metavar="F", help="F.html writes the page and F.csv; F.csv, the table alone")
    parser.add_argument("--overwrite", action="store_true", help="replace the outputs if they are there")
    parser.add_argument("--no_texts", action="store_true", help="leave the sample documents out of the page")
    parser.add_argument("--dashboard", metavar="ENTITY/PROJECT", help="save textpare's dashboard to this W&B project")
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_intermixed_args(arguments)
    if flags.dashboard:
        from textpare.training.dashboard import save_dashboard

        require(not flags.folders and not flags.output, "--dashboard takes no folders and no --output.")
        print(f"Saved the dashboard: {save_dashboard(flags.dashboard)}")
        return
    require(flags.folders, "Name the runs, as in: textpare report runs --output report.html")
    table = page = Path(flags.output).expanduser() if flags.output else None
    if page and page.suffix.lower() in (".html", ".htm"):
        table = page.with_suffix(".csv")
        require(flags.overwrite or not page.exists(), f"{page} is already there. Name another, or pass --overwrite.")
    runs = [Run.read(folder) for folder in find_runs([Path(folder).expanduser() for folder in flags.folders])]
    if table:
        sources = [run.settings.get(f"data.{split}", "") for run in runs for split in ("train", "validation", "test")]
        check_output(
            table,
            [*filter(None, sources), *(file for run in runs for file in RunFolder(run.folder).files)],
            overwrite=flags.overwrite,
        )
    comparison = Comparison(runs)
    print(comparison.table().as_text())
    if table:
        records = comparison.records()
        types = {name: next(type(one[name]) for one in records if one[name] is not None) for name in records[0]}
        with open_writer(table, types) as write:
            write(records)
    if page and page != table:
        from textpare.reporting.page import render

        write_text(page, render(comparison, texts=not flags.no_texts))
    if table:
        print(f"Wrote {' and '.join(map(str, dict.fromkeys((page, table))))}.")
