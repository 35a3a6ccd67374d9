"""Tags, scores, pairs, rows of no class, few labels and none, with the default settings."""

import json
import random
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import textpare
from benchmarks.runs import Run, parse_flags, spread, table_header, table_row
from textpare.classifier.model import MinimizedClassifier
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.tasks.metrics import resample

MULTILINGUAL = "--model.backbone=sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
METRICS = {"goemotions": "macro_f1", "emobank": "pearson", "stsb": "mse", "mrpc": "accuracy", "gnad": "macro_f1"}
HINT3 = ("hint3_curekart", "hint3_powerplay11", "hint3_sofmattress")


def write(path: Path, rows: list[dict[str, Any]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def shapes(flags: Namespace) -> None:
    """Score the classifier and its parts on tags, scores, pairs and German."""
    parts = {"network": "Network alone", "teacher": "Linear model (`fast`)", "linear": "TF-IDF baseline"}
    table_header("Dataset", "Metric", "Test rows", "textpare", *parts.values(), "textpare minus TF-IDF", "Sent")
    for name in flags.only or METRICS:
        dataset_flags = [MULTILINGUAL, "--data.test_share=0.3"] if name == "gnad" else []
        run = Run.fit(flags.runs / "tasks" / name, "classifier", *dataset_flags, train=flags.data / name)
        metric = METRICS[name]
        table_row(
            name,
            metric,
            f"{run.metrics['test/rows']:,.0f}",
            run.figure(f"test/{metric}"),
            *(f"{run.metrics[f'baseline/{part}/{metric}']:.3f}" for part in parts),
            run.figure(f"difference/linear/{metric}", "+"),
            f"{run.metrics['cascade/network_share']:.0%}",
        )


def scope(flags: Namespace) -> None:
    """Measure how well the out-of-scope detector tells HINT3's rows of no class. --only takes presets."""
    table_header("Dataset", "Preset", "Test rows", "AUROC", "By confidence alone", "Flagged: of no class", "Of a class")
    for variant in flags.only or ("classifier", "classifier-few_labels", "fast"):
        preset, _, switch = variant.partition("-")
        switches = [f"--data.{switch}=true"] if switch else []
        for name in HINT3:
            train = flags.data / name / "train.parquet"
            run = Run.fit(flags.runs / "tasks" / f"{name}-{variant}", preset, *switches, train=train, test_share=0)
            rows = pq.read_table(flags.data / name / "test.parquet").to_pylist()
            table_row(name, variant, len(rows), *_scope_cells(run.folder, rows))


def _scope_cells(run: Path, rows: list[dict[str, Any]]) -> list[str]:
    from sklearn.metrics import roc_auc_score

    model = textpare.load(run)
    assert isinstance(model, MinimizedClassifier) and model.detector is not None
    batch = Batch.of([Example(row["text"]) for row in rows])
    outputs = [result.output for result in model.cascade.run(batch, send_all=True)]
    confidences = np.array([prediction.confidence for prediction in model.run(batch, known=outputs)])
    scores = model.scope_scores(batch, outputs, confidences)
    has_no_class = np.array([row["label"] == "out_of_scope" for row in rows])
    is_flagged = scores < model.detector.threshold

    def auroc(indices: np.ndarray) -> float:
        return float(roc_auc_score(has_no_class[indices], -scores[indices]))

    low, high = np.percentile(resample({"auroc": auroc}, len(rows))["auroc"], [2.5, 97.5])
    return [
        spread(auroc(np.arange(len(rows))), low, high),
        f"{roc_auc_score(has_no_class, -confidences):.3f}",
        f"{is_flagged[has_no_class].mean():.0%}",
        f"{is_flagged[~has_no_class].mean():.0%}",
    ]


def few(flags: Namespace) -> None:
    """Score Banking77's test rows, from three draws of a few training rows a class. --only takes their number."""
    rows = pq.read_table(flags.data / "banking77/train.parquet").to_pylist()
    test = flags.data / "banking77/test.parquet"
    table_header("Rows a class", "Draw", "Accuracy", "TF-IDF baseline", "Cross-validated", "Calibration error")
    for rows_a_class in map(int, flags.only or (5, 10)):
        for draw in range(3):
            rows_by_label = defaultdict(list)
            for row in random.Random(draw).sample(rows, len(rows)):
                rows_by_label[row["label"]].append(row)
            drawn = [row for class_rows in rows_by_label.values() for row in class_rows[:rows_a_class]]
            train = write(flags.runs / "tasks" / f"few-{rows_a_class}-{draw}.jsonl", drawn)
            run = Run.fit(train.with_suffix(""), "classifier", train=train, test=test)
            keys = ("baseline/linear/accuracy", "val/accuracy", "test/calibration_error")
            table_row(rows_a_class, draw, run.figure("test/accuracy"), *(f"{run.metrics[key]:.3f}" for key in keys))


def names(flags: Namespace) -> None:
    """Score a model that has no labelled rows: from the labels' names alone, and with unlabelled training texts."""
    table_header("Dataset", "Unlabelled texts", "Test rows", "Accuracy")
    for name in flags.only or ["banking77"]:
        rows = pq.read_table(flags.data / name / "train.parquet").to_pylist()
        labels = json.dumps(sorted({row["label"] for row in rows}))
        texts = write(flags.runs / "tasks" / f"{name}-texts.jsonl", [{"text": row["text"]} for row in rows])
        for count, train in ((0, "null"), (len(rows), texts)):
            test = flags.data / name / "test.parquet"
            run = Run.fit(flags.runs / "tasks" / f"{name}-names-{count}", "icl", labels=labels, train=train, test=test)
            table_row(name, f"{count:,}", f"{run.metrics['test/rows']:,.0f}", run.figure("test/accuracy"))


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (shapes, scope, few, names)}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
