"""Write a classifier as a model folder that onnxruntime runs, without torch, or as a bundle that needs no textpare."""

import shlex
from argparse import Namespace
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from textpare.commands.flags import Parser
from textpare.data.example import Example
from textpare.data.example_files import read_examples
from textpare.data.splits import subsample
from textpare.errors import require
from textpare.notices import inform, warn
from textpare.reporting.card import card_without_llm, model_card, with_export
from textpare.reporting.summary import next_command
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import MANIFEST, Manifest, ModelFolder, add_card, writing_model
from textpare.runs.run_folder import RunFolder

if TYPE_CHECKING:
    from textpare.classifier.model import MinimizedClassifier
    from textpare.tasks.task import Task

_CHECKED_ROWS = 200
_LEAST_AGREEMENT = 0.98  # the share of its predictions that int8 must leave as they are, to pass without a warning
_LLM_LEFT_OUT = (
    "The LLM stage is left out of the export, and so is any --min_confidence threshold that was measured with it."
)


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
    folder = ModelFolder.open(flags.run)
    output = Path(flags.output).expanduser()
    _check_source(folder.manifest, flags)
    _check_output(output, flags.overwrite)

    from textpare.serving.bundle import writing_bundle

    source_model = _open_classifier(folder, flags.spacy_pipeline)
    model = source_model
    manifest = folder.manifest
    if source_model.calls_llm:
        model = source_model.without_llm()
        manifest = replace(manifest, thresholds={}, scores=None)
    findings: list[str] = []
    if manifest.kind != "exported":
        model, manifest, findings = _convert(model, manifest, folder.run, int8=flags.int8)

    with writing_bundle(output.resolve(), model) if flags.bundle else nullcontext(output.resolve()) as model_path:
        with writing_model(model_path, manifest) as scratch:
            model.write(scratch)
        add_card(model_path, _card(source_model, folder.card, Manifest.read(model_path), findings))

    kind = "bundle" if flags.bundle else "export"
    if model.network:
        kind = f"{manifest.precision} {kind}"
    size = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
    print(f"Wrote the {kind} to {output}: {size / 2**20:,.1f} MiB.")
    if source_model.calls_llm:
        print(_LLM_LEFT_OUT)
    print(*findings, _serve_command(output) if flags.bundle else next_command(output), sep="\n")


def _open_classifier(folder: ModelFolder, spacy_pipeline: str | None) -> "MinimizedClassifier":
    from textpare.classifier.model import MinimizedClassifier
    from textpare.serving.loading import open_model

    model = open_model(folder, ResourceTracker(), {"spacy_pipeline": spacy_pipeline})
    assert isinstance(model, MinimizedClassifier)
    return model


def _convert(
    model: "MinimizedClassifier", manifest: Manifest, run: RunFolder | None, *, int8: bool
) -> tuple["MinimizedClassifier", Manifest, list[str]]:
    """Return the model with its network in ONNX, its manifest, and sentences on how it compares with the original."""
    from textpare.classifier.export import export

    split, rows = _rows_to_check(run)
    if model.network:
        inform("Exporting, and checking against the torch model.")
    else:
        inform("This model has no network to convert, so it is copied.")
    exported, check = export(model, rows, int8=int8)
    if int8 and check["same_prediction"] < _LEAST_AGREEMENT:
        warn("int8 changes many of this model's predictions. An export without --int8 is exact.")

    findings = []
    if model.network:
        rows_are_unseen = split == "test" or not manifest.learned_from_validation
        findings = _findings(check, split, model.task, with_accuracy=rows_are_unseen)
    return exported, replace(manifest, kind="exported", precision="int8" if int8 else "fp32", check=check), findings


def _rows_to_check(run: RunFolder | None) -> tuple[str, list[Example]]:
    """Return the name of a split that the run has saved, and a sample of its rows; or else no rows."""
    if run:
        for split in ("test", "validation"):
            rows = read_examples(run.split(split)) if run.split(split).is_file() else []
            if rows:
                return split, subsample(rows, _CHECKED_ROWS, seed=0)
    return "built-in", []


def _findings(check: Mapping[str, float], split: str, task: "Task", *, with_accuracy: bool) -> list[str]:
    sentences = [
        f"On {check['texts']:,} {split} texts, {check['same_prediction']:.1%} of its predictions are the torch "
        f"model's, and no {task.output_noun} differs by more than {check['largest_probability_gap']:.2g}."
    ]
    if with_accuracy and task.has_named_labels and "onnx_accuracy" in check:
        sentences.append(f"Accuracy there: {check['onnx_accuracy']:.4f}, against {check['torch_accuracy']:.4f}.")
    return sentences


def _card(source: "MinimizedClassifier", source_card: str | None, manifest: Manifest, findings: list[str]) -> str:
    """Return the export's card. It keeps its owner's edits, unless those were about a model with an LLM."""
    if source.calls_llm:
        card = card_without_llm(manifest, source.labels, source.metrics)
    else:
        card = source_card or model_card(manifest, source.labels, source.metrics)
    return with_export(card, str(manifest.precision), findings) if findings else card


def _serve_command(bundle: Path) -> str:
    commands = "pip install -r requirements.txt && python -m textpare serve --run model"
    return f"Next, in {shlex.quote(str(bundle))}: {commands}"


def _check_source(manifest: Manifest, flags: Namespace) -> None:
    """Refuse a model that cannot be exported. An export can still become a bundle, at the precision that it has."""
    keeps_precision = manifest.precision == "int8" or not flags.int8
    require(
        manifest.kind != "exported" or (flags.bundle and keeps_precision),
        f"{flags.run} is an export already. Name the run that it came from.",
    )
    require(
        manifest.kind != "in_context",
        f"{flags.run} is an in-context model, and only a classifier exports. Train one on its predictions.",
    )


def _check_output(output: Path, overwrite: bool) -> None:
    """Refuse to replace anything but an export or a bundle that holds only its own files."""
    from textpare.serving.bundle import is_bundle

    require(output.resolve() != Path.cwd(), "--output is the current folder. Name a new one.")
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    model_path = RunFolder(output).model if is_bundle(output) else output
    manifest = Manifest.read(model_path) if (model_path / MANIFEST).is_file() else None
    files = {file.relative_to(model_path).as_posix() for file in model_path.rglob("*") if file.is_file()}
    require(
        manifest and manifest.kind == "exported" and files <= {MANIFEST, *manifest.files},
        f"{output} is already there, and holds more than an export. Name another --output.",
    )
    require(overwrite, f"{output} holds an export. Name another --output, or pass --overwrite.")
