"""What every fit does around its training: storing its inputs, then saving and measuring its model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from textpare.data.batch import Batch
from textpare.data.dataset import Dataset
from textpare.data.example_files import write_examples
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.table import Table
from textpare.data.known_words import KnownWords
from textpare.data.pile import pile_columns
from textpare.data.prediction import Outcomes
from textpare.data.provenance import has_marked_rows
from textpare.data.reader import write_used_columns
from textpare.datamodules.labelled_rows import LabelledRows
from textpare.reporting.card import model_card
from textpare.reporting.runs import headline
from textpare.resources import MetricsLogger, ResourceTracker
from textpare.runs.earlier_run import write_trained_rows
from textpare.runs.fit_result import FitResult
from textpare.runs.model_folder import Manifest, add_card, writing_model
from textpare.runs.reference import Reference
from textpare.runs.run_folder import RunFolder
from textpare.storage import write_json
from textpare.tasks.acceptance import accepted, choose_thresholds, outcomes_of, shortfalls
from textpare.tasks.predictor import Predictor
from textpare.training.evaluation import evaluate, metrics_of, write_answers, write_results
from textpare.training.rare_classes import rare_class_metrics
from textpare.training.updates import earlier_answers, update_notes

_NOTHING_MEASURED = "No score could be measured, for lack of labelled rows to test on. `test --input` takes some."
_LOCATION_FLAGS = ("llm", "embedder", "spacy_pipeline")  # each may name a folder that the saved model needs


@dataclass(frozen=True)
class FinishedRun:
    """A finished run. `notes` are the method's own lines for the summary."""

    run: RunFolder
    model: Predictor
    notes: list[str]
    tracker: ResourceTracker


def write_inputs(
    config: dict[str, Any], data: LabelledRows, run: RunFolder, automatic_flags: Sequence[str] = ()
) -> dict[str, Any]:
    """Store what it takes to repeat the run: its config, and any rows that came from memory. Return that config."""
    tables = {split: source for split, source in data.sources.items() if isinstance(source, Table)}
    paths = {split: run.inputs / f"{split}.parquet" for split in tables}
    data_flags = config["data"]["init_args"] | {split: str(path.resolve()) for split, path in paths.items()}
    config = config | {"data": config["data"] | {"init_args": data_flags}}
    run.write_config(config)
    source: dict[str, Any] = {"hash": data.dataset.source}
    if data.earlier_run:
        source["earlier"] = data.earlier_run.source_flags
    if automatic_flags:
        source["automatic"] = automatic_flags
    write_json(run.source, source)
    for split, table in tables.items():
        choice = data.choice
        is_labelled = split == "test" or bool(data.dataset.train)  # with only --data.labels, no training row has one
        if split == "unlabelled":
            columns = pile_columns(table, data.dataset.columns)
            choice = ColumnChoice(columns.text, columns.pair)
            is_labelled = False
        write_used_columns(table, choice, paths[split], labelled=is_labelled)
    return config


def finish_run(
    result: FitResult[Any], data: LabelledRows, config: dict[str, Any], run: RunFolder, loggers: Sequence[MetricsLogger]
) -> FinishedRun:
    with data.tracker.phase("saving"):
        reference = _reference(result, data.dataset)
    result = replace(result, model=replace(result.model, columns=data.dataset.columns, reference=reference))
    outcomes = _outcomes(result)
    manifest = _save(result, outcomes, data, config, run)
    metrics = _measure(result, outcomes, data, manifest, run, loggers)
    card = model_card(Manifest.read(run.model), result.model.labels, metrics)
    manifest = replace(manifest, scores=headline(metrics) or None)
    add_card(run.model, card, manifest.scores)
    write_results(run, metrics, data.tracker, loggers)

    notes = result.notes if result.held_out or data.dataset.test else [*result.notes, _NOTHING_MEASURED]
    notes = [*data.dataset.notes, *notes, *update_notes(data, result)]
    return FinishedRun(run, replace(result.model, metrics=metrics, manifest=manifest, card=card), notes, data.tracker)


def _reference(result: FitResult[Predictor], dataset: Dataset) -> Reference | None:
    rows = result.learned_rows or [*dataset.train, *dataset.validation] or dataset.unlabelled
    if not rows or dataset.columns.image:
        return None
    return Reference(KnownWords.fit(rows), result.quick_scores)


def _outcomes(result: FitResult[Predictor]) -> Outcomes | None:
    """Return the evidence for `--min_confidence` thresholds, if the answers are classes or tags with confidences."""
    task = result.model.task
    if not task.has_named_labels or not result.predictions:
        return None
    if has_marked_rows(result.held_out):  # no accuracy can be promised from those
        return None
    if any(prediction.confidence is None for prediction in result.predictions):
        return None
    return result.outcomes or outcomes_of(result.held_out, result.predictions, task)


def _save(
    result: FitResult[Predictor], outcomes: Outcomes | None, data: LabelledRows, config: dict[str, Any], run: RunFolder
) -> Manifest:
    """Write the model, and beside it what later commands need: its outside parts' folders, and the held-out rows."""
    dataset = data.dataset
    thresholds = choose_thresholds(outcomes) if outcomes else {}
    manifest = Manifest(
        result.kind,
        dataset.task,
        dataset.columns,
        thresholds,
        result.learned_from_validation,
        label_type=dataset.label_type,
    )
    data_flags = config["data"]["init_args"]
    folders = {name: data_flags[name] for name in _LOCATION_FLAGS if Path(data_flags.get(name) or "").is_absolute()}

    with data.tracker.phase("saving"):
        with writing_model(run.model, manifest) as folder:
            result.model.write(folder)
        if folders:
            write_json(run.locations, folders)
        write_examples(run.split("validation"), dataset.validation)
        write_examples(run.split("test"), dataset.test)
        write_trained_rows(run, dataset.train)
        if result.held_out:
            write_answers(run.held_out, result.model, result.held_out, result.predictions)
    return manifest


def _measure(
    result: FitResult[Predictor],
    outcomes: Outcomes | None,
    data: LabelledRows,
    manifest: Manifest,
    run: RunFolder,
    loggers: Sequence[MetricsLogger],
) -> dict[str, float]:
    """Return the content of metrics.json.

    Every figure of the held-out rows is there under `val/`. The keys without a split's name, such as `baseline/…`, are
    of the test rows or, if there are none, of the held-out rows again.
    """
    held_out_metrics = metrics_of(result.model, result.held_out, result.predictions, "val")
    metrics = result.metrics | {f"val/{key.removeprefix('val/')}": value for key, value in held_out_metrics.items()}
    if result.held_out_from_training:
        metrics["val/from_training_rows"] = 1
    if outcomes:
        metrics |= shortfalls(outcomes, manifest.thresholds)

    test_rows = data.dataset.test
    if test_rows:
        rival = earlier_answers(data, test_rows, result.model)
        thresholds = manifest.thresholds
        return metrics | evaluate(result.model, test_rows, "test", thresholds, run, data.tracker, loggers, rival)
    if outcomes:
        metrics |= accepted(outcomes, manifest.thresholds)
    if result.held_out:
        metrics |= rare_class_metrics(result.model, Batch.of(result.held_out))
    return metrics | held_out_metrics
