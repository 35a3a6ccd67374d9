"""Scoring a model on labelled rows, and writing down what came of it."""

from collections.abc import Mapping
from pathlib import Path

from lightning.pytorch.loggers import Logger

from textpare.training.inference import infer
from textpare.data.example import Example
from textpare.data.example import Task
from textpare.data.formats.writer import open_writer
from textpare.tasks.scores import score
from textpare.tasks.acceptance import accepted
from textpare.data.prediction import Prediction
from textpare.data.prediction import Predictor
from textpare.resources import Ledger
from textpare.storage import write_json


def evaluate(
    predictor: Predictor,
    rows: list[Example],
    split: str,
    task: Task,
    thresholds: Mapping[str, float | None],
    folder: Path,
    ledger: Ledger,
    loggers: list[Logger],
) -> dict[str, float]:
    """Return the metrics, and leave every row's answers in the folder's predictions.jsonl."""
    predictions: list[Prediction] = []
    infer(predictor, rows, len(rows), predictions.extend, ledger, loggers)
    columns = ["text", "text_pair", "label", "prediction", "confidence", "status", "pared_text", "baselines", "trace"]
    with open_writer(folder / "predictions.jsonl", dict.fromkeys(columns)) as write:
        for row, found in zip(rows, predictions, strict=True):
            write(
                [
                    vars(found)
                    | {"pared_text": found.text, "text": row.text, "text_pair": row.text_pair, "label": row.label}
                ]
            )
    return score(rows, predictions, split, task) | accepted(rows, predictions, thresholds)


def write_results(folder: Path, metrics: dict[str, float], ledger: Ledger, loggers: list[Logger]) -> None:
    for logger in loggers:
        logger.log_metrics(metrics | ledger.metrics())
    write_json(folder / "resources.json", ledger.report())
    write_json(folder / "metrics.json", dict(sorted(metrics.items())))  # last, since it marks the folder as finished
