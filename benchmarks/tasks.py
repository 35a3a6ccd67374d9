"""Tags, scores, pairs, rows of no class, few labels and none, with the default settings."""

import json
import random
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.runs import Run, parse_flags, spread, table_header, table_row

MULTILINGUAL = "--model.backbone=sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SHAPES = {"goemotions": "macro_f1", "emobank": "pearson", "stsb": "mse", "mrpc": "accuracy", "gnad": "macro_f1"}
HINT3 = ("hint3_curekart", "hint3_powerplay11", "hint3_sofmattress")


def write(path: Path, rows: list[dict[str, Any]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def shapes(flags: Namespace) -> None:
    table_header(
        "Dataset",
        "Metric",
        "Test rows",
        "textpare",
        "Network alone",
        "Teacher (`fast`)",
        "Linear baseline",
        "Minus that",
        "Sent",
    )
    for name in flags.only or SHAPES:
        own = [MULTILINGUAL, "--data.test_share=0.3"] if name == "gnad" else []
        run, metric = Run.fit(flags.runs / "tasks" / name, "classifier", *own, train=flags.data / name), SHAPES[name]
        others = (f"{run.metrics[f'baseline/{one}/{metric}']:.3f}" for one in ("network", "teacher", "linear"))
        gain, sent = run.figure(f"difference/linear/{metric}", "+"), run.metrics["cascade/network_share"]
        table_row(
            name, metric, f"{run.metrics['test/rows']:,.0f}", run.figure(f"test/{metric}"), *others, gain, f"{sent:.0%}"
        )


def scope(flags: Namespace) -> None:
    from sklearn.metrics import roc_auc_score

    import textpare
    from textpare.linear.features import Batch
    from textpare.tasks.metrics import resample

    table_header("Dataset", "Preset", "Test rows", "AUROC", "By confidence alone", "Flagged: of no class", "Of a class")
    for preset in flags.only or ("classifier", "fast"):
        for name in HINT3:
            run = Run.fit(
                flags.runs / "tasks" / f"{name}-{preset}",
                preset,
                train=flags.data / name / "train.parquet",
                test_share=0,
            )
            rows = pq.read_table(flags.data / name / "test.parquet").to_pylist()
            model: Any = textpare.load(run.folder)
            found, familiarity = model.familiarity(Batch.of([row["text"] for row in rows]))
            strange, flagged = (
                np.array([row["label"] == "out_of_scope" for row in rows]),
                familiarity < model.scope.threshold,
            )

            def area(at: Any, strange: Any = strange, familiarity: Any = familiarity) -> float:
                return float(roc_auc_score(strange[at], -familiarity[at]))

            interval = np.percentile(resample({"": area}, len(rows))[""], [2.5, 97.5])
            alone = roc_auc_score(strange, [-one.confidence for one in found])
            shares = (f"{flagged[side].mean():.0%}" for side in (strange, ~strange))
            table_row(name, preset, len(rows), spread(area(slice(None)), *interval), f"{alone:.3f}", *shares)


def few(flags: Namespace) -> None:
    """Banking77's test rows, from three draws of its training rows."""
    rows, test = (
        pq.read_table(flags.data / "banking77/train.parquet").to_pylist(),
        flags.data / "banking77/test.parquet",
    )
    table_header("Rows a class", "Draw", "Accuracy", "Linear baseline", "Cross-validated", "Calibration error")
    for each in map(int, flags.only or (5, 10)):
        for draw in range(3):
            by_label: dict[str, list[dict[str, str]]] = {}
            for row in random.Random(draw).sample(rows, len(rows)):
                by_label.setdefault(row["label"], []).append(row)
            train = write(
                flags.runs / "tasks" / f"few-{each}-{draw}.jsonl",
                [row for own in by_label.values() for row in own[:each]],
            )
            run = Run.fit(train.with_suffix(""), "classifier", train=train, test=test)
            others = (
                f"{run.metrics[key]:.3f}"
                for key in ("baseline/linear/accuracy", "val/accuracy", "test/calibration_error")
            )
            table_row(each, draw, run.figure("test/accuracy"), *others)


def names(flags: Namespace) -> None:
    """No labels: the names alone, and with the training texts unlabelled."""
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
