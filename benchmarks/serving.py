"""A served model against scikit-learn, under a long load, and on a cluster. Linux only, on a quiet machine."""

import asyncio
import filecmp
import json
import os
import random
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, cycle, repeat
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import textpare
from benchmarks.cascade import PEER, write_rows
from benchmarks.load import Exchange, client, free_port, post, running
from benchmarks.processes import TEXTPARE, measure
from benchmarks.runs import Run, command, parse_flags, table_header, table_row

CLIENTS, ROUNDS, ROUND_SECONDS, SOAK_SECONDS = 16, 3, 8, 600
PARTS, ROWS_A_PART = 16, 7500
DASK = (sys.executable, "-m", "dask")


def exported(flags: Namespace, name: str) -> tuple[Path, list[dict[str, str]]]:
    """The default classifier's int8 export and its test rows, as the benchmark `cascade` has them."""
    home = write_rows(flags, name)
    if not (home / "int8").exists():
        run = Run.fit(home / "default", "classifier", train=home / "train.jsonl")
        command("export", "--run", run.folder, "--output", home / "int8", "--int8")
    return home / "int8", [json.loads(line) for line in (home / "test.jsonl").read_text(encoding="utf-8").splitlines()]


async def _together(*clients: Any) -> list[Any]:
    return await asyncio.gather(*clients)


def throughput(flags: Namespace) -> None:
    """The servers take turns, so that a slow spell of the machine falls on all."""
    model, rows = exported(flags, "bbc")
    if not (tfidf := model.with_name("tfidf")).exists():
        measure("tfidf", "fit", model.with_name("train.jsonl"), tfidf, program=(sys.executable, PEER))
    ours, peer = [*TEXTPARE, "serve", "--run", model], [sys.executable, PEER.with_name("served_peer.py"), tfidf]
    servers: dict[str, tuple[Any, int]] = {
        "textpare": (lambda port: [*ours, "--port", port], CLIENTS),
        "textpare, 2 workers": (lambda port: [*ours, "--port", port, "--workers=2"], CLIENTS),
        "scikit-learn": (lambda port: [*peer, port, "plain"], CLIENTS),
        "scikit-learn, sharing batches": (lambda port: [*peer, port, "batched"], CLIENTS),
        "textpare, every row to the network": (lambda port: [*ours, "--port", port, "--cascade=false"], CLIENTS),
        "textpare, one client": (lambda port: [*ours, "--port", port], 1),
        "scikit-learn, one client": (lambda port: [*peer, port, "plain"], 1),
    }

    def labelled(label: str, status: int, body: bytes) -> bool:
        return status == 200 and json.loads(body)["predictions"][0]["prediction"] == label

    exchanges = cycle([(post({"texts": [row["text"]]}), partial(labelled, row["label"])) for row in rows])
    rounds: dict[str, list[Any]] = {name: [] for name in servers}
    for _ in range(ROUNDS):
        for name, (start, clients) in servers.items():
            with running(start(port := free_port()), port):
                for seconds in (2, ROUND_SECONDS):  # the first warms it
                    found = asyncio.run(_together(*(client(port, exchanges, seconds) for _ in range(clients))))
                rounds[name].append(np.array(list(chain(*found))))
    table_header("Server", "Requests a second", "Median ms", "99th percentile ms", "Accuracy")
    for name, found in rounds.items():
        (low, rate, high), replies = sorted(len(one) / ROUND_SECONDS for one in found), np.vstack(found)
        latencies = (f"{one:.1f}" for one in 1000 * np.percentile(replies[:, 0], [50, 99]))
        table_row(name, f"{rate:,.0f} ({low:,.0f} to {high:,.0f})", *latencies, f"{replies[:, 2].mean():.3f}")


def _mixed(texts: list[str], answers: dict[bool, list[Any]], seed: int) -> Iterator[Exchange]:
    """Of 100 requests, 5 are malformed and 1 is too large. Of the rest, one in 20 sends its rows to the network."""
    chance = random.Random(seed)
    malformed = [(b'{"texts": ["a', 400), (b"\xff\xfe\x00", 400), ({"texts": [1]}, 422), ({"text": "a"}, 422)]
    bad = [(post(body), code) for body, code in malformed]
    large = [(post({"texts": ["a"] * 1001}), 413), (post({"texts": ["word " * 1_000_000]}), 413)]

    def same(wanted: list[Any], status: int, body: bytes) -> bool:
        found = json.loads(body).get("predictions", [])
        return len(found) == len(wanted) and all(
            (one["prediction"], one["status"]) == (own.prediction, own.status)
            and abs(one["confidence"] - own.confidence) < 1e-5
            for one, own in zip(found, wanted, strict=True)
        )

    while True:
        if (draw := chance.random()) < 0.06:
            request, code = chance.choice(bad if draw < 0.05 else large)
            yield request, partial(lambda code, status, _: status == code, code)
        else:
            places, cascade = chance.sample(range(len(texts)), chance.randint(1, 4)), chance.random() > 0.05
            body = {"texts": [texts[at] for at in places], "cascade": cascade}
            yield post(body), partial(same, [answers[cascade][at] for at in places])


def soak(flags: Namespace) -> None:
    """Every reply is compared with what the loaded model gives for the whole file at once."""
    model, rows = exported(flags, "bbc")
    texts, loaded = [row["text"] for row in rows], textpare.load(model)
    answers = {cascade: loaded.predict(texts, cascade=cascade) for cascade in (True, False)}
    health: Exchange = (b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n", lambda status, _: status == 200)

    async def memory(process: psutil.Process) -> list[float]:
        return [await asyncio.sleep(60) or process.memory_info().rss / 2**20 for _ in range(SOAK_SECONDS // 60)]

    with running([*TEXTPARE, "serve", "--run", model, "--port", port := free_port()], port) as server:
        clients = (client(port, _mixed(texts, answers, seed), SOAK_SECONDS) for seed in range(CLIENTS))
        watchers = memory(psutil.Process(server.pid)), client(port, repeat(health), SOAK_SECONDS, pause=0.5)
        sizes, checks, *found = asyncio.run(_together(*watchers, *clients))
    replies = list(chain(*found))
    print(f"{len(replies):,} replies, by status {dict(Counter(status for _, status, _ in replies))}.")
    print(f"Wrong: {sum(not right for *_, right in replies + checks)}. Exit status: {server.returncode}.")
    print(f"The slowest of {len(checks):,} health checks: {1000 * max(checks)[0]:.0f} ms.")
    print("MiB after each minute:", *(f"{size:.0f}" for size in sizes))


def cluster(flags: Namespace) -> None:
    """AG News, as Parquet parts. The scheduler, the client and the workers, of one thread each, share the cores."""
    from distributed import Client

    model, _ = exported(flags, "agnews")
    (parts := flags.runs / "cluster" / "parts").mkdir(parents=True, exist_ok=True)
    texts = cycle(pq.read_table(flags.data / "agnews" / "train.parquet")["text"].to_pylist())
    for part in range(PARTS):
        rows = [{"id": part * ROWS_A_PART + at, "text": next(texts)} for at in range(ROWS_A_PART)]
        pq.write_table(pa.Table.from_pylist(rows), parts / f"part-{part}.parquet")
    address, one_thread = f"tcp://127.0.0.1:{(port := free_port())}", os.environ | {"OMP_NUM_THREADS": "1"}
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]

    def predict(name: str, *more: object, source: Path = parts) -> tuple[Path, Any]:
        output = parts.with_name(f"{name}.csv")
        return output, measure("predict", "--run", model, "--input", source, "--output", output, "--overwrite", *more)

    table_header("Workers", "Rows", "Seconds", "Client's peak MiB", "Output as without a cluster")
    alone, used = predict("alone")
    table_row("no cluster", f"{PARTS * ROWS_A_PART:,}", f"{used.seconds:.0f}", f"{used.peak_mib:.0f}", "")
    with ExitStack() as stack:
        stack.enter_context(running([*DASK, "scheduler", "--port", port, *local], port))
        for workers in (1, 2):
            stack.enter_context(running([*DASK, "worker", address, "--nthreads=1", *local], env=one_thread))
            with Client(address) as watcher:
                watcher.wait_for_workers(workers)
            output, used = predict(f"workers-{workers}", "--cluster", address)
            same = filecmp.cmp(output, alone, shallow=False)
            table_row(workers, f"{PARTS * ROWS_A_PART:,}", f"{used.seconds:.0f}", f"{used.peak_mib:.0f}", same)
        _, used = predict("part", "--cluster", address, source=parts / "part-0.parquet")
        table_row(2, f"{ROWS_A_PART:,}", f"{used.seconds:.0f}", f"{used.peak_mib:.0f}", "")


if __name__ == "__main__":
    STUDIES = {"throughput": throughput, "soak": soak, "cluster": cluster}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
