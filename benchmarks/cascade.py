"""Quality against speed on five datasets, for textpare and its peers. Linux only.

`make peers` builds the environment for fastText and Model2Vec. Run this in a clone, on a quiet machine.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.other_commit import python_beside
from benchmarks.peer import PEERS
from benchmarks.peers import PEERS_PYTHON, REPEATS, kept, middle
from benchmarks.processes import TEXTPARE, measure
from benchmarks.runs import paired, parse_flags, read_jsonl, spread, table_header, table_row
from benchmarks.speed import BACKBONE
from textpare.storage import read_json, write_json
from textpare.tasks.classes import Classification
from textpare.tasks.metrics import resample

DATASETS = ("bbc", "imdb", "20news", "agnews", "banking77")
ROWS = 2000  # of each split
BBC_TRAINING_ROWS = 1000  # it has too few for more, and the rest are its test rows
# A route is one way from the training rows to answers.
TITLES = {
    "int8": "textpare, int8 export",
    "default": "textpare, torch",
    "fast": "textpare `fast`",
    "tfidf": "scikit-learn",
    "fasttext": "fastText",
    "model2vec": "Model2Vec",
}
# With --beside, the same routes of that commit.
BESIDE = {"beside_int8": "the other commit, int8 export", "beside_fast": "the other commit, `fast`"}
PRESETS = {"default": "classifier", "accurate": "accurate", "fast": "fast"}
PEER = Path(__file__).with_name("peer.py")

Row = dict[str, str]


def write_jsonl(path: Path, rows: list[Row]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def read_test_rows(folder: Path) -> list[Row]:
    return read_jsonl(folder / "test.jsonl")


def shuffled_distinct_rows(path: Path) -> list[Row]:
    rows = list({row["text"]: row for row in pq.read_table(path).to_pylist() if row["text"].strip()}.values())
    return random.Random(0).sample(rows, len(rows))


def write_rows(flags: Namespace, name: str) -> Path:
    """Write a dataset's distinct texts, from its published splits if it has some, and return their folder."""
    if name == "bbc":
        rows = shuffled_distinct_rows(flags.data / name)
        train = rows[:BBC_TRAINING_ROWS]
        test = rows[BBC_TRAINING_ROWS:]
    else:
        train = shuffled_distinct_rows(flags.data / name / "train.parquet")[:ROWS]
        test = shuffled_distinct_rows(flags.data / name / "test.parquet")[:ROWS]
    folder = flags.runs / "cascade" / name
    for file_name, rows in {"train": train, "test": test, "one": test[:1], "tenfold": 10 * test}.items():
        write_jsonl(folder / f"{file_name}.jsonl", rows)
    return folder


def python_for(flags: Namespace, route: str) -> list[object]:
    if route.startswith("beside_"):
        return python_beside(flags)
    return [PEERS_PYTHON if route in ("fasttext", "model2vec", "distilled") else sys.executable]


def fit(flags: Namespace, folder: Path, route: str) -> float:
    """Fit a route on a dataset's folder, once. Return the seconds from the file to a saved model, imports included.

    For the export they are those of the fit that it is made from. textpare trains in fp32, so that CPUs compare.
    """
    model = folder / route
    record = folder / f"{route}.json"
    train = folder / "train.jsonl"
    textpare = partial(measure, program=[*python_for(flags, route), TEXTPARE[1]])
    kind = route.removeprefix("beside_")
    if kind == "int8":
        source = route.replace("int8", "default")
        seconds = fit(flags, folder, source)
        kept(record, lambda: textpare("export", "--run", folder / source, "--output", model, "--int8"))
        return seconds
    if kind in PRESETS:
        settings = [f"--data.train={train}", "--data.test_share=0"]
        if kind != "fast":
            settings.append("--trainer.precision=32-true")
        return kept(record, lambda: textpare("fit", "--config", PRESETS[kind], "--run", model, *settings))["seconds"]

    backbone: object = BACKBONE
    if route == "model2vec":  # it is distilled once, in the first dataset's folder
        first_folder = folder.with_name(DATASETS[0])
        fit(flags, first_folder, "distilled")
        backbone = first_folder / "distilled"
    program = [*python_for(flags, route), PEER]
    return kept(record, lambda: measure(route, "fit", train, model, backbone, program=program))["seconds"]


def timed_pass(flags: Namespace, folder: Path, route: str) -> dict[str, Any]:
    """Return the `answers` and the `seconds` of a loaded model's first pass over the test rows, in a new process."""
    peer = route if route in PEERS else "saved"
    command = [*python_for(flags, route), PEER, peer, "time", folder / "test.jsonl", folder / route]
    return dict(json.loads(subprocess.check_output(list(map(str, command))).splitlines()[-1]))


def fits(flags: Namespace) -> None:
    """Only fit. --only takes routes."""
    for name in DATASETS:
        for route in flags.only or TITLES:
            table_row(name, route, f"{fit(flags, write_rows(flags, name), route):.1f}")


def peers(flags: Namespace) -> None:
    """Measure each route's macro-F1, speed and time to fit on each dataset. --only takes routes."""
    routes = flags.only or [*TITLES, *(BESIDE if flags.beside else ())]
    results: dict[str, dict[str, Any]] = {route: {} for route in routes}
    for name in DATASETS:
        folder = write_rows(flags, name)
        truth = [row["label"] for row in read_test_rows(folder)]
        fit_seconds = {route: fit(flags, folder, route) for route in routes}
        passes: dict[str, list[dict[str, Any]]] = {route: [] for route in routes}
        for repeat in range(REPEATS):
            for route in routes:
                if route != "default" or repeat == 0:  # torch is the slowest, and is timed once
                    passes[route].append(timed_pass(flags, folder, route))

        print(f"\n{name}: {len(truth):,} test rows\n")
        table_header("Route", "Macro-F1", "Minus scikit-learn", "Documents a second", "Fit s")
        for route in routes:
            answers = passes[route][0]["answers"]
            speeds = [len(truth) / timed["seconds"] for timed in passes[route]]
            gain = ""
            if route != "tfidf" and "tfidf" in routes:
                gain = paired("macro_f1", truth, answers, passes["tfidf"][0]["answers"])
            score = paired("macro_f1", truth, answers)
            table_row((TITLES | BESIDE)[route], score, gain, middle(speeds, 0), f"{fit_seconds[route]:.0f}")
            results[route][name] = {
                "f1": Classification().metrics(truth, answers)["macro_f1"],
                "speed": statistics.median(speeds),
                "fit": fit_seconds[route],
                "truth": truth,
                "answers": answers,
            }
    write_json(flags.runs / "cascade" / "results.json", results)
    overview(flags)


def overview(flags: Namespace) -> None:
    """Tabulate and plot the means of what `peers` measured."""
    results = read_json(flags.runs / "cascade" / "results.json")
    points = {}
    print()
    table_header("Route", "Mean macro-F1", "Minus scikit-learn", "Documents a second", "Fit s")
    for route in TITLES | BESIDE:
        if route not in results:
            continue
        by_dataset = results[route]
        score = statistics.mean(result["f1"] for result in by_dataset.values())
        speed = statistics.geometric_mean(result["speed"] for result in by_dataset.values())
        fit_seconds = statistics.geometric_mean(result["fit"] for result in by_dataset.values())
        gain = mean_gain(by_dataset, results["tfidf"]) if route != "tfidf" and "tfidf" in results else ""
        table_row((TITLES | BESIDE)[route], f"{score:.3f}", gain, f"{speed:,.0f}", f"{fit_seconds:.0f}")
        if route in TITLES:
            points[route] = (speed, score)
    plot(points, flags.runs / "cascade" / "quality-and-speed.png")


def plot(points: Mapping[str, tuple[float, float]], file: Path) -> None:
    """Draw each route's documents a second against its macro-F1."""
    from matplotlib.figure import Figure

    figure = Figure((7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for route, point in points.items():
        title = TITLES[route].replace("`", "")
        axes.scatter(*point, s=60, color="#c2410c" if title.startswith("textpare") else "#475569")
        offset = (0, -15) if route == "default" else (0, 8)  # its label would run into the export's
        axes.annotate(title, point, xytext=offset, textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="Documents a second on two CPU cores (geometric mean)", ylabel="Macro-F1 (mean)")
    axes.set_title("BBC, IMDB, 20 Newsgroups, AG News and Banking77")
    axes.margins(0.15)
    axes.grid(alpha=0.25)
    figure.savefig(file, dpi=110)


def mean_gain(first: dict[str, Any], second: dict[str, Any]) -> str:
    """Format one route's mean gain in macro-F1 over another, with each dataset's rows resampled by themselves."""
    resampled_gains = []
    for seed, name in enumerate(first):
        truth = first[name]["truth"]
        measures = {
            "first": Classification().measures(truth, first[name]["answers"])["macro_f1"],
            "second": Classification().measures(truth, second[name]["answers"])["macro_f1"],
        }
        scores = resample(measures, len(truth))
        # Every bootstrap has the same seed, so the datasets' resamples are shuffled to make them independent.
        resampled_gains.append(np.random.default_rng(seed).permutation(scores["first"] - scores["second"]))
    gain = statistics.mean(first[name]["f1"] - second[name]["f1"] for name in first)
    low, high = np.percentile(np.mean(resampled_gains, axis=0), [2.5, 97.5])
    return spread(gain, low, high, sign="+")


def stages(flags: Namespace) -> None:
    """Measure what the cascade sends on and what that costs, and each stage's calibration, with the int8 export."""
    import textpare
    from textpare.tasks.counts import calibration_error

    table_header("Dataset", "Sent", "Against sending all", "Kept: confidence, accuracy, error", "Sent: the same")
    for name in DATASETS:
        folder = write_rows(flags, name)
        fit(flags, folder, "int8")
        rows = read_test_rows(folder)
        truth = [row["label"] for row in rows]
        model = textpare.load(folder / "int8")
        predictions = model.predict(rows)
        answers = [prediction.prediction for prediction in predictions]
        is_right = model.task.is_right(truth, answers)

        calibrations = []
        for stage in ("linear", "network"):
            indices = [index for index, prediction in enumerate(predictions) if prediction.stage == stage]
            if indices:
                of_stage = [predictions[index] for index in indices]
                confidence = np.mean([prediction.confidence or 0 for prediction in of_stage])
                error = calibration_error(of_stage, is_right[indices])["calibration_error"]
                calibrations.append(f"{confidence:.3f}, {is_right[indices].mean():.3f}, {error:.3f}")
        sent_share = np.mean([prediction.stage == "network" for prediction in predictions])
        full_answers = [prediction.prediction for prediction in model.predict(rows, cascade=False)]
        table_row(name, f"{sent_share:.1%}", paired("macro_f1", truth, answers, full_answers), *calibrations)


def commands(flags: Namespace) -> None:
    """Time whole `predict` commands on IMDB: one row from a cold start, and the test rows once and ten times."""
    folder = write_rows(flags, "imdb")

    def predict(route: str, rows: str) -> Any:
        files = [f"--input={folder}/{rows}.jsonl", f"--output={folder}/answers.csv", "--overwrite"]
        return measure("predict", "--run", folder / route, *files, program=[*python_for(flags, route), TEXTPARE[1]])

    table_header("Model", "One row s", "2,000 rows s", "MiB", "20,000 rows s", "MiB")
    for route in flags.only or ("int8", "fast", *(BESIDE if flags.beside else ())):
        fit(flags, folder, route)
        cells = [middle([predict(route, "one").seconds for _ in range(5)], 2)]
        for rows in ("test", "tenfold"):
            usage = predict(route, rows)
            cells += [f"{usage.seconds:.1f}", f"{usage.peak_mib:,.0f}"]
        table_row((TITLES | BESIDE)[route], *cells)


def labels(flags: Namespace) -> None:
    """Time `fast` on 1,000 labels: 5,000 of Banking77's rows, with each intent split into 13 by a marker word."""
    rows = random.Random(0).sample(pq.read_table(flags.data / "banking77/train.parquet").to_pylist(), 5000)
    rows.sort(key=lambda row: row["label"])
    relabelled = []
    for index, row in enumerate(rows):
        label_number = index // 5
        relabelled.append({"text": f"{row['text']} marker{label_number % 13}", "label": f"label{label_number}"})
    train = flags.runs / "cascade" / "labels.jsonl"
    write_jsonl(train, relabelled)
    run = train.with_name(f"labels-{time.time_ns()}")
    usage = measure("fit", "--config=fast", "--data.train", train, "--data.test_share=0", "--run", run)
    linear_seconds = read_json(run / "resources.json")["phases"]["teacher"]["seconds"]
    print(f"The linear model: {linear_seconds:.1f} s of {usage.seconds:.1f}.")


def characters(flags: Namespace) -> None:
    """Compare `fast` with scikit-learn on character n-grams, on Korean comments: from 2,000 rows, and from all."""
    sample_folder = write_rows(flags, "korean_hate")
    whole_folder = sample_folder.with_name("korean_hate_all")
    write_jsonl(whole_folder / "train.jsonl", pq.read_table(flags.data / "korean_hate/train.parquet").to_pylist())
    write_jsonl(whole_folder / "test.jsonl", read_test_rows(sample_folder))
    truth = [row["label"] for row in read_test_rows(sample_folder)]
    table_header(
        "Training rows", "`fast`", "scikit-learn, characters", "scikit-learn, words", "`fast` minus characters"
    )
    for rows, folder in {f"{ROWS:,}": sample_folder, "all": whole_folder}.items():
        answers = {}
        for route in ("fast", "characters", "tfidf"):
            fit(flags, folder, route)
            answers[route] = timed_pass(flags, folder, route)["answers"]
        scores = [paired("macro_f1", truth, route_answers) for route_answers in answers.values()]
        table_row(rows, *scores, paired("macro_f1", truth, answers["fast"], answers["characters"]))


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (peers, fits, overview, stages, commands, labels, characters)}
    FLAGS = parse_flags(__doc__, STUDIES)
    FLAGS.runs = FLAGS.runs.resolve()
    STUDIES[FLAGS.study](FLAGS)
