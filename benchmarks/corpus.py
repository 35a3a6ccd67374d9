"""The preset `fast` on much text: a corpus of 500 MB, a fit on 100,000 rows, and its kernels against a mere scan.

Linux only, on a quiet machine.
"""

import filecmp
import json
import random
import shutil
import subprocess
import time
from argparse import Namespace
from collections import Counter
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import textpare
from benchmarks.cascade import fit, write_jsonl, write_rows
from benchmarks.other_commit import programs
from benchmarks.processes import TEXTPARE, measure
from benchmarks.runs import Run, parse_flags, table_header, table_row
from textpare import compiling

PARTS = 10
ROWS_A_PART = 38_200  # of IMDB, which makes 50 MB of text
FIT_ROWS = 100_000
FIT_DATASETS = ("imdb", "emotion", "agnews", "20news")


def _all_rows(flags: Namespace, name: str) -> list[dict[str, Any]]:
    return pq.read_table(flags.data / name).to_pylist()


def _write_corpus(flags: Namespace) -> dict[str, Path]:
    """Write IMDB's reviews, over and over, as parts in each format. Return the folders by their outputs' extension."""
    folders = {suffix: flags.runs / "corpus" / suffix for suffix in ("parquet", "jsonl")}
    texts = cycle(row["text"] for row in _all_rows(flags, "imdb"))
    for part in range(PARTS):
        rows = [{"id": part * ROWS_A_PART + row, "text": text} for row, text in enumerate(islice(texts, ROWS_A_PART))]
        last_file = folders["jsonl"] / f"part-{part}.jsonl.zst"
        if not last_file.exists():
            for folder in folders.values():
                folder.mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.Table.from_pylist(rows), folders["parquet"] / f"part-{part}.parquet")
            with pa.CompressedOutputStream(str(last_file), "zstd") as file:
                file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    return folders


def predict(flags: Namespace) -> None:
    """Time whole commands. Then kill one midway, repeat it, and compare its output with an unbroken one's."""
    home = write_rows(flags, "imdb")
    table_header("Program", "Input", "Output", "Seconds", "Peak MiB")
    for suffix, folder in _write_corpus(flags).items():
        cases = [("textpare", folder, f"{suffix}-whole/"), ("textpare", min(folder.iterdir()), f"{suffix}-one/")]
        cases += [(name, folder, f"{name}.{suffix}") for name in programs(flags)]
        for name, source, output in cases:
            route = "fast" if name == "textpare" else "beside_fast"
            fit(flags, home, route)
            shutil.rmtree(folder.with_name(output.rstrip("/")), ignore_errors=True)
            files = ["--input", source, "--output", f"{folder.parent}/{output}", "--overwrite"]
            program = programs(flags)[name]
            usage = measure("predict", "--run", home / route, *files, program=program, check=name == "textpare")
            seconds = "failed" if usage.status else f"{usage.seconds:.1f}"  # an old commit may not read the format
            table_row(name, source.name, output, seconds, f"{usage.peak_mib:,.0f}")

        resumed = folder.with_name(f"{suffix}-resumed")
        finished_count = _kill_and_repeat(["--run", home / "fast", "--input", folder], resumed)
        names = [file.name for file in folder.iterdir()]
        same, _, _ = filecmp.cmpfiles(resumed, folder.with_name(f"{suffix}-whole"), names, shallow=False)
        print(f"Killed after {finished_count} parts and repeated: {len(same)} of {len(names)} parts are the same.")


def _kill_and_repeat(arguments: list[object], output: Path) -> int:
    """Return how many parts were there when the first command was killed."""
    shutil.rmtree(output, ignore_errors=True)
    arguments = ["predict", *arguments, "--output", f"{output}/"]
    with subprocess.Popen(list(map(str, [*TEXTPARE, *arguments]))) as process:
        while len(list(output.glob("part-*"))) < PARTS // 2 or not list(output.glob(".*.partial")):
            if process.poll() is not None:
                raise SystemExit("The command ended before it could be killed.")
            time.sleep(0.01)
        process.kill()
    finished_count = len(list(output.glob("part-*")))
    measure(*arguments)
    return finished_count


def large_fit(flags: Namespace) -> None:
    """Time `fit --config fast` on four datasets pooled, with their 32 labels."""
    rows = [row for name in FIT_DATASETS for row in _all_rows(flags, name) if row["text"].strip()]
    train = flags.runs / "corpus" / "train.jsonl"
    write_jsonl(train, random.Random(0).sample(rows, FIT_ROWS))
    table_header("Program", "Seconds", "Peak MiB", "Test macro-F1")
    for name, program in programs(flags).items():
        run = train.with_name(f"fit-{name}")
        shutil.rmtree(run, ignore_errors=True)
        usage = measure("fit", "--config=fast", "--data.train", train, "--run", run, program=program)
        table_row(name, f"{usage.seconds:.0f}", f"{usage.peak_mib:,.0f}", Run(run).figure("test/macro_f1"))


def kernels(flags: Namespace) -> None:
    """Time each kernel on IMDB's test reviews, and NumPy's count of their spaces. Set OMP_NUM_THREADS=1."""
    home = write_rows(flags, "imdb")
    fit(flags, home, "fast")
    model = textpare.load(home / "fast")
    model.predict_columns(["A first text."])
    texts = pq.read_table(flags.data / "imdb/test.parquet")["text"].to_pylist()
    content = np.frombuffer("".join(texts).encode(), np.uint8)
    seconds = Counter[str]()

    def timed_call(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = kernel.compiled(*arguments, **keywords)
        seconds[kernel.function.__name__] += time.perf_counter() - start
        return result

    compiling.Kernel.__call__ = timed_call
    start = time.perf_counter()
    model.predict_columns(texts)
    whole_seconds = time.perf_counter() - start
    start = time.perf_counter()
    for block in np.array_split(content, len(content) // 2**18):
        np.count_nonzero(block == ord(" "))
    scan_seconds = time.perf_counter() - start

    table_header("Step", "Nanoseconds a byte", "MB a second")
    steps = {"a scan": scan_seconds, "the whole call": whole_seconds, "all kernels": seconds.total()}
    for name, step_seconds in [*steps.items(), *seconds.most_common(8)]:
        table_row(name, f"{1e9 * step_seconds / len(content):.2f}", f"{len(content) / step_seconds / 1e6:,.0f}")


if __name__ == "__main__":
    STUDIES = {study.__name__: study for study in (predict, large_fit, kernels)}
    FLAGS = parse_flags(__doc__, STUDIES)
    FLAGS.runs = FLAGS.runs.resolve()
    STUDIES[FLAGS.study](FLAGS)
