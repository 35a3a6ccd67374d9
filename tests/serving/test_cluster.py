"""`predict --cluster`, on Dask workers on loopback."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from tests import tiny
from tests.data.files import write_parts
from tests.served import LOOPBACK, until
from tests.tiny import read_csv
from textpare.runs.model_folder import ModelFolder
from textpare.serving import cluster as clustering
from textpare.serving import output_folder


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {"n_workers": 2, "threads_per_worker": 2, "local_directory": tmp_path_factory.mktemp("workers")}
    with LocalCluster(**options, **LOOPBACK) as running, Client(running, set_as_default=False) as client:
        yield client


def many_rows(count):
    return [{"id": number} | row for number, row in enumerate(tiny.topic_rows(count))]


def test_the_output_is_one_machines_though_a_worker_dies(cluster, exported, cli, monkeypatch):
    predict = ["predict", "--run", exported, "--input", write_parts("parts", many_rows(12_000), 1000), "--show_text"]
    cli(*predict, "--output=one.csv")
    result = clustering.Cluster._result
    results = []
    ahead = []

    def killing(self, future):
        ahead.append(len(self._client.futures))
        results.append(result(self, future))
        if len(results) == 3:
            os.kill(next(iter(cluster.run(os.getpid).values())), signal.SIGKILL)
        return results[-1]

    monkeypatch.setattr(clustering.Cluster, "_result", killing)
    assert "12,000 ok" in cli(*predict, "--output=many.csv", "--cluster", cluster.scheduler.address).out
    assert Path("many.csv").read_bytes() == Path("one.csv").read_bytes()
    assert [int(row["id"]) for row in read_csv("many.csv")] == list(range(12_000))
    assert len(results) == 13 and max(ahead) <= 8
    cluster.wait_for_workers(2)
    until(
        lambda: (
            not any(cluster.run(lambda dask_worker: [*Path(dask_worker.local_directory).glob("textpare*")]).values())
        )
    )


@pytest.mark.parametrize("is_visible", [True, False])
def test_workers_write_the_parts_that_they_see(cluster, exported, cli, monkeypatch, is_visible):
    predict = ["predict", "--run", exported, "--input", write_parts("parts", many_rows(300), 100)]
    cli(*predict, "--output=one/")
    if is_visible:
        monkeypatch.delattr(clustering.Cluster, "answer_batches")  # by which rows would pass through the client
    else:
        monkeypatch.setattr(output_folder, "_stamp", lambda file: [0, 0])  # as if the workers had other files
    result = cli(*predict, "--output=many/", "--cluster", cluster.scheduler.address)
    assert "300 ok" in result.out and ("cannot see 4 parts" in result.err) != is_visible
    one, many = ([file.read_bytes() for file in sorted(Path(name).glob("*.parquet"))] for name in ("one", "many"))
    assert one == many and len(one) == 4


def test_an_llms_calls_are_counted_and_a_workers_error_is_one_message(cluster, fit_icl, backbone, cli, topics):
    fit_icl()
    tiny.write_csv("new.csv", tiny.topic_rows(40, seed=5))
    predict = ["predict", "--run=run", "--input=new.csv", "--trace", "--cluster", cluster.scheduler.address]
    cluster.run(lambda folder: os.environ.update(TEXTPARE_CACHE=folder), str(Path("elsewhere").resolve()))
    assert "LLM: " in cli(*predict, "--output=many.jsonl").out
    cli(*predict[:-2], "--output=one.jsonl")
    for actual, wanted in zip(*map(tiny.read_jsonl, ("many.jsonl", "one.jsonl")), strict=True):
        assert actual == wanted
    error = cli(*predict, "--output=never.csv", "--embedder", Path("missing").resolve(), ok=False).error
    assert "On a worker: Could not load" in error and not list(Path().glob("*never*"))
    assert "--max_calls" in cli(*predict, "--output=never.csv", "--max_calls=3", ok=False).error


def test_a_scheduler_that_is_not_there_is_one_message(exported, topics, cli, monkeypatch):
    monkeypatch.setattr(clustering, "_CONNECT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in (
            *(f"tcp://127.0.0.1:{unanswering.getsockname()[1]}" for unanswering in (silent, closed)),
            "nope://127.0.0.1:1",
            "",
        ):
            result = cli(
                "predict", "--run", exported, "--input", topics, "--output=o.csv", "--cluster", address, ok=False
            )
            assert "scheduler" in result.error and result.err.count("\n") == 1


def test_a_cluster_without_workers_is_waited_for_and_a_lost_scheduler_is_named(exported, topics, cli, monkeypatch):
    monkeypatch.setattr(clustering, "_POLL_SECONDS", 0.1)
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        predict = [
            "predict",
            "--run",
            exported,
            "--input",
            topics,
            "--output=o.csv",
            "--cluster",
            empty.scheduler_address,
        ]
        with monkeypatch.context() as patch:
            patch.setattr(clustering, "_WORKER_WAIT_SECONDS", 0.3)
            assert "No worker joined" in cli(*predict, ok=False).error
        monkeypatch.setattr(clustering, "warn", lambda _: empty.close())
        assert "scheduler went away" in cli(*predict, ok=False).error


@pytest.mark.skipif(os.name == "nt", reason="sends SIGSTOP")
def test_a_scheduler_that_falls_silent_is_given_up(exported, topics, cli, monkeypatch):
    def fall_silent(_):
        scheduler.send_signal(signal.SIGSTOP)
        for name in ("_SCHEDULER_REPLY_SECONDS", "_CONNECT_SECONDS"):
            monkeypatch.setattr(clustering, name, 0.5)

    monkeypatch.setattr(clustering, "_POLL_SECONDS", 0.1)
    flags = [
        "--host=127.0.0.1",
        "--port=0",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        "--scheduler-file=s.json",
    ]
    with subprocess.Popen([sys.executable, "-m", "dask", "scheduler", *flags], stderr=subprocess.DEVNULL) as scheduler:
        try:
            until(lambda: Path("s.json").exists() and Path("s.json").read_text().endswith("}"))
            monkeypatch.setattr(clustering, "warn", fall_silent)
            predict = ["predict", "--run", exported, "--input", topics, "--output=o.csv"]
            assert "went away" in cli(*predict, "--cluster", tiny.read_json("s.json")["address"], ok=False).error
        finally:
            scheduler.kill()


def test_workers_that_are_paused_for_memory_are_named_and_given_up(exported, topics, cli, monkeypatch):
    monkeypatch.setattr(clustering, "_POLL_SECONDS", 0.1)
    monkeypatch.setattr(clustering, "_WORKER_WAIT_SECONDS", 0.3)
    with LocalCluster(n_workers=1, processes=False, protocol="tcp", memory_limit="10MB", **LOOPBACK) as cramped:
        until(lambda: not cramped.scheduler.running)
        predict = ["predict", "--run", exported, "--input", topics, "--output=o.csv"]
        assert "paused for lack of memory" in cli(*predict, "--cluster", cramped.scheduler_address, ok=False).error


def test_the_model_travels_without_a_path_of_the_clients_system(exported):
    assert b"pathlib" not in pickle.dumps(clustering._ModelPlugin(ModelFolder.open(exported), {}))
