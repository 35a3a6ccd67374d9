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
from benchmarks.cascade import PEER, read_test_rows, write_rows
from benchmarks.load import Exchange, Reply, client, free_port, post, running
from benchmarks.processes import TEXTPARE, measure
from benchmarks.runs import Run, command, parse_flags, table_header, table_row

CLIENTS = 16
ROUNDS = 3
WARM_UP_SECONDS = 2
ROUND_SECONDS = 8
SOAK_SECONDS = 600
PARTS = 16
ROWS_A_PART = 7500
DASK = (sys.executable, "-m", "dask")


def exported(flags: Namespace, name: str) -> tuple[Path, list[dict[str, str]]]:
    """Return the default classifier's int8 export and its test rows, as the benchmark `cascade` has them."""
    home = write_rows(flags, name)
    if not (home / "int8").exists():
        run = Run.fit(home / "default", "classifier", train=home / "train.jsonl")
        command("export", "--run", run.folder, "--output", home / "int8", "--int8")
    return home / "int8", read_test_rows(home)


async def _together(*clients: Any) -> list[Any]:
    return await asyncio.gather(*clients)


def _load(port: int, exchanges: Iterator[Exchange], client_count: int, seconds: float) -> list[Reply]:
    """Run so many clients at once, and return all their replies."""
    clients = [client(port, exchanges, seconds) for _ in range(client_count)]
    return list(chain.from_iterable(asyncio.run(_together(*clients))))


def throughput(flags: Namespace) -> None:
    """Measure each server's rate and latency. They take turns, so that a slow spell of the machine falls on all.

    --only takes the servers' names.
    """
    model, rows = exported(flags, "bbc")
    tfidf = model.with_name("tfidf")
    if not tfidf.exists():
        measure("tfidf", "fit", model.with_name("train.jsonl"), tfidf, program=(sys.executable, PEER))
    ours = [*TEXTPARE, "serve", "--run", model]
    peer = [sys.executable, PEER.with_name("served_peer.py"), tfidf]
    # Each server's command, as a function of its port, and its number of clients.
    servers: dict[str, tuple[Any, int]] = {
        "textpare": (lambda port: [*ours, "--port", port], CLIENTS),
        "textpare, 2 workers": (lambda port: [*ours, "--port", port, "--workers=2"], CLIENTS),
        "scikit-learn": (lambda port: [*peer, port, "plain"], CLIENTS),
        "scikit-learn, sharing batches": (lambda port: [*peer, port, "batched"], CLIENTS),
        "textpare, every row to the network": (lambda port: [*ours, "--port", port, "--cascade=false"], CLIENTS),
        "textpare, one client": (lambda port: [*ours, "--port", port], 1),
        "scikit-learn, one client": (lambda port: [*peer, port, "plain"], 1),
    }

    servers = {name: server for name, server in servers.items() if not flags.only or name in flags.only}

    def has_label(label: str, status: int, body: bytes) -> bool:
        return status == 200 and json.loads(body)["predictions"][0]["prediction"] == label

    exchanges = cycle([(post({"texts": [row["text"]]}), partial(has_label, row["label"])) for row in rows])
    rounds: dict[str, list[list[Reply]]] = {name: [] for name in servers}
    for _ in range(ROUNDS):
        for name, (command_for, client_count) in servers.items():
            port = free_port()
            with running(command_for(port), port):
                _load(port, exchanges, client_count, WARM_UP_SECONDS)
                rounds[name].append(_load(port, exchanges, client_count, ROUND_SECONDS))
    table_header("Server", "Requests a second", "Median ms", "99th percentile ms", "Accuracy")
    for name, replies_by_round in rounds.items():
        low, rate, high = sorted(len(replies) / ROUND_SECONDS for replies in replies_by_round)
        replies = list(chain.from_iterable(replies_by_round))
        median_ms, p99_ms = 1000 * np.percentile([reply.seconds for reply in replies], [50, 99])
        accuracy = np.mean([reply.is_right for reply in replies])
        table_row(
            name, f"{rate:,.0f} ({low:,.0f} to {high:,.0f})", f"{median_ms:.1f}", f"{p99_ms:.1f}", f"{accuracy:.3f}"
        )


def _has_status(expected: int, status: int, _: bytes) -> bool:
    return status == expected


def _has_predictions(expected: list[Any], _: int, body: bytes) -> bool:
    served = json.loads(body).get("predictions", [])
    return len(served) == len(expected) and all(
        (answer["prediction"], answer["status"]) == (local.prediction, local.status)
        and abs(answer["confidence"] - local.confidence) < 1e-5
        for answer, local in zip(served, expected, strict=True)
    )


def _mixed_requests(texts: list[str], answers: dict[bool, list[Any]], seed: int) -> Iterator[Exchange]:
    """Yield requests, of which 5% are malformed and 1% too large. Of the rest, 5% send all their rows to the network.

    `answers` has the expected answer to each text, with the cascade and without it.
    """
    rng = random.Random(seed)
    malformed_bodies = [(b'{"texts": ["a', 400), (b"\xff\xfe\x00", 400), ({"texts": [1]}, 422), ({"text": "a"}, 422)]
    malformed = [(post(body), status) for body, status in malformed_bodies]
    too_large = [(post({"texts": ["a"] * 1001}), 413), (post({"texts": ["word " * 1_000_000]}), 413)]
    while True:
        draw = rng.random()
        if draw < 0.06:
            request, status = rng.choice(malformed if draw < 0.05 else too_large)
            yield request, partial(_has_status, status)
        else:
            indices = rng.sample(range(len(texts)), rng.randint(1, 4))
            cascade = rng.random() > 0.05
            body = {"texts": [texts[index] for index in indices], "cascade": cascade}
            yield post(body), partial(_has_predictions, [answers[cascade][index] for index in indices])


def soak(flags: Namespace) -> None:
    """Keep a server under load, and compare every reply with what the loaded model gives for the whole file at once."""
    model, rows = exported(flags, "bbc")
    texts = [row["text"] for row in rows]
    loaded = textpare.load(model)
    answers = {cascade: loaded.predict(texts, cascade=cascade) for cascade in (True, False)}
    health: Exchange = (b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n", partial(_has_status, 200))

    async def mib_each_minute(process: psutil.Process) -> list[float]:
        sizes = []
        for _ in range(SOAK_SECONDS // 60):
            await asyncio.sleep(60)
            sizes.append(process.memory_info().rss / 2**20)
        return sizes

    port = free_port()
    with running([*TEXTPARE, "serve", "--run", model, "--port", port], port) as server:
        memory_watcher = mib_each_minute(psutil.Process(server.pid))
        health_watcher = client(port, repeat(health), SOAK_SECONDS, pause=0.5)
        clients = [client(port, _mixed_requests(texts, answers, seed), SOAK_SECONDS) for seed in range(CLIENTS)]
        sizes, checks, *replies_by_client = asyncio.run(_together(memory_watcher, health_watcher, *clients))
    replies = list(chain.from_iterable(replies_by_client))
    print(f"{len(replies):,} replies, by status {dict(Counter(reply.status for reply in replies))}.")
    print(f"Wrong: {sum(not reply.is_right for reply in replies + checks)}. Exit status: {server.returncode}.")
    print(f"The slowest of {len(checks):,} health checks: {1000 * max(check.seconds for check in checks):.0f} ms.")
    print("MiB after each minute:", *(f"{size:.0f}" for size in sizes))


def cluster(flags: Namespace) -> None:
    """Predict AG News from Parquet parts. The scheduler, the client and the one-thread workers share the cores."""
    from distributed import Client

    model, _ = exported(flags, "agnews")
    parts = flags.runs / "cluster" / "parts"
    parts.mkdir(parents=True, exist_ok=True)
    texts = cycle(pq.read_table(flags.data / "agnews" / "train.parquet")["text"].to_pylist())
    for part in range(PARTS):
        rows = [{"id": part * ROWS_A_PART + index, "text": next(texts)} for index in range(ROWS_A_PART)]
        pq.write_table(pa.Table.from_pylist(rows), parts / f"part-{part}.parquet")
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]

    def predict(name: str, *more: object, source: Path = parts) -> tuple[Path, Any]:
        output = parts.with_name(f"{name}.csv")
        return output, measure("predict", "--run", model, "--input", source, "--output", output, "--overwrite", *more)

    table_header("Workers", "Rows", "Seconds", "Client's peak MiB", "Output as without a cluster")
    local_output, used = predict("alone")
    table_row("no cluster", f"{PARTS * ROWS_A_PART:,}", f"{used.seconds:.0f}", f"{used.peak_mib:.0f}", "")
    with ExitStack() as stack:
        stack.enter_context(running([*DASK, "scheduler", "--port", port, *local], port))
        for workers in (1, 2):
            stack.enter_context(running([*DASK, "worker", address, "--nthreads=1", *local], env=one_thread))
            with Client(address) as watcher:
                watcher.wait_for_workers(workers)
            output, used = predict(f"workers-{workers}", "--cluster", address)
            same = filecmp.cmp(output, local_output, shallow=False)
            table_row(workers, f"{PARTS * ROWS_A_PART:,}", f"{used.seconds:.0f}", f"{used.peak_mib:.0f}", same)
        _, used = predict("part", "--cluster", address, source=parts / "part-0.parquet")
        table_row(2, f"{ROWS_A_PART:,}", f"{used.seconds:.0f}", f"{used.peak_mib:.0f}", "")


if __name__ == "__main__":
    STUDIES = {"throughput": throughput, "soak": soak, "cluster": cluster}
    FLAGS = parse_flags(__doc__, STUDIES)
    STUDIES[FLAGS.study](FLAGS)
