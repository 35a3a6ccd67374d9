"""Whether our numbers hold on fresh rows, and how well `audit` finds spoiled labels."""

import json
import random
import time
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import textpare
from benchmarks.runs import Run, command, paired, parse_flags, table_header, table_row
from benchmarks.tasks import write
from textpare.storage import read_json

DATASETS = ("imdb", "agnews", "banking77")
FRESH_ROWS = 4000


def drawn(flags: Namespace, name: str, count: int, seed: int, split: str = "train") -> list[dict[str, Any]]:
    rows = [row for row in pq.read_table(flags.data / name / f"{split}.parquet").to_pylist() if row["text"].strip()]
    return random.Random(seed).sample(rows, min(count, len(rows)))


def thresholds(flags: Namespace) -> None:
    """Fits of 200 to 4,000 rows: three draws with `fast`, and one with the network for each of --only's sizes."""
    table_header("Dataset", "Preset", "Rows", "Draw", "For 95%: accepted, precision", "For 99%")
    fits = [("fast", size, seed) for size in (200, 500, 1000, 2000, 4000) for seed in range(3)]
    held = []
    for name in DATASETS:
        fresh = drawn(flags, name, FRESH_ROWS, 0, "test")
        for preset, size, seed in fits + [("classifier", int(size), 3) for size in flags.only]:
            train = write(flags.runs / "trust" / f"{name}-{size}-{seed}.jsonl", drawn(flags, name, size, seed))
            run, cells = Run.fit(train.with_suffix(""), preset, "--trainer.logger=false", train=train, test_share=0), []
            offered = {aim: run.metrics.get(f"accept/{aim}/threshold") for aim in (95, 99)}
            found = textpare.load(run.folder).predict(fresh) if any(offered.values()) else []
            for aim, threshold in offered.items():
                right = [
                    one.prediction == row["label"]
                    for one, row in zip(found, fresh, strict=False)
                    if (one.confidence or 0) >= (threshold or 2)
                ]
                held += [np.mean(right) >= aim / 100] if right else []
                cells.append(f"{len(right) / len(fresh):.0%}, {np.mean(right):.3f}" if right else "none")
            table_row(name, preset, size, seed, *cells)
    print(f"\n{sum(held)} of {len(held)} thresholds held.")


def searches(flags: Namespace) -> None:
    """The default search, limited to one epoch and to the three recipes that always take part."""
    table_header("Dataset", "Rows", "Leader", "Winner", "Winner minus the default, on fresh rows")
    for name, size, seed in [
        (name, size, seed)
        for seed, size in enumerate((500, 900, 600))
        for name in flags.only or ("imdb", "agnews", "20news")
    ]:
        train = write(flags.runs / "trust" / f"search-{name}-{size}.jsonl", drawn(flags, name, size, seed))
        if not (home := train.with_suffix("")).joinpath("metrics.json").exists():
            command(
                "search",
                "--run",
                home,
                "--data.train",
                train,
                "--data.test_share=0",
                "--trainer.logger=false",
                "--max_trials=3",
                "--trainer.max_epochs=1",
                "--recipes=head,head+tail",
            )
        search, gain = read_json(home / "search.json"), "the same model"
        if search["winner"] != "evidence":
            fresh, default = (
                drawn(flags, name, 1000, 0, "test"),
                next(row["folder"] for row in search["ranking"] if row["recipe"] == "evidence"),
            )
            answers = ([one.prediction for one in textpare.load(run).predict(fresh)] for run in (home, home / default))
            gain = paired("macro_f1", [row["label"] for row in fresh], *answers)
        table_row(name, size, search["leader"], search["winner"], gain)


def copies(flags: Namespace) -> None:
    """`fast` on 1,000 texts, each there three times: as it is, forwarded, and with a ticket number."""
    table_header("Dataset", "Test rows", "Accuracy", "On fresh rows")
    forms = ("{text}", "Fwd: {text}", "Case {number}: {text} (order 1{number})")
    for name in DATASETS:
        rows = [
            row | {"text": form.format(number=7000 + at, text=row["text"])}
            for at, row in enumerate(drawn(flags, name, 1000, 0))
            for form in forms
        ]
        train, fresh = (
            write(flags.runs / "trust" / f"tripled-{name}.jsonl", rows),
            drawn(flags, name, FRESH_ROWS, 0, "test"),
        )
        run = Run.fit(train.with_suffix(""), "fast", "--trainer.logger=false", train=train)
        answers = [one.prediction for one in textpare.load(run.folder).predict(fresh)]
        table_row(
            name,
            int(run.metrics["test/rows"]),
            run.figure("test/accuracy"),
            paired("accuracy", [row["label"] for row in fresh], answers),
        )


def spoil(flags: Namespace, name: str) -> tuple[list[dict[str, Any]], list[int]]:
    """Up to 10,000 training rows, and the places of the 5% whose label was changed at random."""
    rows, chance = drawn(flags, name, 10_000, 0), random.Random(1)
    labels, spoiled = sorted({row["label"] for row in rows}), chance.sample(range(len(rows)), len(rows) // 20)
    for at in spoiled:
        rows[at]["label"] = chance.choice([label for label in labels if label != rows[at]["label"]])
    return rows, spoiled


def walk(flags: Namespace) -> None:
    """The steps of docs/improving.md, after `audits`. The doubted rows' published labels stand in for a review."""
    home, test = flags.runs / "trust", flags.data / "banking77/test.parquet"
    rows = [json.loads(line) for line in (home / "audited-banking77.jsonl").read_bytes().splitlines()]
    published = [row["label"] for row in drawn(flags, "banking77", len(rows), 0)]
    for name, labels in (("reviewed", published), ("mended", [row["suggestion"] for row in rows])):
        pairs = zip(rows, labels, strict=True)
        write(
            home / f"{name}.jsonl",
            [{"text": row["text"], "label": new if row["doubt"] > 0.5 else row["label"]} for row, new in pairs],
        )
    steps = {
        "first": ("fast", "spoiled-banking77"),
        "second": ("fast", "mended"),
        "reviewed": ("fast", "reviewed"),
        "network": ("classifier", "reviewed"),
    }
    for name, (preset, train) in steps.items():
        Run.fit(home / name, preset, "--trainer.logger=false", train=home / f"{train}.jsonl", test=test)
        command("test", "--run", home / name, "--against", home / "first")
    command("report", home / "network", "--output", home / "network.html", "--overwrite")


def audits(flags: Namespace) -> None:
    """cleanlab gets the probabilities of TF-IDF with logistic regression, from five folds."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    table_header("Dataset", "Rows", "Spoiled among the most doubted 5%", "s", "cleanlab", "s")
    for name in flags.only or DATASETS:
        rows, spoiled = spoil(flags, name)
        labels = sorted({row["label"] for row in rows})
        source = write(flags.runs / "trust" / f"spoiled-{name}.jsonl", rows)
        start, output = time.perf_counter(), source.with_name(f"audited-{name}.jsonl")
        command("audit", "--input", source, "--output", output, "--overwrite")
        ours, middle = [json.loads(line)["doubt"] for line in output.read_bytes().splitlines()], time.perf_counter()
        given = np.searchsorted(labels, [row["label"] for row in rows])
        features = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2).fit_transform(
            [row["text"] for row in rows]
        )
        chances = cross_val_predict(LogisticRegression(C=10, tol=1e-3), features, given, method="predict_proba")
        theirs, end = -get_label_quality_scores(given, chances), time.perf_counter()
        first, second = (
            paired("accuracy", [True] * len(spoiled), np.isin(np.argsort(doubts)[-len(spoiled) :], spoiled).tolist())
            for doubts in (ours, theirs)
        )
        table_row(name, f"{len(rows):,}", first, f"{middle - start:.0f}", second, f"{end - middle:.0f}")


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (thresholds, searches, copies, audits, walk)}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
