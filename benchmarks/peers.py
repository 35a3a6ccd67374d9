"""textpare and its peers side by side on BBC, each from the raw file to the result in a process of its own. Linux only.

`make peers` builds the environment for SetFit and fastText. Run this on a quiet machine.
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
from dataclasses import asdict
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from benchmarks.peer import EPOCHS, PEERS
from benchmarks.processes import Usage, measure
from benchmarks.runs import paired, parse_flags, table_header, table_row
from benchmarks.speed import BACKBONE, matmul_peak, network_flops
from textpare.storage import read_json, write_json

TRAIN, VALIDATION, PREDICTED = 600, 60, 2000
REPEATS = int(os.environ.get("REPEATS", 3))
PEERS_PYTHON = Path(os.environ.get("PEERS_PYTHON", Path(__file__).parent.parent / ".venv-peers/bin/python"))
OURS = {
    "textpare": [],
    "paper_recipe": ["--data.recipe=rake:20", "--data.blend=false"],
    "textpare_head": ["--data.recipe=head", "--data.blend=false"],
}
EXPORTS = {"export_fp32": [], "export_int8": ["--int8"]}
ROUTES = [
    "stock_full",
    "textpare",
    *EXPORTS,
    "stock_head",
    "paper_recipe",
    "tfidf",
    "fasttext",
    "setfit",
    "setfit_head",
]
ONCE = {"stock_full", "setfit", "setfit_head"}  # on a CPU these are fitted once, which takes many minutes


def split(flags: Namespace) -> list[str]:
    """Write the files, and return the held-out labels. Those rows come first among the ones to predict."""
    rows = list({row["text"]: row for row in pq.read_table(flags.data / "bbc").to_pylist()}.values())
    random.Random(0).shuffle(rows)
    held_out = rows[TRAIN + VALIDATION :]
    files = {"train": rows[:TRAIN], "validation": rows[TRAIN : TRAIN + VALIDATION], "one": held_out[:1]}
    (folder := flags.runs / "peers").mkdir(parents=True, exist_ok=True)
    for name, some in (files | {"predict": (held_out + rows)[:PREDICTED]}).items():
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in some), encoding="utf-8")
    return [row["label"] for row in held_out]


def run_route(home: Path, route: str, repeat: int, *, predicts: bool = True) -> dict[str, Any]:
    """Each fit starts with an empty cache. What has been measured is kept, and not measured again."""
    fits_again = route not in ONCE or shutil.which("nvidia-smi")
    folder = home / f"{route}-{repeat if fits_again else 0}"
    os.environ["TEXTPARE_CACHE"] = str(folder / "cache")
    if route in PEERS:
        python = PEERS_PYTHON if route.startswith(("setfit", "fasttext")) else sys.executable
        program = [python, Path(__file__).with_name("peer.py"), route]
        fit = lambda: measure("fit", home / "train.jsonl", folder, BACKBONE, program=program)  # noqa: E731
        predict = lambda: measure("predict", home / "predict.jsonl", folder, program=program)  # noqa: E731
    else:
        data = [f"--data.{name}={home / name}.jsonl" for name in ("train", "validation")]
        data += ["--data.test_share=0", "--data.refit=false", f"--trainer.max_epochs={EPOCHS}"]
        making = (
            ["fit", *data, *OURS[route], f"--seed_everything={repeat}", f"--run={folder}"]
            if route in OURS
            else ["export", f"--run={home}/textpare-{repeat}", f"--output={folder}", *EXPORTS[route]]
        )
        files = [f"--input={home}/predict.jsonl", f"--output={folder}/answers.jsonl", "--overwrite"]
        fit, predict = (lambda: measure(*making)), (lambda: measure("predict", f"--run={folder}", *files))
    if not (home / f"{folder.name}-fit.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
    found: dict[str, Any] = {"folder": folder, "fit": kept(home / f"{folder.name}-fit.json", fit)}
    if predicts:
        found["predict"] = kept(home / f"{route}-{repeat}-predict.json", predict)
        lines = (folder / "answers.jsonl").read_text(encoding="utf-8").split("\n")
        found["answers"] = [json.loads(line)["prediction"] for line in lines if line]
    return found


def kept(path: Path, run: Callable[[], Usage]) -> dict[str, float]:
    if not path.exists():
        write_json(path, asdict(run()))
    return read_json(path)


def middle(values: list[float], digits: int = 1) -> str:
    ends = f" ({min(values):,.{digits}f} to {max(values):,.{digits}f})" * (len(values) > 1)
    return f"{statistics.median(values):,.{digits}f}{ends}"


def training_seconds(run: dict[str, Any]) -> float:
    return float(read_json(run["folder"] / "resources.json")["phases"]["training"]["seconds"])


def routes(flags: Namespace) -> None:
    """--only takes routes. An export's fit is the time to export; macro-F1 is the first repeat's."""
    truth, home = split(flags), flags.runs / "peers"
    if not PEERS_PYTHON.exists() and {"setfit", "setfit_head", "fasttext"} & set(flags.only or ROUTES):
        raise SystemExit("Run `make peers` first, or name other routes with --only.")
    runs: dict[str, list[dict[str, Any]]] = {route: [] for route in flags.only or ROUTES}
    for repeat in range(REPEATS):
        for route in runs:
            runs[route].append(run_route(home, route, repeat))
    first = next(iter(runs))

    def figures(route: str, stage: str, name: str) -> list[float]:
        found = {run["folder"]: run for run in runs[route]}.values() if stage == "fit" else runs[route]
        return [run[stage][name] for run in found]

    def ratio(route: str, stage: str) -> str:
        theirs, ours = (statistics.median(figures(name, stage, "seconds")) for name in (first, route))
        return f"{theirs / ours:.1f}×"

    table_header(
        "Route",
        "Macro-F1",
        f"Minus {first}",
        "Fit s",
        "Faster",
        "Fit MiB",
        "Documents a second",
        "Faster",
        "Predict MiB",
    )
    answers = {route: found[0]["answers"][: len(truth)] for route, found in runs.items()}
    for route in runs:
        table_row(
            route,
            paired("macro_f1", truth, answers[route]),
            paired("macro_f1", truth, answers[route], answers[first]) * (route != first),
            middle(figures(route, "fit", "seconds")),
            ratio(route, "fit"),
            f"{max(figures(route, 'fit', 'peak_mib')):,.0f}",
            middle([PREDICTED / seconds for seconds in figures(route, "predict", "seconds")]),
            ratio(route, "predict"),
            f"{max(figures(route, 'predict', 'peak_mib')):,.0f}",
        )
    if {"textpare", *EXPORTS} <= set(runs):
        print(f"\nint8 minus fp32: {paired('macro_f1', truth, answers['export_int8'], answers['export_fp32'])}")
        _details(home, runs)


def _details(home: Path, runs: dict[str, list[dict[str, Any]]]) -> None:
    for route in EXPORTS:
        files = [f"--input={home}/one.jsonl", f"--output={home}/one.csv", "--overwrite"]
        seconds = [measure("predict", "--run", runs[route][0]["folder"], *files).seconds for _ in range(5)]
        print(f"One row from process start, {route}: {middle(seconds, 2)} s")
    tokens = read_json(runs["textpare"][0]["folder"] / "metrics.json")["data/mean_tokens"]
    with get_context("spawn").Pool(1) as process:
        peak, forward = process.apply(matmul_peak), process.apply(network_flops, (tokens,))
    # The upper half of the layers also has a backward pass, which costs twice their forward one.
    training = 2 * forward * TRAIN * EPOCHS / statistics.median(map(training_seconds, runs["textpare"]))
    predicting = forward * PREDICTED / statistics.median(run["predict"]["seconds"] for run in runs["export_fp32"])
    print(f"The fp32 peak is {peak / 1e9:,.0f} GFLOP/s.")
    print(f"Training reaches {training / peak:.0%} of it, and a whole fp32 predict {predicting / peak:.0%}.")


def throughput(flags: Namespace) -> None:
    """The training loop alone, at the same 64 tokens, batch size and trainable weights, with our callbacks on."""
    split(flags)
    names = ("stock_like_ours", "textpare_head")
    runs = [
        [run_route(flags.runs / "peers", name, repeat, predicts=False) for name in names] for repeat in range(REPEATS)
    ]
    table_header("Loop", "Rows a second")
    for name, found in zip(names, zip(*runs, strict=True), strict=True):
        table_row(name, middle([TRAIN * EPOCHS / training_seconds(run) for run in found]))


def gpu(flags: Namespace) -> None:
    """The routes, then bert-base with the paper's settings: bf16 against fp32, 64 tokens against 512, and NVML's peak
    against nvidia-smi's. It needs a GPU that nothing else uses."""
    if not shutil.which("nvidia-smi"):
        raise SystemExit("This needs an NVIDIA GPU.")
    routes(flags)
    table_header("Precision", "Recipe", "Training s", "Reserved MiB", "NVML MiB", "nvidia-smi MiB", "Saved")
    for precision in ("32-true", "bf16-mixed"):
        full = None
        for recipe in ("full", "rake:20"):
            shutil.rmtree(run := flags.runs / "gpu" / f"{precision}-{recipe[:4]}", ignore_errors=True)
            query = ["--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=200"]
            with subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True) as watcher:
                try:
                    settings = [f"--data.recipe={recipe}", f"--trainer.precision={precision}", "--trainer.max_epochs=1"]
                    measure(
                        "fit",
                        "--config=paper/minimization",
                        "--data.train",
                        flags.data / "bbc",
                        *settings,
                        "--run",
                        run,
                    )
                finally:
                    watcher.terminate()
                seen = max(int(word) for word in watcher.communicate()[0].split() if word.isdecimal())
            used = read_json(run / "resources.json")
            reserved, nvml = used["peak_gpu_reserved_mb"], used["peak_gpu_nvml_device_mb"]
            full = full or nvml
            seconds = used["phases"]["training"]["seconds"]
            table_row(
                precision,
                recipe,
                f"{seconds:.1f}",
                f"{reserved:,.0f}",
                f"{nvml:,.0f}",
                f"{seen:,}",
                f"{1 - nvml / full:.0%}",
            )


if __name__ == "__main__":
    STUDIES = {"routes": routes, "throughput": throughput, "gpu": gpu}
    FLAGS = parse_flags(__doc__, STUDIES)
    FLAGS.runs = FLAGS.runs.resolve()
    STUDIES[FLAGS.study](FLAGS)
