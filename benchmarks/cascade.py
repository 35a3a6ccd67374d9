"""Quality against speed on five datasets: textpare, its first release, and the peers. Linux only.

`make peers` builds the environment for fastText and Model2Vec. Run this in a clone, on a quiet machine.
"""

import json
import random
import statistics
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.peers import PEERS_PYTHON, REPEATS, kept, middle
from benchmarks.processes import TEXTPARE, measure
from benchmarks.runs import paired, parse_flags, table_header, table_row
from benchmarks.speed import BACKBONE
from textpare.storage import read_json, write_json
from textpare.tasks.classes import Classification

DATASETS = ("bbc", "imdb", "20news", "agnews", "banking77")
RELEASE = "dbbe987"
ROWS, BBC_ROWS = 2000, 1000
TITLES = {
    "int8": "textpare, int8 export",
    "default": "textpare, torch",
    "fast": "textpare `fast`",
    "release_int8": "first release, int8 export",
    "tfidf": "scikit-learn",
    "fasttext": "fastText",
    "model2vec": "Model2Vec",
}
PEER = Path(__file__).with_name("peer.py")


def write_rows(flags: Namespace, name: str) -> Path:
    """Distinct texts, from the published splits where there are some."""

    def distinct(path: Path) -> list[dict[str, str]]:
        rows = list({row["text"]: row for row in pq.read_table(path).to_pylist() if row["text"].strip()}.values())
        return random.Random(0).sample(rows, len(rows))

    if name == "bbc":
        rows = distinct(flags.data / name)
        splits = {"train": rows[:BBC_ROWS], "test": rows[BBC_ROWS:]}
    else:
        splits = {split: distinct(flags.data / name / f"{split}.parquet")[:ROWS] for split in ("train", "test")}
    (home := flags.runs / "cascade" / name).mkdir(parents=True, exist_ok=True)
    for split, rows in (splits | {"one": splits["test"][:1], "tenfold": 10 * splits["test"]}).items():
        (home / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return home


def release(flags: Namespace) -> list[object]:
    """What goes before a command, for it to run with the first release."""
    site = flags.runs / "cascade" / RELEASE
    if not site.exists():
        (site / "textpare").mkdir(parents=True)
        for parts in (
            [f"{RELEASE}:src/textpare"],
            [RELEASE, "callbacks", "commands", "configs", "datamodules", "lightning_modules"],
        ):
            archive = subprocess.check_output(["git", "archive", *parts], cwd=PEER.parent.parent)
            subprocess.run(["tar", "-x", "-C", site / "textpare"], input=archive, check=True)
    return ["env", f"PYTHONPATH={site}"]


def python_for(flags: Namespace, route: str) -> list[object]:
    if route in ("fasttext", "model2vec", "distilled"):
        return [PEERS_PYTHON]
    return [*(release(flags) if route.startswith("release") else ()), sys.executable]


def fit(flags: Namespace, home: Path, route: str) -> float:
    """The seconds from the file to a saved model, imports included; for an export, those of the fit that it is of.
    Both versions train in fp32, where the first would otherwise choose a slower bf16 on some CPUs."""
    folder, program = home / route, [*python_for(flags, route), TEXTPARE[1]]
    if route.endswith("int8"):
        source = "release" if route.startswith("release") else "default"
        seconds = fit(flags, home, source)
        kept(
            home / f"{route}.json",
            lambda: measure("export", "--run", home / source, "--output", folder, "--int8", program=program),
        )
        return seconds
    if route in ("default", "fast", "release"):
        arguments = ["fit", "--config", "fast" if route == "fast" else "classifier", "--run", folder]
        arguments += [f"--data.train={home}/train.jsonl", "--data.test_share=0", "--trainer.precision=32-true"]
    else:
        if route == "model2vec":
            fit(flags, home.with_name(DATASETS[0]), "distilled")
        backbone = home.with_name(DATASETS[0]) / "distilled" if route == "model2vec" else BACKBONE
        program, arguments = [*python_for(flags, route), PEER], [route, "fit", home / "train.jsonl", folder, backbone]
    return kept(home / f"{route}.json", lambda: measure(*arguments, program=program))["seconds"]


def timed(flags: Namespace, home: Path, route: str) -> dict[str, Any]:
    peer = route if route in ("tfidf", "fasttext", "model2vec") else "saved"
    command = [*python_for(flags, route), PEER, peer, "time", home / "test.jsonl", home / route]
    return dict(json.loads(subprocess.check_output(list(map(str, command))).splitlines()[-1]))


def fits(flags: Namespace) -> None:
    """Only fit. --only takes routes."""
    for name in DATASETS:
        for route in flags.only or TITLES:
            table_row(name, route, f"{fit(flags, write_rows(flags, name), route):.1f}")


def peers(flags: Namespace) -> None:
    """Documents a second are those of a loaded model's first pass over the test rows, in a new process each time."""
    routes, results = flags.only or list(TITLES), dict[str, dict[str, Any]]()
    for name in DATASETS:
        home = write_rows(flags, name)
        truth = [json.loads(line)["label"] for line in (home / "test.jsonl").read_text(encoding="utf-8").splitlines()]
        seconds = {route: fit(flags, home, route) for route in routes}
        passes: dict[str, list[dict[str, Any]]] = {route: [] for route in routes}
        for route in [route for repeat in range(REPEATS) for route in routes if route != "default" or not repeat]:
            passes[route].append(timed(flags, home, route))
        print(f"\n{name}: {len(truth):,} test rows\n")
        table_header("Route", "Macro-F1", "Minus scikit-learn", "Documents a second", "Fit s")
        for route, found in passes.items():
            answers, speeds = found[0]["answers"], [len(truth) / one["seconds"] for one in found]
            gain = paired("macro_f1", truth, answers, passes["tfidf"][0]["answers"]) if route != "tfidf" else ""
            table_row(
                TITLES[route], paired("macro_f1", truth, answers), gain, middle(speeds, 0), f"{seconds[route]:.0f}"
            )
            score = Classification().metrics(truth, answers)["macro_f1"]
            results.setdefault(route, {})[name] = {
                "f1": score,
                "speed": statistics.median(speeds),
                "fit": seconds[route],
                "truth": truth,
                "answers": answers,
            }
    write_json(flags.runs / "cascade" / "results.json", results)
    overview(flags)


def overview(flags: Namespace) -> None:
    """The means of what `peers` measured, and their plot."""
    from matplotlib.figure import Figure

    results, figure = read_json(flags.runs / "cascade" / "results.json"), Figure((7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    print()
    table_header(
        "Route", "Mean macro-F1", "Minus scikit-learn", "Minus the first release", "Documents a second", "Fit s"
    )
    for route, found in results.items():
        score = statistics.mean(one["f1"] for one in found.values())
        speed, seconds = (statistics.geometric_mean(one[name] for one in found.values()) for name in ("speed", "fit"))
        gains = [
            _mean_gain(found, results[other]) if other in results and other != route else ""
            for other in ("tfidf", "release_int8")
        ]
        table_row(TITLES[route], f"{score:.3f}", *gains, f"{speed:,.0f}", f"{seconds:.0f}")
        axes.scatter(speed, score, s=60, color="#c2410c" if TITLES[route].startswith("textpare") else "#475569")
        above = route != "default"
        axes.annotate(
            TITLES[route].replace("`", "").replace("first release, int8 export", "first release, int8"),
            (speed, score),
            xytext=(0, 8 if above else -15),
            textcoords="offset points",
            ha="center",
        )
    axes.set(xscale="log", xlabel="Documents a second on two CPU cores (geometric mean)", ylabel="Macro-F1 (mean)")
    axes.set_title("BBC, IMDB, 20 Newsgroups, AG News and Banking77")
    axes.margins(0.15)
    axes.grid(alpha=0.25)
    figure.savefig(flags.runs / "cascade" / "quality-and-speed.png", dpi=110)


def _mean_gain(first: dict[str, Any], second: dict[str, Any]) -> str:
    """Each dataset's rows are resampled by themselves."""
    from benchmarks.runs import spread
    from textpare.tasks.metrics import resample

    gains = []
    for seed, (name, one) in enumerate(first.items()):
        measures = {
            key: Classification().measures(one["truth"], route[name]["answers"])["macro_f1"]
            for key, route in (("a", first), ("b", second))
        }
        found = resample(measures, len(one["truth"]))
        gains.append(np.random.default_rng(seed).permutation(found["a"] - found["b"]))
    gain = statistics.mean(one["f1"] - second[name]["f1"] for name, one in first.items())
    return spread(gain, *np.percentile(np.mean(gains, axis=0), [2.5, 97.5]), sign="+")


def stages(flags: Namespace) -> None:
    """What the cascade sends and costs, and how well calibrated each side of it is, with the int8 export."""
    import textpare
    from textpare.tasks.counts import calibration_error

    table_header("Dataset", "Sent", "Against sending all", "Kept: confidence, accuracy, error", "Sent: the same")
    for name in DATASETS:
        fit(flags, home := write_rows(flags, name), "int8")
        rows = [json.loads(line) for line in (home / "test.jsonl").read_text(encoding="utf-8").splitlines()]
        model, truth, sides = textpare.load(home / "int8"), [row["label"] for row in rows], []
        found, full = (model.predict(rows, cascade=cascade) for cascade in (True, False))
        for stage in ("linear", "network"):
            side = [
                (one, one.prediction == label) for one, label in zip(found, truth, strict=True) if one.stage == stage
            ]
            if side:
                answers, right = [one for one, _ in side], np.array([right for _, right in side])
                error = calibration_error(answers, right)["calibration_error"]
                sides.append(
                    f"{np.mean([one.confidence or 0 for one in answers]):.3f}, {right.mean():.3f}, {error:.3f}"
                )
        cost = paired("macro_f1", truth, *([one.prediction for one in some] for some in (found, full)))
        table_row(name, f"{np.mean([one.stage == 'network' for one in found]):.1%}", cost, *sides)


def commands(flags: Namespace) -> None:
    """Whole `predict` commands on IMDB: one row from a cold start, and the test rows once and ten times."""
    home = write_rows(flags, "imdb")
    table_header("Model", "One row s", "2,000 rows s", "MiB", "20,000 rows s", "MiB")
    for route in flags.only or ("release_int8", "int8", "fast"):
        fit(flags, home, route)

        def run(rows: str, route: str = route) -> Any:
            files = [f"--input={home}/{rows}.jsonl", f"--output={home}/answers.csv", "--overwrite"]
            return measure("predict", "--run", home / route, *files, program=[*python_for(flags, route), TEXTPARE[1]])

        cells = [middle([run("one").seconds for _ in range(5)], 2)]
        for used in map(run, ("test",) if route.startswith("release") else ("test", "tenfold")):
            cells += [f"{used.seconds:.1f}", f"{used.peak_mib:,.0f}"]
        table_row(TITLES[route], *cells)


def labels(flags: Namespace) -> None:
    """`fast` on 5,000 of Banking77's rows, each of its intents split by a marker word into 13, for 1,000 labels."""
    rows = random.Random(0).sample(pq.read_table(flags.data / "banking77/train.parquet").to_pylist(), 5000)
    rows.sort(key=lambda row: row["label"])
    lines = [{"text": f"{row['text']} marker{at // 5 % 13}", "label": f"label{at // 5}"} for at, row in enumerate(rows)]
    (home := flags.runs / "cascade").mkdir(parents=True, exist_ok=True)
    (home / "labels.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
    run = home / f"labels-{time.time_ns()}"
    used = measure("fit", "--config=fast", "--data.train", home / "labels.jsonl", "--data.test_share=0", "--run", run)
    print(
        f"The teacher: {read_json(run / 'resources.json')['phases']['teacher']['seconds']:.1f} s of {used.seconds:.1f}."
    )


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (peers, fits, overview, stages, commands, labels)}
    FLAGS = parse_flags(__doc__, STUDIES)
    FLAGS.runs = FLAGS.runs.resolve()
    STUDIES[FLAGS.study](FLAGS)
