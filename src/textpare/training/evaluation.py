"""Scoring a model on labelled rows, and writing its answers and its metrics into a folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from textpare.data.answer_columns import Cells, cells
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.formats.writer import open_writer
from textpare.data.prediction import OK, SERVER_FAULTS, Prediction, with_baselines
from textpare.data.provenance import has_marked_rows
from textpare.data.streaming import chunks
from textpare.errors import TextpareError
from textpare.notices import progress
from textpare.resources import MetricsLogger, ResourceTracker, log_memory, log_times
from textpare.runs.run_folder import RunFolder
from textpare.storage import write_json
from textpare.tasks.acceptance import accepted, outcomes_of
from textpare.tasks.metrics import score
from textpare.tasks.predictor import Predictor
from textpare.training.against import AGAINST, Rival
from textpare.training.rare_classes import rare_class_metrics

# The columns of a file of answers.
_ROW_COLUMNS = ("text", "text_pair", "label")
_ANSWER_COLUMNS = ("prediction", "confidence", "status", "pared_text", "baselines", "trace", "margin", "explanation")
_MOST_EXPLAINED_ERRORS = 200
_FEWEST_FAILURES_TO_BLAME_A_SERVER = 10


def evaluate(
    model: Predictor,
    rows: Sequence[Example],
    split: str,
    thresholds: Mapping[str, float | None],
    folder: RunFolder,
    tracker: ResourceTracker,
    loggers: Sequence[MetricsLogger],
    rival: Rival | None = None,
) -> dict[str, float]:
    """Return the model's metrics on the rows, and leave every row's answers in the folder.

    `split` begins the metrics' keys, and `thresholds` are those of the model's manifest.
    """
    with tracker.phase("test"):
        batch = Batch.of(rows, model.text_rules)
    if model.is_linear:
        predictions = _answer_in_plain_loop(model, batch, tracker, loggers)
    else:
        from textpare.training.trainer_evaluation import answer_in_test_loop

        predictions = answer_in_test_loop(model, batch, tracker, loggers)
    _check_server_answered(predictions)

    metrics = rare_class_metrics(model, batch, predictions)
    if rival:
        predictions = with_baselines(predictions, {AGAINST: rival.answers})
        metrics |= rival.compared(model.task, rows, predictions, folder)
    if thresholds and not has_marked_rows(rows):
        metrics |= accepted(outcomes_of(rows, predictions, model.task), thresholds)
    write_answers(folder.predictions, model, batch, predictions)
    return metrics | metrics_of(model, rows, predictions, split)


def metrics_of(
    model: Predictor, rows: Sequence[Example], predictions: Sequence[Prediction], split: str
) -> dict[str, float]:
    """Return the metrics of the model's predictions for these rows, with the share that reached each costly stage."""
    if not rows:
        return {}
    return score(rows, predictions, split, model.task) | model.stage_shares(predictions)


def write_answers(path: Path, model: Predictor, rows: Sequence[Example], predictions: Sequence[Prediction]) -> None:
    """Write each row with its prediction. The most confident errors get their explanations."""
    is_right = model.task.is_right([row.label for row in rows], [prediction.prediction for prediction in predictions])
    errors = np.flatnonzero(~is_right).tolist()
    errors.sort(key=lambda index: -(predictions[index].confidence or 0))
    errors = errors[:_MOST_EXPLAINED_ERRORS]
    error_rows = rows.take(errors) if isinstance(rows, Batch) else [rows[index] for index in errors]
    explained = dict(zip(errors, model.explained(error_rows, [predictions[index] for index in errors]), strict=True))

    row_columns = _ROW_COLUMNS if rows[0].image is None else (*_ROW_COLUMNS, "name")

    def written_row(index: int) -> Cells:
        row_cells = {name: getattr(rows[index], name) for name in row_columns}
        return row_cells | cells(explained.get(index, predictions[index]), _ANSWER_COLUMNS)

    with open_writer(path, dict.fromkeys(row_columns + _ANSWER_COLUMNS)) as write:
        for indices in chunks(range(len(rows)), model.batch_size):
            write([written_row(index) for index in indices])


def write_results(
    folder: RunFolder, metrics: dict[str, float], tracker: ResourceTracker, loggers: Sequence[MetricsLogger]
) -> None:
    """Log and store the metrics and the use of resources. The metrics come last, since they mark a finished run."""
    for logger in loggers:
        logger.log_metrics(metrics | tracker.metrics())
    write_json(folder.resources, tracker.report())
    write_json(folder.metrics, dict(sorted(metrics.items())))


def _answer_in_plain_loop(
    model: Predictor, rows: Batch, tracker: ResourceTracker, loggers: Sequence[MetricsLogger]
) -> list[Prediction]:
    """Answer the rows with no Trainer, and log what the test loop's callbacks would."""
    predictions: list[Prediction] = []
    with tracker.phase("test"):
        for indices in progress(list(chunks(range(len(rows)), model.batch_size)), "Testing"):
            predictions += model.compare(rows.take(indices))
            log_memory(tracker, loggers, step=0)
    log_times(tracker, loggers, step=0)
    return predictions


def _check_server_answered(predictions: list[Prediction]) -> None:
    """Raise if the LLM's server failed on every row, since the fallbacks' metrics would pass for the LLM's.

    Where a cascade sends on only a few of its rows, their failing says little of the server. They are just flagged.
    """
    first_steps = [prediction.trace[0] for prediction in predictions if prediction.trace]
    spares_rows = any(prediction.status == OK and not prediction.trace for prediction in predictions)
    if spares_rows and len(first_steps) < _FEWEST_FAILURES_TO_BLAME_A_SERVER:
        return
    if first_steps and all(step["status"].startswith((*SERVER_FAULTS, "cut_off")) for step in first_steps):
        step = first_steps[0]
        raise TextpareError(
            f"The LLM's server failed on every row, the first with {step['status']}: {step['replies'][-1][:400]}"
        )
