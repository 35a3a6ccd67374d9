"""An LLM as the labeller, and how quickly the labelling page answers on a large pile."""

import json
import os
import random
import signal
import subprocess
import time
from argparse import Namespace
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import psutil
import pyarrow.parquet as pq

from benchmarks.piles import DRAWS, Draw
from benchmarks.processes import TEXTPARE
from benchmarks.runs import command, paired, parse_flags, read_jsonl, table_header, table_row
from benchmarks.tasks import write

LLM = "google/flan-t5-base"
NAMES = "[World, Sports, Business, Sci/Tech]"
CALLS = 400
PILE_ROWS = 100_000
ANSWERS = 300
SECONDS_AN_ANSWER = 0.5  # quicker than a person, so that the learner is never idle


def llm(flags: Namespace) -> None:
    """Compare a `classifier` on AG News, from 400 of the LLM's labels, with asking the LLM about every test row."""

    def labels_from_llm(draw: Draw, name: str, *label_flags: str) -> list[dict[str, Any]]:
        output = draw.folder / f"{name}.jsonl"
        command("label", "--input", draw.pile_file, "--output", output, "--labels", NAMES, "--llm", LLM, *label_flags)
        return read_jsonl(output)

    draws = [Draw.of(flags, "agnews", seed) for seed in DRAWS]
    test_rows = draws[0].test_rows
    truth = [row["label"] for row in test_rows]
    runs = []
    for draw in draws:
        labels_from_llm(draw, f"llm-{CALLS}", f"--max_calls={CALLS}")
        runs.append(draw.fit("classifier", draw.folder / f"llm-{CALLS}.jsonl", with_pile=True))

    test_pile = replace(draws[0], folder=flags.runs / "labelling" / "agnews-test", rows=test_rows)
    asked = labels_from_llm(test_pile, "llm", f"--max_calls={len(test_rows)}", "--random_share=1")
    label_by_text = {row["text"]: row["label"] for row in asked}
    was_asked = [row["text"] in label_by_text for row in test_rows]  # all but the near-copies of another row
    llm_answers = [label_by_text[row["text"]] for row in test_rows if row["text"] in label_by_text]

    def of_asked(values: list[Any]) -> list[Any]:
        return [value for value, keep in zip(values, was_asked, strict=True) if keep]

    table_header(f"On {len(llm_answers):,} test rows", "Macro-F1", "Minus the LLM's")
    table_row("the LLM on every row", paired("macro_f1", of_asked(truth), llm_answers), "")
    for seed, run in enumerate(runs):
        answers = of_asked(run.column("prediction"))
        difference = paired("macro_f1", of_asked(truth), answers, llm_answers)
        table_row(f"draw {seed}", paired("macro_f1", of_asked(truth), answers), difference)


def speed(flags: Namespace) -> None:
    """Time the page's requests on piles of 100,000 texts, each made of halves of two real ones, from an empty cache."""
    table_header("Texts", "MB", "First row, s", "First guess, s", "Next row, ms: median", "99%", "Most", "Peak MiB")
    for name in flags.only or ("agnews", "20news"):
        rows = [row for row in pq.read_table(flags.data / name / "train.parquet").to_pylist() if row["text"].strip()]
        chance = random.Random(0)
        label_by_text = {}
        while len(label_by_text) < PILE_ROWS:
            first, second = chance.sample(rows, 2)
            text = first["text"][: len(first["text"]) // 2] + second["text"][len(second["text"]) // 2 :]
            label_by_text[text] = first["label"]
        pile = write(flags.runs / "labelling" / f"{name}-large.jsonl", [{"text": text} for text in label_by_text])
        output = pile.with_name(f"{name}-large-labels.csv")
        for file in output.parent.glob(f"{output.name}*"):
            file.unlink()
        names = json.dumps(sorted(set(label_by_text.values())))
        figures = _time_page(["--input", pile, "--output", output, "--labels", names], label_by_text)
        table_row(name, f"{pile.stat().st_size / 1e6:.0f}", *figures)


def _time_page(label_flags: list[Any], label_by_text: dict[str, str]) -> list[str]:
    start = time.perf_counter()
    with (
        TemporaryDirectory() as cache,
        subprocess.Popen(
            [*TEXTPARE, "label", "--port=0", *label_flags],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TEXTPARE_CACHE": cache},
        ) as process,
    ):
        assert process.stdout is not None
        connection = HTTPConnection(process.stdout.readline().split("/")[2])

        def post(route: str, **body: Any) -> dict[str, Any]:
            connection.request("POST", route, json.dumps({"tab": "a", **body}), {"Content-Type": "application/json"})
            return json.load(connection.getresponse())["card"]

        card = post("/api/current")
        first_row_seconds = time.perf_counter() - start
        first_guess_seconds = np.nan
        milliseconds = []
        for _ in range(ANSWERS):
            time.sleep(SECONDS_AN_ANSWER)
            label = label_by_text.get(card["texts"][0], next(iter(label_by_text.values())))  # a long text is cut
            sent = time.perf_counter()
            card = post("/api/answer", key=card["key"], version="", chosen_by=card["chosen_by"], label=label)
            milliseconds.append(1000 * (time.perf_counter() - sent))
            if card["guess"] and np.isnan(first_guess_seconds):
                first_guess_seconds = time.perf_counter() - start
        server = psutil.Process(process.pid)
        peak_mib = sum(_peak_mib(member.pid) for member in (server, *server.children(recursive=True)))
        process.send_signal(signal.SIGINT)
        process.communicate()
    latencies = np.percentile(milliseconds, [50, 99, 100])
    return [
        f"{first_row_seconds:.1f}",
        f"{first_guess_seconds:.0f}",
        *(f"{ms:.0f}" for ms in latencies),
        f"{peak_mib:,.0f}",
    ]


def _peak_mib(pid: int) -> float:
    """Return a process's peak resident memory, as Linux reports it."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


STUDIES = {"llm": llm, "speed": speed}

if __name__ == "__main__":
    arguments = parse_flags(__doc__, STUDIES)
    STUDIES[arguments.study](arguments)
