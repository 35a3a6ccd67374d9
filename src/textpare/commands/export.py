"""Write a classifier as a model folder that onnxruntime runs, without torch, or as a bundle that needs no textpare."""

import shlex
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from textpare.commands.flags import Parser
from textpare.data.example import Example
from textpare.data.example_files import read_examples
from textpare.data.splits import subsample
from textpare.errors import require
from textpare.notices import inform, warn
from textpare.reporting.card import model_card, with_export
from textpare.reporting.summary import next_command
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import MANIFEST, Manifest, ModelFolder, add_card, writing_model
from textpare.runs.run_folder import RunFolder

_CHECKED_ROWS = 200
_LEAST_AGREEMENT = 0.98


def parser() -> Parser:
    parser = Parser("export", __doc__)
    parser.add_model()
    parser.add_argument("--output", required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--int8", action="store_true", help="quantize: faster and smaller, and a little less exact")
    parser.add_argument(
        "--bundle", action="store_true", help="add the code that serves it, its requirements and a Dockerfile"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export or bundle there")
    parser.add_data_flag("spacy_pipeline", "where the model's spaCy pipeline is, if not under its saved name")
    return parser


def run(arguments: list[str]) -> None:
    flags = parser().parse_args(arguments)
    folder, output = ModelFolder.open(flags.run), Path(flags.output).expanduser()
    _check_source(folder.manifest, flags)
    _check_output(output, flags.overwrite)

    from textpare.classifier.model import MinimizedClassifier
    from textpare.serving.bundle import writing_bundle
    from textpare.serving.loading import open_model

    model, manifest = open_model(folder, ResourceTracker(), {"spacy_pipeline": flags.spacy_pipeline}), folder.manifest
    assert isinstance(model, MinimizedClassifier)
    card, findings = folder.card or model_card(manifest, model.labels, model.metrics), []
    if manifest.kind != "exported":
        from textpare.classifier.export import export

        source, rows = _checked_rows(folder.run)
        inform(
            "Exporting, and checking against the torch model."
            if model.second
            else "This model has no network to convert, so it is copied."
        )
        model, check = export(model, rows, int8=flags.int8)
        manifest = replace(manifest, kind="exported", precision="int8" if flags.int8 else "fp32", check=check)
        if model.second:
            unseen = source == "test" or not manifest.learned_from_validation
            findings = _findings(check, source, bool(model.labels), with_accuracy=unseen)
            card = with_export(card, str(manifest.precision), findings)
        if flags.int8 and check["same_prediction"] < _LEAST_AGREEMENT:
            warn("int8 changes many of this model's predictions. An export without --int8 is exact.")
    with writing_bundle(output.resolve(), model) if flags.bundle else nullcontext(output.resolve()) as place:
        with writing_model(place, manifest) as new:
            model.save(new)
        add_card(place, card)
    kind = f"{manifest.precision} " * bool(model.second) + ("bundle" if flags.bundle else "export")
    size = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
    wrote = f"Wrote the {kind} to {output}: {size / 2**20:,.1f} MiB."
    serve = (
        f"Next, in {shlex.quote(str(output))}: pip install -r requirements.txt && python -m textpare serve --run model"
    )
    print(wrote, *findings, serve if flags.bundle else next_command(output), sep="\n")


def _findings(check: dict[str, float], source: str, has_labels: bool, *, with_accuracy: bool) -> list[str]:
    figure = "probability" if has_labels else "standardised score"
    lines = [
        f"On {check['texts']:,} {source} texts, {check['same_prediction']:.1%} of its predictions are the torch "
        f"model's, and no {figure} differs by more than {check['largest_probability_gap']:.2g}."
    ]
    if "onnx_accuracy" in check and has_labels and with_accuracy:
        lines.append(f"Accuracy there: {check['onnx_accuracy']:.4f}, against {check['torch_accuracy']:.4f}.")
    return lines


def _checked_rows(home: RunFolder | None) -> tuple[str, list[Example]]:
    if home:
        for split in ("test", "validation"):
            if (path := home.split(split)).is_file() and (rows := read_examples(path)):
                return split, subsample(rows, _CHECKED_ROWS, seed=0)
    return "built-in", []


def _check_source(manifest: Manifest, flags: Namespace) -> None:
    """An export can still become a bundle, as it is."""
    require(
        manifest.kind != "exported" or (flags.bundle and (manifest.precision == "int8" or not flags.int8)),
        f"{flags.run} is an export already. Name the run that it came from.",
    )
    require(
        manifest.kind != "in_context",
        f"{flags.run} is an in-context model, and only a classifier exports. Train one on its predictions.",
    )


def _check_output(output: Path, overwrite: bool) -> None:
    """Only an export or a bundle that holds nothing but its own files is ever replaced."""
    from textpare.serving.bundle import is_bundle

    require(output.resolve() != Path.cwd(), "--output is the current folder. Name a new one.")
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    model = RunFolder(output).model if is_bundle(output) else output
    saved = Manifest.read(model) if (model / MANIFEST).is_file() else None
    files = {file.relative_to(model).as_posix() for file in model.rglob("*") if file.is_file()}
    require(
        saved and saved.kind == "exported" and files <= {MANIFEST, *saved.files},
        f"{output} is already there, and holds more than an export. Name another --output.",
    )
    require(overwrite, f"{output} holds an export. Name another --output, or pass --overwrite.")
