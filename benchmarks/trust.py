"""Whether our numbers hold on fresh rows, and how well `audit` finds spoiled labels."""

import random
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import textpare
from benchmarks.runs import Run, command, paired, parse_flags, read_jsonl, table_header, table_row
from benchmarks.tasks import write
from textpare.storage import read_json

DATASETS = ("imdb", "agnews", "banking77")
FRESH_ROWS = 4000


def drawn(flags: Namespace, name: str, count: int, seed: int, split: str = "train") -> list[dict[str, Any]]:
    """Draw up to `count` rows of a dataset's split at random, leaving out blank texts."""
    rows = [row for row in pq.read_table(flags.data / name / f"{split}.parquet").to_pylist() if row["text"].strip()]
    return random.Random(seed).sample(rows, min(count, len(rows)))


def answers_of(run: Path, rows: list[dict[str, Any]]) -> list[Any]:
    return [answer.prediction for answer in textpare.load(run).predict(rows)]


def thresholds(flags: Namespace) -> None:
    """Check on fresh rows that the confidence thresholds give the precision that they promise.

    It fits three draws of 200 to 4,000 rows with `fast`, and one draw with the network for each size in --only.
    """
    table_header("Dataset", "Preset", "Rows", "Draw", "For 95%: accepted, precision", "For 99%")
    fits = [("fast", size, seed) for size in (200, 500, 1000, 2000, 4000) for seed in range(3)]
    fits += [("classifier", int(size), 3) for size in flags.only]
    promises_kept = []
    for name in DATASETS:
        fresh = drawn(flags, name, FRESH_ROWS, 0, "test")
        for preset, size, seed in fits:
            train = write(flags.runs / "trust" / f"{name}-{size}-{seed}.jsonl", drawn(flags, name, size, seed))
            run = Run.fit(train.with_suffix(""), preset, "--trainer.logger=false", train=train, test_share=0)
            threshold_by_aim = {aim: run.metrics.get(f"accept/{aim}/threshold") for aim in (95, 99)}
            answers = textpare.load(run.folder).predict(fresh) if any(threshold_by_aim.values()) else []
            cells = []
            for aim, threshold in threshold_by_aim.items():
                is_right = _accepted_outcomes(answers, fresh, threshold)
                if is_right:
                    precision = np.mean(is_right)
                    promises_kept.append(precision >= aim / 100)
                    cells.append(f"{len(is_right) / len(fresh):.0%}, {precision:.3f}")
                else:
                    cells.append("none")
            table_row(name, preset, size, seed, *cells)
    print(f"\n{sum(promises_kept)} of {len(promises_kept)} thresholds held.")


def _accepted_outcomes(answers: list[Any], rows: list[dict[str, Any]], threshold: float | None) -> list[bool]:
    """Return, for each answer that reaches the threshold, whether it is right. Without a threshold none does."""
    if not threshold:
        return []
    return [
        answer.prediction == row["label"]
        for answer, row in zip(answers, rows, strict=True)
        if (answer.confidence or 0) >= threshold
    ]


def searches(flags: Namespace) -> None:
    """Check on fresh rows what the default search gains, limited to one epoch and the three recipes it always tries."""
    table_header("Dataset", "Rows", "Leader", "Winner", "Winner minus the default, on fresh rows")
    for seed, size in enumerate((500, 900, 600)):
        for name in flags.only or ("imdb", "agnews", "20news"):
            _search_row(flags, name, size, seed)


def _search_row(flags: Namespace, name: str, size: int, seed: int) -> None:
    train = write(flags.runs / "trust" / f"search-{name}-{size}.jsonl", drawn(flags, name, size, seed))
    home = train.with_suffix("")
    if not (home / "metrics.json").exists():
        settings = ["--data.test_share=0", "--trainer.logger=false"]
        limits = ["--max_trials=3", "--trainer.max_epochs=1", "--recipes=head,head+tail"]
        command("search", "--run", home, "--data.train", train, *settings, *limits)
    search = read_json(home / "search.json")
    if search["winner"] == "evidence":
        gain = "the same model"
    else:
        fresh = drawn(flags, name, 1000, 0, "test")
        default_run = home / next(row["folder"] for row in search["ranking"] if row["recipe"] == "evidence")
        labels = [row["label"] for row in fresh]
        gain = paired("macro_f1", labels, answers_of(home, fresh), answers_of(default_run, fresh))
    table_row(name, size, search["leader"], search["winner"], gain)


def copies(flags: Namespace) -> None:
    """Fit `fast` on 1,000 texts, each there three times: as it is, forwarded, and with a ticket number."""
    table_header("Dataset", "Test rows", "Accuracy", "On fresh rows")
    forms = ("{text}", "Fwd: {text}", "Case {number}: {text} (order 1{number})")
    for name in DATASETS:
        rows = [
            row | {"text": form.format(number=7000 + index, text=row["text"])}
            for index, row in enumerate(drawn(flags, name, 1000, 0))
            for form in forms
        ]
        train = write(flags.runs / "trust" / f"tripled-{name}.jsonl", rows)
        fresh = drawn(flags, name, FRESH_ROWS, 0, "test")
        run = Run.fit(train.with_suffix(""), "fast", "--trainer.logger=false", train=train)
        fresh_accuracy = paired("accuracy", [row["label"] for row in fresh], answers_of(run.folder, fresh))
        table_row(name, int(run.metrics["test/rows"]), run.figure("test/accuracy"), fresh_accuracy)


def spoil(flags: Namespace, name: str) -> tuple[list[dict[str, Any]], list[int]]:
    """Return up to 10,000 training rows, and the indices of the 5% whose label was changed at random."""
    rows = drawn(flags, name, 10_000, 0)
    labels = sorted({row["label"] for row in rows})
    rng = random.Random(1)
    spoiled = rng.sample(range(len(rows)), len(rows) // 20)
    for index in spoiled:
        rows[index]["label"] = rng.choice([label for label in labels if label != rows[index]["label"]])
    return rows, spoiled


def walk(flags: Namespace) -> None:
    """Follow docs/improving.md, after `audits`. The doubted rows' published labels stand in for a review."""
    home = flags.runs / "trust"
    test = flags.data / "banking77/test.parquet"
    rows = read_jsonl(home / "audited-banking77.jsonl")
    published = [row["label"] for row in drawn(flags, "banking77", len(rows), 0)]
    suggested = [row["suggestion"] for row in rows]
    for name, new_labels in (("reviewed", published), ("mended", suggested)):
        relabelled = [
            {"text": row["text"], "label": new_label if row["doubt"] > 0.5 else row["label"]}
            for row, new_label in zip(rows, new_labels, strict=True)
        ]
        write(home / f"{name}.jsonl", relabelled)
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
    """Compare `audit` with cleanlab, which gets five folds' probabilities from TF-IDF with logistic regression."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    table_header("Dataset", "Rows", "Spoiled among the most doubted 5%", "s", "cleanlab", "s")
    for name in flags.only or DATASETS:
        rows, spoiled = spoil(flags, name)
        labels = sorted({row["label"] for row in rows})
        source = write(flags.runs / "trust" / f"spoiled-{name}.jsonl", rows)
        output = source.with_name(f"audited-{name}.jsonl")

        start = time.perf_counter()
        command("audit", "--input", source, "--output", output, "--overwrite")
        our_scores = [row["doubt"] for row in read_jsonl(output)]
        our_seconds = time.perf_counter() - start

        start = time.perf_counter()
        targets = np.searchsorted(labels, [row["label"] for row in rows])
        vectorizer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2)
        features = vectorizer.fit_transform([row["text"] for row in rows])
        probabilities = cross_val_predict(LogisticRegression(C=10, tol=1e-3), features, targets, method="predict_proba")
        cleanlab_scores = -get_label_quality_scores(targets, probabilities)
        cleanlab_seconds = time.perf_counter() - start

        table_row(
            name,
            f"{len(rows):,}",
            _spoiled_share(our_scores, spoiled),
            f"{our_seconds:.0f}",
            _spoiled_share(cleanlab_scores, spoiled),
            f"{cleanlab_seconds:.0f}",
        )


def _spoiled_share(error_scores: Any, spoiled: list[int]) -> str:
    """Format the share of spoiled rows among those with the highest scores, taking as many rows as were spoiled."""
    most_doubted = np.argsort(error_scores)[-len(spoiled) :]
    is_spoiled = np.isin(most_doubted, spoiled).tolist()
    return paired("accuracy", [True] * len(spoiled), is_spoiled)


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (thresholds, searches, copies, audits, walk)}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
