"""Write a classifier as a model folder that onnxruntime runs, without torch."""

from dataclasses import replace
from pathlib import Path

from textpare.commands.flags import Parser
from textpare.data.example import Example
from textpare.data.example_files import read_examples
from textpare.data.splits import subsample
from textpare.errors import require
from textpare.notices import inform, warn
from textpare.reporting.summary import next_command
from textpare.resources import Ledger
from textpare.runs.model_folder import MANIFEST, Manifest, ModelFolder, writing_model
from textpare.runs.run_folder import RunFolder

_CHECKED_ROWS = 200
_LEAST_AGREEMENT = 0.98


def parser() -> Parser:
    parser = Parser("export", __doc__)
    parser.add_argument("--run", required=True, metavar="DIR", help="a classifier's run folder, or its model/ folder")
    parser.add_argument("--output", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--int8", action="store_true", help="quantize: faster and smaller, and a little less exact")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export there")
    parser.add_data_flag("spacy_pipeline", "where the model's spaCy pipeline is, if not under its saved name")
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    folder, output = ModelFolder.open(flags.run), Path(flags.output).expanduser()
    require(folder.manifest.kind != "exported", f"{folder.path} is an export already. Name the run that it came from.")
    require(
        folder.manifest.kind == "classifier",
        f"{flags.run} is an in-context model, and only a classifier exports. Train one on its predictions.",
    )
    _check_output(output, flags.overwrite)
    source, rows = _checked_rows(folder.run)

    from textpare.classifier.export import export
    from textpare.classifier.model import MinimizedClassifier
    from textpare.serving.loading import open_model

    model = open_model(folder, Ledger(), {"spacy_pipeline": flags.spacy_pipeline})
    assert isinstance(model, MinimizedClassifier)
    inform(
        "Exporting, and checking against the torch model."
        if model.second
        else "This model has no network to convert, so it is copied."
    )
    precision = "int8" if flags.int8 else "fp32"
    exported, check = export(model, rows, int8=flags.int8)
    with writing_model(
        output.resolve(), replace(folder.manifest, kind="exported", precision=precision, check=check)
    ) as new:
        exported.save(new)
    figure = "probability" if model.labels else "standardised score"
    size = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
    print(f"Wrote the {precision} export to {output}: {size / 2**20:,.1f} MiB.")
    print(
        f"On {check['texts']:,} {source} texts, {check['same_prediction']:.1%} of its "
        "predictions are the torch model's, and "
        f"no {figure} differs by more than {check['largest_probability_gap']:.2g}."
    )
    if rows and model.labels:
        print(f"Accuracy there: {check['onnx_accuracy']:.4f}, against {check['torch_accuracy']:.4f}.")
    if flags.int8 and check["same_prediction"] < _LEAST_AGREEMENT:
        warn("int8 changes many of this model's predictions. An export without --int8 is exact.")
    print(next_command(output))


def _checked_rows(home: RunFolder | None) -> tuple[str, list[Example]]:
    if home:
        for split in ("test", "validation"):
            if (path := home.split(split)).is_file() and (rows := read_examples(path)):
                return split, subsample(rows, _CHECKED_ROWS, seed=0)
    return "built-in", []


def _check_output(output: Path, overwrite: bool) -> None:
    """Only an export that holds nothing but its own files is ever replaced."""
    require(output.resolve() != Path.cwd(), "--output is the current folder. Name a new one.")
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    saved = Manifest.read(output) if (output / MANIFEST).is_file() else None
    files = {file.relative_to(output).as_posix() for file in output.rglob("*") if file.is_file()}
    require(
        saved and saved.kind == "exported" and files <= {MANIFEST, *saved.files},
        f"{output} is already there, and holds more than an export. Name another --output.",
    )
    require(overwrite, f"{output} holds an export. Name another --output, or pass --overwrite.")
