"""After the fit: `monitor`'s alarms and intervals, thresholds on shifted rows, out-of-scope rows, and updates."""

import random
import subprocess
import sys
import time
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

import textpare
from benchmarks.rare import Rows, read
from benchmarks.runs import Run, paired, parse_flags, table_header, table_row
from benchmarks.tasks import write
from textpare.monitoring.estimates import estimate_share
from textpare.notices import muted

HOME = "the first five events"
HOME_EVENTS = 5
TRAINING_ROWS = 3000
FITS = 3
SAMPLE_SIZES = (50, 200, 1000)
SAMPLES = 40
LABELLED_ROWS = 100
LABELLED_DRAWS = 15
UPDATED = {"banking77": 9000, "imdb": 5000, "emotion": 8000}  # the rows of the first fit


def _crisis_fit(flags: Namespace, preset: str, seed: int) -> tuple[Run, dict[str, Rows]]:
    """Fit on rows of the first events. Return the run, and by event the rows that it has not seen."""
    by_event = defaultdict(list)
    for row in read(flags, "crisis"):
        by_event[row["event"]].append({"text": row["text"], "label": row["label"]})
    events = list(by_event)
    home = [row for event in events[:HOME_EVENTS] for row in by_event[event]]
    random.Random(seed).shuffle(home)
    path = write(flags.runs / "shift" / f"crisis-{seed}.jsonl", home[:TRAINING_ROWS])
    run = Run.fit(path.with_name(f"{path.stem}-{preset}"), preset, "--trainer.logger=false", train=path, test_share=0)
    return run, {HOME: home[TRAINING_ROWS:]} | {event: by_event[event] for event in events[HOME_EVENTS:]}


def alarms(flags: Namespace) -> None:
    """Count the alarms on fresh samples of the training events, and on each later event."""
    table_header("Rows", "Alarms", "Unfamiliar", "Mean confidence", "Accuracy")
    fits = [_crisis_fit(flags, "fast", seed) for seed in range(FITS)]
    models = [textpare.load(run.folder) for run, _ in fits]
    generator = random.Random(0)
    for size in SAMPLE_SIZES:
        samples = [
            (model, generator.sample(rows[HOME], size))
            for model, (_, rows) in zip(models, fits, strict=True)
            for _ in range(SAMPLES)
        ]
        _alarm_row(f"{size:,} of {HOME}", samples)
    for event in list(fits[0][1])[1:]:
        _alarm_row(event, [(model, rows[event]) for model, (_, rows) in zip(models, fits, strict=True)])


def _alarm_row(title: str, samples: list[tuple[Any, Rows]]) -> None:
    results = [textpare.monitor(model, rows) for model, rows in samples]
    accuracy = np.mean([_is_right(model, rows).mean() for model, rows in samples])
    unfamiliar, confidence = np.mean([(result["unfamiliar_share"], result["confidence"]) for result in results], axis=0)
    alarm_count = sum(result["drift"] for result in results)
    table_row(title, f"{alarm_count} of {len(results)}", f"{unfamiliar:.0%}", f"{confidence:.2f}", f"{accuracy:.2f}")


def _is_right(model: Any, rows: Rows, **options: Any) -> np.ndarray:
    return model.predict_columns(rows, **options)["prediction"] == np.array([row["label"] for row in rows], object)


def estimates(flags: Namespace) -> None:
    """Check the intervals from 100 labels, drawn from the rows at random or by `suggest`, against the labels' alone."""
    table_header("Rows", "Drawn", "Of", "Intervals", "Hold", "Mean width", "By the labels alone: hold", "Mean width")
    run, rows_by_event = _crisis_fit(flags, "fast", 0)
    model = textpare.load(run.folder)
    figures = defaultdict(list)
    for event, rows in rows_by_event.items():
        for draw in range(LABELLED_DRAWS):
            generator = random.Random(draw)
            # `suggest` draws the same texts from the same pile, so each draw changes the texts by an unseen mark.
            pile = [row | {"text": row["text"] + "." * (draw + 1)} for row in rows]
            labels = {row["text"]: row["label"] for row in pile}
            with muted():
                suggested = textpare.suggest([row["text"] for row in pile], rows=LABELLED_ROWS, random_share=1)
            samples = {
                "at random": generator.sample(pile, LABELLED_ROWS),
                "by suggest": [row | {"label": labels[row["text"]]} for row in suggested],
            }
            for way, sample in samples.items():
                for key, outcome in _interval_outcomes(model, pile, sample).items():
                    figures[HOME if event == HOME else "the eight others", way, key.partition("/")[0]].append(outcome)
    for titles, outcomes in sorted(figures.items()):
        holds, width, plain_holds, plain_width = np.mean(outcomes, axis=0)
        table_row(*titles, len(outcomes), f"{holds:.1%}", f"{width:.3f}", f"{plain_holds:.1%}", f"{plain_width:.3f}")


def _interval_outcomes(model: Any, pile: Rows, sample: Rows) -> dict[str, list[float]]:
    """Return, for each figure, whether its interval holds and its width; and the same for Wilson's on the sample."""

    def truths(rows: Rows) -> dict[str, np.ndarray]:
        labels = np.array([row["label"] for row in rows])
        return {"accuracy": _is_right(model, rows)} | {f"share/{name}": labels == name for name in model.labels}

    result = textpare.monitor(model, pile, sample)
    in_pile = truths(pile)
    outcomes = {}
    for key, values in truths(sample).items():
        plain = estimate_share(values, np.zeros(len(sample)), 0.0, np.ones(len(sample)))
        bounds = [(result[f"{key}_low"], result[f"{key}_high"]), (plain.low, plain.high)]
        outcomes[key] = [figure for low, high in bounds for figure in (low <= in_pile[key].mean() <= high, high - low)]
    return outcomes


def promises(flags: Namespace) -> None:
    """Say what the cascade and thresholds come to on the later events."""
    titles = ["Accuracy", "Sent on", "The cascade's change in accuracy", "Out of scope"]
    thresholds = ["From a confidence of 0.9: accepted, right", "The threshold for 95%"]
    table_header("Fit", "Rows", *titles, *thresholds, "Recall, for 90% of donations")
    label = "Donations and volunteering"
    for preset, seed in [("classifier", 0), ("classifier", 1), *(("fast", seed) for seed in range(FITS))]:
        run, rows_by_event = _crisis_fit(flags, preset, seed)
        model = textpare.load(run.folder)
        others = [row for event, rows in rows_by_event.items() if event != HOME for row in rows]
        for title, rows in ((HOME, rows_by_event[HOME]), ("the eight others", others)):
            labels = np.array([row["label"] for row in rows], object)
            answers = model.predict_columns(rows, show_stage=True)
            is_right = answers["prediction"] == labels
            without_cascade = model.predict_columns(rows, cascade=False)["prediction"]
            found = model.predict_columns(rows, min_recall={label: 0.9})["prediction"][labels == label]
            table_row(
                f"{preset} {seed}",
                f"{len(rows):,} of {title}",
                f"{is_right.mean():.3f}",
                f"{np.mean(answers['stage'] == 'network'):.0%}",
                paired("accuracy", list(labels), list(answers["prediction"]), list(without_cascade)),
                f"{np.mean(model.predict_columns(rows, out_of_scope=True)['status'] == 'out_of_scope'):.1%}",
                _accepted(is_right, answers["confidence"] >= 0.9),
                _accepted(is_right, answers["confidence"] >= run.metrics.get("accept/95/threshold", np.inf)),
                f"{np.mean(found == label):.1%}",
            )


def _accepted(is_right: np.ndarray, is_accepted: np.ndarray) -> str:
    return f"{is_accepted.mean():.0%}, {is_right[is_accepted].mean():.1%}" if is_accepted.any() else "none"


def scopes(flags: Namespace) -> None:
    """Flag Banking77's rows, after fits on 20 rows each of some of its intents. The other intents are out of scope."""
    table_header("Preset", "Intents", "Fits", "Held", "In scope, flagged: mean", "Highest", "Out of scope, flagged")
    rows = read(flags, "banking77", "train")
    for preset, intent_count, draws in (
        ("fast", 15, 10),
        ("fast", 60, 10),
        ("classifier", 15, 10),
        ("classifier", 60, 2),
    ):
        shares = np.array([_flagged_shares(flags, rows, preset, intent_count, seed) for seed in range(draws)])
        lost, caught = shares.T
        figures = [f"{share:.1%}" for share in (lost.mean(), lost.max(), caught.mean())]
        table_row(preset, intent_count, draws, np.count_nonzero(lost <= 0.05), *figures)


def _flagged_shares(flags: Namespace, rows: Rows, preset: str, intent_count: int, seed: int) -> list[float]:
    generator = random.Random(seed)
    by_label = defaultdict(list)
    for row in generator.sample(rows, len(rows)):
        by_label[row["label"]].append(row)
    intents = generator.sample(sorted(by_label), intent_count)
    train = [row for label in intents for row in by_label[label][:20]]
    path = write(flags.runs / "shift" / f"intents-{preset}-{intent_count}-{seed}.jsonl", train)
    model = textpare.load(Run.fit(path.with_suffix(""), preset, "--trainer.logger=false", train=path).folder)
    in_scope = [row for label in intents for row in by_label[label][20:]]
    out_of_scope = [row for row in rows if row["label"] not in intents]
    return [
        float(np.mean(model.predict_columns(generator.sample(fresh, 1000), out_of_scope=True)["status"] != "ok"))
        for fresh in (in_scope, out_of_scope)
    ]


def updates(flags: Namespace) -> None:
    """Time an update with a tenth more rows beside a new fit on all, as whole commands. Use a new --runs."""
    table_header("Dataset", "Rows", "New fit, s", "Update, s", "Macro-F1: before", "Update", "Update minus the new fit")
    for name in flags.only or UPDATED:
        rows = read(flags, name, "train")
        random.Random(0).shuffle(rows)
        old_count = UPDATED[name]
        rows = rows[: old_count + old_count // 10]
        folder = flags.runs / "shift" / f"update-{name}"
        parts = {"old": rows[:old_count], "new": rows[old_count:], "all": rows}
        paths = {part: write(folder / f"{part}.jsonl", part_rows) for part, part_rows in parts.items()}
        _timed_fit(folder / "old", paths["old"])
        fit_seconds = _timed_fit(folder / "all", paths["all"])
        update_seconds = _timed_fit(folder / "new", paths["new"], f"--data.from_run={folder / 'old'}")

        fresh = read(flags, name, "test")
        fresh = random.Random(0).sample(fresh, min(len(fresh), 3080))
        labels = [row["label"] for row in fresh]
        answers = {part: list(textpare.load(folder / part).predict_columns(fresh)["prediction"]) for part in parts}
        scores = [paired("macro_f1", labels, answers[part]).split()[0] for part in ("old", "new")]
        difference = paired("macro_f1", labels, answers["new"], answers["all"])
        table_row(name, f"{old_count:,}", f"{fit_seconds:.0f}", f"{update_seconds:.0f}", *scores, difference)


def _timed_fit(run: Path, train: Path, *more_flags: str) -> float:
    command = [
        sys.executable,
        "-m",
        "textpare",
        "fit",
        f"--run={run}",
        f"--data.train={train}",
        "--trainer.logger=false",
    ]
    start = time.perf_counter()
    subprocess.run([*command, *more_flags], check=True, stdout=sys.stderr)
    return time.perf_counter() - start


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (alarms, estimates, promises, scopes, updates)}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
