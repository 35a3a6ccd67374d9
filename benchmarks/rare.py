"""A rare class: its F1 and average precision, whether `--min_recall` holds, and screening with `--find`."""

import json
import math
import random
import subprocess
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import textpare
from benchmarks.runs import Run, parse_flags, spread, table_header, table_row
from benchmarks.tasks import write
from textpare.data.example import Example
from textpare.errors import TextpareError
from textpare.labelling.plan import Lesson
from textpare.labelling.screening import Screener
from textpare.labelling.stopping import RECALL

REVIEWS = ("review_nudging", "review_adhd", "review_triptans")
INCLUDE = "include"
HALVINGS = 5
STARTS = 10
BATCH_ROWS = 10
ASREVIEW = [".venv-asreview/bin/python", str(Path(__file__).with_name("asreview_peer.py"))]
THINNED = ("agnews", "imdb", "emotion", "enron_spam")  # in each, one class is made rare
THINNED_DRAWS = 3
RECALLS = (0.8, 0.9, 0.95)

Rows = list[dict[str, Any]]


def read(flags: Namespace, name: str, split: str = "all") -> Rows:
    rows = pq.read_table(flags.data / name / f"{split}.parquet").to_pylist()
    return [row for row in rows if row["text"].strip()]


def mean_with_interval(values: Any, sign: str = "") -> str:
    """Format the mean of some draws with Student's 95% interval."""
    from scipy.stats import sem, t

    mean = float(np.mean(values))
    margin = t.ppf(0.975, len(values) - 1) * sem(values)
    return spread(mean, mean - margin, mean + margin, sign)


def _half_fit(flags: Namespace, name: str, preset: str, seed: int) -> tuple[Run, Rows, Rows]:
    """Fit on a stratified half of a review, with no test rows. Return the run and both halves."""
    from sklearn.model_selection import train_test_split

    rows = read(flags, name)
    train, fresh = train_test_split(rows, test_size=0.5, stratify=[row["label"] for row in rows], random_state=seed)
    path = write(flags.runs / "rare" / f"{name}-{seed}.jsonl", train)
    folder = path.with_name(f"{path.stem}-{preset}")
    return Run.fit(folder, preset, "--trainer.logger=false", train=path, test_share=0), train, fresh


def halves(flags: Namespace) -> None:
    """Compare F1 and average precision with balanced logistic regression on TF-IDF. --only takes presets."""
    table_header(
        "Dataset", "Preset", "F1", "Balanced LR", "Average precision", "Balanced LR", "Mean probability / share"
    )
    for preset in flags.only or ("classifier", "fast"):
        by_dataset = []
        for name in REVIEWS:
            figures = np.array([_half_figures(*_half_fit(flags, name, preset, seed)) for seed in range(HALVINGS)])
            table_row(name, preset, *(f"{mean:.3f}" for mean in figures.mean(axis=0)))
            by_dataset.append(figures)
        f1, peer_f1, precision, peer_precision, _ = np.mean(by_dataset, axis=0).T
        gains = [mean_with_interval(gain, "+") for gain in (f1 - peer_f1, precision - peer_precision)]
        table_row("mean difference", preset, gains[0], "", gains[1], "", "")


def _half_figures(run: Run, train: Rows, fresh: Rows) -> list[float]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import average_precision_score, f1_score
    from sklearn.pipeline import make_pipeline

    vectorizer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2)
    peer = make_pipeline(vectorizer, LogisticRegression(class_weight="balanced"))
    peer.fit([row["text"] for row in train], [row["label"] == INCLUDE for row in train])
    peer_scores = peer.decision_function([row["text"] for row in fresh])
    predictions = textpare.load(run.folder).predict(fresh)
    probabilities = [prediction.probabilities[INCLUDE] for prediction in predictions]
    is_included = np.array([row["label"] == INCLUDE for row in fresh])
    return [
        f1_score(is_included, [prediction.prediction == INCLUDE for prediction in predictions]),
        f1_score(is_included, peer_scores > 0),
        average_precision_score(is_included, probabilities),
        average_precision_score(is_included, peer_scores),
        float(np.mean(probabilities) / is_included.mean()),
    ]


def recalls(flags: Namespace) -> None:
    """Try each recall that a fit can promise on fresh rows: on the reviews, and with one class of others made rare."""
    table_header("Dataset", "Preset", "Wanted", "Held", "Mean recall", "Lowest", "Rows given the label")
    held = []
    for preset in ("classifier", "fast"):
        for name in REVIEWS:
            fits = [_half_fit(flags, name, preset, seed) for seed in range(HALVINGS)]
            held += _recall_rows(name, preset, [(run, INCLUDE, fresh) for run, _, fresh in fits])
    for name in THINNED:
        fits_by_draw = [_thinned_fit(flags, name, "fast", 100, 1900, seed) for seed in range(THINNED_DRAWS)]
        held += _recall_rows(name, "fast", fits_by_draw)
    # With this many rows of the class there are validation rows, and the promise rests on the network.
    for name in ("emotion", "agnews"):
        held += _recall_rows(name, "classifier", [_thinned_fit(flags, name, "classifier", 500, 3000, 0, 0.35)])
    print(f"\n{sum(held)} of {len(held)} promises held.")


def _thinned_fit(
    flags: Namespace, name: str, preset: str, rare_rows: int, other_rows: int, seed: int, validation: float = 0.1
) -> tuple[Run, str, Rows]:
    """Fit one class, which differs by the draw, against the rest. Return the run, that label, and fresh rows."""
    rows = read(flags, name, "all" if name == "enron_spam" else "train")
    random.Random(seed).shuffle(rows)
    labels = sorted({row["label"] for row in rows})
    label = labels[seed % len(labels)]
    rare = [{"text": row["text"], "label": label} for row in rows if row["label"] == label]
    others = [{"text": row["text"], "label": "other"} for row in rows if row["label"] != label]
    path = write(flags.runs / "rare" / f"{name}-{preset}-{seed}.jsonl", rare[:rare_rows] + others[:other_rows])
    flags_of_fit = {"train": path, "test_share": 0, "validation_share": validation}
    run = Run.fit(path.with_suffix(""), preset, "--trainer.logger=false", **flags_of_fit)
    return run, label, rare[rare_rows:][:500] + others[other_rows:][:500]


def _recall_rows(name: str, preset: str, fits: list[tuple[Run, str, Rows]]) -> list[bool]:
    """Print a row for each recall that is offered, and return whether each promise held."""
    models = [textpare.load(run.folder) for run, _, _ in fits]
    held = []
    for wanted in RECALLS:
        reached = []
        shares = []
        for model, (run, label, fresh) in zip(models, fits, strict=True):
            try:
                is_given = model.predict_columns(fresh, min_recall={label: wanted})["prediction"] == label
            except TextpareError:
                continue
            has_label = np.array([row["label"] == label for row in fresh])
            rate = run.metrics[f"val/class/{label}/rows"] / run.metrics["val/rows"]
            reached.append(is_given[has_label].mean())
            shares.append(rate * reached[-1] + (1 - rate) * is_given[~has_label].mean())
        if reached:
            outcomes = [recall >= wanted for recall in reached]
            figures = [f"{np.mean(reached):.3f}", f"{min(reached):.3f}", f"{np.mean(shares):.0%}"]
            table_row(name, preset, wanted, f"{sum(outcomes)} of {len(outcomes)}", *figures)
            held += outcomes
    return held


def screenings(flags: Namespace) -> None:
    """Screen each review from one known row of each class, ten rows at a time, beside ASReview's default."""
    titles = ["Read for 95%", "ASReview", "Read at the stop", "Stops with 95%", "Left after a fifth: expected, really"]
    table_header("Dataset", "Rows", *titles)
    differences = []
    for name in flags.only or REVIEWS:
        rows = read(flags, name)
        screener = Screener({str(index): Example(row["text"]) for index, row in enumerate(rows)}, INCLUDE)
        figures = np.array([_screening_figures(screener, rows, seed) for seed in range(STARTS)])
        ours, theirs, stops, stop_recalls, expected, left = figures.T
        held = f"{np.count_nonzero(stop_recalls >= RECALL)} of {STARTS}"
        shares = [f"{share.mean():.1%}" for share in (ours, theirs, stops)]
        table_row(name, len(rows), *shares, held, f"{expected.mean():.1f}, {left.mean():.1f}")
        differences.append(ours - theirs)
    print(f"\nThe mean difference in the share read: {mean_with_interval(np.mean(differences, axis=0), '+')}")


def _screening_figures(screener: Screener, rows: Rows, seed: int) -> list[float]:
    """Return the shares read for 95% and at the stop, the recall there, and what is left after a fifth is read."""
    is_included = np.array([row["label"] == INCLUDE for row in rows])
    generator = np.random.default_rng(seed)
    order = [int(generator.choice(np.flatnonzero(is_included == wanted))) for wanted in (True, False)]
    known = list(order)
    task = {"texts": [row["text"] for row in rows], "labels": is_included.astype(int).tolist(), "known": known}
    printed = subprocess.check_output(ASREVIEW, input=json.dumps(task | {"batch_rows": BATCH_ROWS}), text=True)

    stop = None
    estimate = None
    while stop is None or is_included[order].sum() < RECALL * is_included.sum():
        labelled = {
            str(index): Example(rows[index]["text"], rows[index]["label"], is_chosen=index not in known)
            for index in order
        }
        nothing: dict[str, Example] = {}
        parts = {"skipped": nothing, "sample": nothing, "next_random": nothing}
        plan = screener.plan(
            Lesson(task="classification", label_names=[], labelled=labelled, count=BATCH_ROWS, **parts)
        )
        assert plan.screening is not None
        found_share = plan.screening.found_count / is_included.sum()
        if estimate is None and len(order) >= len(rows) / 5:
            estimate = [plan.screening.expected_left or 0.0, is_included.sum() - plan.screening.found_count]
        if stop is None and plan.screening.can_stop:
            stop = [len(order) / len(rows), found_share]
        order += [int(offer.key) for offer in plan.offers]

    def share_read(indices: list[int]) -> float:
        needed = math.ceil(RECALL * is_included.sum())
        return (int(np.argmax(np.cumsum(is_included[indices]) >= needed)) + 1) / len(rows)

    return [share_read(order), share_read(json.loads(printed)), *stop, *(estimate or [0.0, 0.0])]


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (halves, recalls, screenings)}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
