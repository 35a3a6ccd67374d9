"""What chosen rows and the pile are worth, and whether the labelling loop's score and forecast hold."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.piles import DATASETS, DRAWS, Draw
from benchmarks.runs import Run, parse_flags, spread, table_header, table_row
from benchmarks.tasks import write
from textpare.data.example import Example
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.table import open_table
from textpare.data.provenance import is_chosen
from textpare.labelling.batches import Progress, next_batch
from textpare.labelling.learner import Learner
from textpare.labelling.pile import Pile
from textpare.labelling.plan import Lesson, Plan
from textpare.storage import read_json, write_json
from textpare.tasks.classes import Classification
from textpare.tasks.metrics import resample

LABELS = 300
ROWS_A_ROUND = 25


def chosen_rows(draw: Draw) -> Path:
    """Run the loop to twice `LABELS`, with no names given, and return a file of the first `LABELS` rows.

    What each round showed goes to rounds.json, beside the true accuracy of its model on the test rows.
    """
    path = draw.folder / f"chosen-{LABELS}.jsonl"
    if path.exists():
        return path
    pile = Pile.read(open_table(draw.pile_file), ColumnChoice(), None)
    true_labels = {row["text"]: row["label"] for row in draw.rows}
    learner = Learner()
    progress = Progress()
    learner.plan(progress.lesson(pile, 1))
    test_features = learner.features([Example(row["text"]) for row in draw.test_rows])
    rounds: list[dict[str, Any]] = []

    def plan_and_record(lesson: Lesson) -> Plan:
        plan = learner.plan(lesson)
        if learner.model and plan.curve:
            answers = learner.model.rule.answers(learner.model.scores(test_features))
            accuracy = np.mean([answer == row["label"] for answer, row in zip(answers, draw.test_rows, strict=True)])
            rounds.append(plan.curve.points[-1]._asdict() | {"true": accuracy, "forecast": plan.curve.gain})
        return plan

    rows = []
    while len(rows) <= 2 * LABELS:
        for offer in next_batch(pile, progress, ROWS_A_ROUND, plan_and_record):
            text = pile.rows[offer.key].example.text
            progress.labelled[offer.key] = Example(text, true_labels[text], is_chosen=is_chosen(offer.chosen_by))
            rows.append({"text": text, "label": true_labels[text], "chosen_by": offer.chosen_by})
    write_json(draw.folder / "rounds.json", rounds)
    return write(path, rows[:LABELS])


def mean_f1(runs: list[Run], minus: list[Run] | None = None) -> tuple[float, np.ndarray]:
    """Return the mean macro-F1 of one dataset's runs, less that of the others, and its bootstrap over the test rows."""
    signed = [(1, run) for run in runs] + [(-1, run) for run in minus or []]
    labels = runs[0].column("label")
    measures = [(sign, Classification().measures(labels, run.column("prediction"))["macro_f1"]) for sign, run in signed]

    def mean(rows: np.ndarray) -> float:
        return sum(sign * measure(rows) for sign, measure in measures) / len(runs)

    return mean(np.arange(len(labels))), resample({"": mean}, len(labels))[""]


def print_comparison(runs: dict[str, dict[str, list[Run]]], differences: list[tuple[str, str]]) -> None:
    """Tabulate `runs`, which are by dataset and then by way of fitting, with differences between those ways."""

    def difference_cell(results: list[tuple[float, np.ndarray]]) -> str:
        values, resampled = zip(*results, strict=True)
        low, high = np.percentile(np.mean(resampled, axis=0), [2.5, 97.5])
        return spread(float(np.mean(values)), low, high, "+")

    ways = list(next(iter(runs.values())))
    table_header("Dataset", *ways, *(f"{first} - {second}" for first, second in differences))
    results = {(name, pair): mean_f1(runs[name][pair[0]], runs[name][pair[1]]) for name in runs for pair in differences}
    for title, names in [*((name, [name]) for name in runs), ("Mean", list(runs))]:
        scores = [np.mean([run.metrics["test/macro_f1"] for name in names for run in runs[name][way]]) for way in ways]
        cells = [difference_cell([results[name, pair] for name in names]) for pair in differences]
        table_row(title, *(f"{score:.3f}" for score in scores), *cells)


def labels(flags: Namespace) -> None:
    """Compare `classifier` on chosen rows and the pile with `classifier` on as many random rows, and twice as many."""
    runs = {}
    for name in flags.only or DATASETS:
        draws = [Draw.of(flags, name, seed) for seed in DRAWS]
        runs[name] = {
            "chosen": [draw.fit("classifier", chosen_rows(draw), with_pile=True) for draw in draws],
            "300 random": [draw.fit("classifier", draw.random_rows(LABELS), with_pile=False) for draw in draws],
            "600 random": [draw.fit("classifier", draw.random_rows(2 * LABELS), with_pile=False) for draw in draws],
        }
    print_comparison(runs, [("chosen", "300 random"), ("chosen", "600 random")])
    print()
    table_header("Dataset", "Sent to the network: chosen", "300 random", "600 random")
    for name, by_way in runs.items():
        shares = [np.mean([run.metrics["cascade/network_share"] for run in way]) for way in by_way.values()]
        table_row(name, *(f"{share:.0%}" for share in shares))


def fast(flags: Namespace) -> None:
    """Measure what `fast` gains from the pile. Both sides cross-validate, so that the pile is all that differs."""
    runs = {}
    for name in flags.only or DATASETS:
        draws = [Draw.of(flags, name, seed) for seed in DRAWS]
        runs[name] = {
            "random": [draw.fit("fast", draw.random_rows(LABELS), with_pile=False, few_labels=True) for draw in draws],
            "random, pile": [draw.fit("fast", draw.random_rows(LABELS), with_pile=True) for draw in draws],
            "chosen": [draw.fit("fast", chosen_rows(draw), with_pile=False) for draw in draws],
            "chosen, pile": [draw.fit("fast", chosen_rows(draw), with_pile=True) for draw in draws],
        }
    print_comparison(runs, [("random, pile", "random"), ("chosen, pile", "chosen")])


def interval(flags: Namespace) -> None:
    """Check the interval that each round shows, and its forecast of what as many labels again will gain."""
    table_header("Dataset", "Rounds", "Interval holds", "Shown - true", "Forecast gain", "True gain", "Mean error")
    for name in flags.only or DATASETS:
        rounds = []
        gains = []
        for seed in DRAWS:
            draw = Draw.of(flags, name, seed)
            chosen_rows(draw)
            by_labels = {shown["labels"]: shown for shown in read_json(draw.folder / "rounds.json")}
            rounds += by_labels.values()
            for count, shown in by_labels.items():
                if 2 * count in by_labels:
                    gains.append((shown["forecast"], by_labels[2 * count]["true"] - shown["true"]))
        holds = sum(shown["low"] <= shown["true"] <= shown["high"] for shown in rounds)
        bias = np.mean([shown["score"] - shown["true"] for shown in rounds])
        forecasts, true_gains = np.transpose(gains)
        cells = [forecasts.mean(), true_gains.mean(), np.abs(forecasts - true_gains).mean()]
        table_row(name, len(rounds), holds, f"{bias:+.3f}", *(f"{cell:.3f}" for cell in cells))


STUDIES = {"labels": labels, "fast": fast, "interval": interval}

if __name__ == "__main__":
    arguments = parse_flags(__doc__, STUDIES)
    STUDIES[arguments.study](arguments)
