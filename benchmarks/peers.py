"""textpare and its peers side by side on BBC, each from the raw file to the result in a process of its own. Linux only.

A route is one way to get from the file to the answers: a peer, textpare with some flags, or an export.
`make peers` builds the environments for SetFit and fastText. Run this on a quiet machine.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks.peer import EPOCHS, PEERS
from benchmarks.processes import Usage, measure
from benchmarks.runs import paired, parse_flags, table_header, table_row
from benchmarks.speed import BACKBONE, matmul_peak, network_flops
from textpare.storage import read_json, write_json

TRAIN_ROWS = 600
VALIDATION_ROWS = 60
PREDICTED_ROWS = 2000
REPEATS = int(os.environ.get("REPEATS", 3))
PEERS_PYTHON = Path(os.environ.get("PEERS_PYTHON", Path(__file__).parent.parent / ".venv-peers/bin/python"))
SETFIT_PYTHON = Path(os.environ.get("SETFIT_PYTHON", Path(__file__).parent.parent / ".venv-setfit/bin/python"))
PYTHONS = {"fasttext": PEERS_PYTHON, "setfit": SETFIT_PYTHON, "setfit_head": SETFIT_PYTHON}
OURS = {
    "textpare": [],
    "fast": ["--config=fast"],
    "paper_recipe": ["--data.recipe=rake:20", "--data.blend=false"],
    "textpare_head": ["--data.recipe=head", "--data.blend=false"],
}
EXPORTS = {"export_fp32": [], "export_int8": ["--int8"]}
ROUTES = [
    "stock_full",
    "textpare",
    *EXPORTS,
    "fast",
    "stock_head",
    "paper_recipe",
    "tfidf",
    "fasttext",
    "setfit",
    "setfit_head",
]
FITTED_ONCE = {"stock_full", "setfit", "setfit_head"}  # on a CPU, where each fit of these takes many minutes


@dataclass(frozen=True)
class RouteRun:
    """One repeat of a route. `fit` and `predict` have the fields of a `Usage`."""

    folder: Path
    fit: dict[str, float]
    predict: dict[str, float]
    answers: list[str]


def write_splits(flags: Namespace) -> list[str]:
    """Write the files, and return the held-out labels. Those rows come first among the ones to predict."""
    row_by_text = {row["text"]: row for row in pq.read_table(flags.data / "bbc").to_pylist()}
    rows = list(row_by_text.values())
    random.Random(0).shuffle(rows)
    held_out = rows[TRAIN_ROWS + VALIDATION_ROWS :]
    rows_by_file = {
        "train": rows[:TRAIN_ROWS],
        "validation": rows[TRAIN_ROWS : TRAIN_ROWS + VALIDATION_ROWS],
        "one": held_out[:1],
        "predict": (held_out + rows)[:PREDICTED_ROWS],
    }
    folder = flags.runs / "peers"
    folder.mkdir(parents=True, exist_ok=True)
    for name, file_rows in rows_by_file.items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in file_rows), encoding="utf-8")
    return [row["label"] for row in held_out]


def run_route(home: Path, route: str, repeat: int, *, predicts: bool = True) -> RouteRun:
    """Fit a route with an empty cache, and predict with it. What has been measured before is not measured again."""
    fits_again = route not in FITTED_ONCE or shutil.which("nvidia-smi")
    folder = home / f"{route}-{repeat if fits_again else 0}"
    os.environ["TEXTPARE_CACHE"] = str(folder / "cache")
    if route in PEERS:
        program = [PYTHONS.get(route, sys.executable), Path(__file__).with_name("peer.py"), route]
        fit = partial(measure, "fit", home / "train.jsonl", folder, BACKBONE, program=program)
        predict = partial(measure, "predict", home / "predict.jsonl", folder, program=program)
    else:
        files = [f"--input={home}/predict.jsonl", f"--output={folder}/answers.jsonl", "--overwrite"]
        fit = partial(measure, *_fit_arguments(home, route, repeat, folder))
        predict = partial(measure, "predict", f"--run={folder}", *files)

    fit_record = home / f"{folder.name}-fit.json"
    if not fit_record.exists():
        shutil.rmtree(folder, ignore_errors=True)
    fit_usage = kept(fit_record, fit)
    if not predicts:
        return RouteRun(folder, fit_usage, predict={}, answers=[])
    predict_usage = kept(home / f"{route}-{repeat}-predict.json", predict)
    lines = (folder / "answers.jsonl").read_text(encoding="utf-8").split("\n")
    answers = [json.loads(line)["prediction"] for line in lines if line]
    return RouteRun(folder, fit_usage, predict_usage, answers)


def _fit_arguments(home: Path, route: str, repeat: int, folder: Path) -> list[str]:
    """Return the textpare command that makes a route's model: a fit, or an export of this repeat's default fit."""
    if route in EXPORTS:
        return ["export", f"--run={home}/textpare-{repeat}", f"--output={folder}", *EXPORTS[route]]
    settings = [f"--data.{name}={home / name}.jsonl" for name in ("train", "validation")]
    settings += ["--data.test_share=0", "--data.refit=false"]
    if route != "fast":
        settings.append(f"--trainer.max_epochs={EPOCHS}")
    return ["fit", *settings, *OURS[route], f"--seed_everything={repeat}", f"--run={folder}"]


def kept(path: Path, run: Callable[[], Usage | dict[str, Any]]) -> dict[str, Any]:
    """Return the measurement saved in `path`. If there is none yet, `run` makes it."""
    if not path.exists():
        measured = run()
        write_json(path, measured if isinstance(measured, dict) else asdict(measured))
    return read_json(path)


def middle(values: list[float], digits: int = 1) -> str:
    """Format the median of the values and, if there are several, their range."""
    text = f"{statistics.median(values):,.{digits}f}"
    if len(values) > 1:
        text += f" ({min(values):,.{digits}f} to {max(values):,.{digits}f})"
    return text


def training_seconds(run: RouteRun) -> float:
    return float(read_json(run.folder / "resources.json")["phases"]["training"]["seconds"])


def routes(flags: Namespace) -> None:
    """Compare each route with the first. --only takes routes.

    An export's fit time is the time to export. The macro-F1 is the first repeat's.
    """
    truth = write_splits(flags)
    home = flags.runs / "peers"
    if not all(PYTHONS[route].exists() for route in PYTHONS.keys() & set(flags.only or ROUTES)):
        raise SystemExit("Run `make peers` first, or name other routes with --only.")
    runs: dict[str, list[RouteRun]] = {route: [] for route in flags.only or ROUTES}
    for repeat in range(REPEATS):
        for route in runs:
            runs[route].append(run_route(home, route, repeat))
    reference = next(iter(runs))

    def figures(route: str, stage: str, name: str) -> list[float]:
        if stage == "predict":
            return [run.predict[name] for run in runs[route]]
        fit_by_folder = {run.folder: run.fit for run in runs[route]}  # a fit that the repeats share counts once
        return [fit[name] for fit in fit_by_folder.values()]

    def speedup(route: str, stage: str) -> str:
        reference_seconds = statistics.median(figures(reference, stage, "seconds"))
        seconds = statistics.median(figures(route, stage, "seconds"))
        return f"{reference_seconds / seconds:.1f}×"

    table_header(
        "Route",
        "Macro-F1",
        f"Minus {reference}",
        "Fit s",
        "Faster",
        "Fit MiB",
        "Documents a second",
        "Faster",
        "Predict MiB",
    )
    answers = {route: repeats[0].answers[: len(truth)] for route, repeats in runs.items()}
    for route in runs:
        table_row(
            route,
            paired("macro_f1", truth, answers[route]),
            "" if route == reference else paired("macro_f1", truth, answers[route], answers[reference]),
            middle(figures(route, "fit", "seconds")),
            speedup(route, "fit"),
            f"{max(figures(route, 'fit', 'peak_mib')):,.0f}",
            middle([PREDICTED_ROWS / seconds for seconds in figures(route, "predict", "seconds")]),
            speedup(route, "predict"),
            f"{max(figures(route, 'predict', 'peak_mib')):,.0f}",
        )
    if {"textpare", *EXPORTS} <= set(runs):
        print(f"\nint8 minus fp32: {paired('macro_f1', truth, answers['export_int8'], answers['export_fp32'])}")
        _print_start_up_times(home, runs)
        _print_share_of_peak(runs)


def _print_start_up_times(home: Path, runs: dict[str, list[RouteRun]]) -> None:
    for route in EXPORTS:
        files = [f"--input={home}/one.jsonl", f"--output={home}/one.csv", "--overwrite"]
        seconds = [measure("predict", "--run", runs[route][0].folder, *files).seconds for _ in range(5)]
        print(f"One row from process start, {route}: {middle(seconds, 2)} s")


def _print_share_of_peak(runs: dict[str, list[RouteRun]]) -> None:
    """Print how near training and prediction come to the machine's best rate of matrix products."""
    tokens = read_json(runs["textpare"][0].folder / "metrics.json")["data/mean_tokens"]
    with get_context("spawn").Pool(1) as process:
        peak = process.apply(matmul_peak)
        forward_flops = process.apply(network_flops, (tokens,))
    # The upper half of the layers also has a backward pass, which costs twice their forward one.
    training = 2 * forward_flops * TRAIN_ROWS * EPOCHS / statistics.median(map(training_seconds, runs["textpare"]))
    predict_seconds = statistics.median(run.predict["seconds"] for run in runs["export_fp32"])
    predicting = forward_flops * PREDICTED_ROWS / predict_seconds
    print(f"The fp32 peak is {peak / 1e9:,.0f} GFLOP/s.")
    print(f"Training reaches {training / peak:.0%} of it, and a whole fp32 predict {predicting / peak:.0%}.")


def throughput(flags: Namespace) -> None:
    """Time the training loop alone, at the same 64 tokens, batch size and trainable weights, with our callbacks on."""
    write_splits(flags)
    runs: dict[str, list[RouteRun]] = {"stock_like_ours": [], "textpare_head": []}
    for repeat in range(REPEATS):
        for route in runs:
            runs[route].append(run_route(flags.runs / "peers", route, repeat, predicts=False))
    table_header("Loop", "Rows a second")
    for route, repeats in runs.items():
        table_row(route, middle([TRAIN_ROWS * EPOCHS / training_seconds(run) for run in repeats]))


def gpu(flags: Namespace) -> None:
    """Run the routes, and then bert-base with the paper's settings, on a GPU that nothing else uses.

    It compares bf16 with fp32, 64 tokens with 512, and NVML's peak memory with nvidia-smi's.
    """
    if not shutil.which("nvidia-smi"):
        raise SystemExit("This needs an NVIDIA GPU.")
    routes(flags)
    table_header("Precision", "Recipe", "Training s", "Reserved MiB", "NVML MiB", "nvidia-smi MiB", "Saved")
    for precision in ("32-true", "bf16-mixed"):
        full_length_mib = None
        for recipe in ("full", "rake:20"):
            run = flags.runs / "gpu" / f"{precision}-{recipe[:4]}"
            shutil.rmtree(run, ignore_errors=True)
            fit = ["fit", "--config=paper/minimization", "--data.train", flags.data / "bbc"]
            settings = [f"--data.recipe={recipe}", f"--trainer.precision={precision}", "--trainer.max_epochs=1"]
            nvidia_smi_mib = _nvidia_smi_peak(*fit, *settings, "--run", run)
            resources = read_json(run / "resources.json")
            nvml_mib = resources["peak_gpu_nvml_device_mb"]
            full_length_mib = full_length_mib or nvml_mib
            table_row(
                precision,
                recipe,
                f"{resources['phases']['training']['seconds']:.1f}",
                f"{resources['peak_gpu_reserved_mb']:,.0f}",
                f"{nvml_mib:,.0f}",
                f"{nvidia_smi_mib:,}",
                f"{1 - nvml_mib / full_length_mib:.0%}",
            )


def _nvidia_smi_peak(*arguments: object) -> int:
    """Run a textpare command, and return the most MiB that nvidia-smi saw in use meanwhile."""
    query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=200"]
    with subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True) as watcher:
        try:
            measure(*arguments)
        finally:
            watcher.terminate()
        output, _ = watcher.communicate()
    return max(int(word) for word in output.split() if word.isdecimal())


if __name__ == "__main__":
    STUDIES = {"routes": routes, "throughput": throughput, "gpu": gpu}
    FLAGS = parse_flags(__doc__, STUDIES)
    FLAGS.runs = FLAGS.runs.resolve()
    STUDIES[FLAGS.study](FLAGS)
