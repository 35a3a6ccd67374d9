"""`serve` as a command: its start, its workers and its end."""

import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from tests import tiny
from tests.served import as_command, until
from textpare.serving.http import server as listening
from textpare.storage import file_sha256, write_json


def test_a_new_worker_has_the_model_that_was_started_and_none_outlives_the_server(exported):
    with as_command("--run", shutil.copytree(exported, "model"), "--workers=2") as served:
        shutil.rmtree("model")
        server = psutil.Process(served.process.pid)

        def workers():
            return [
                process
                for process in server.children()
                if process.status() != "zombie" and "spawn_main" in str(process.cmdline())
            ]

        for worker in (first := workers()):
            worker.kill()
        psutil.wait_procs(first)
        assert len(first) == 2 and served.predict(["soup"])[0]["prediction"] == "food"
        last = workers()
        server.kill()
        until(lambda: not any(process.is_running() and process.status() != "zombie" for process in last))


def test_mistakes_at_the_start_and_the_warning_beyond_loopback(exported, cli, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in cli("serve", "--run", exported, "--port", taken.getsockname()[1], ok=False).error
    for flag in ("--workers=0", "--port=70000", "--max_texts=0", "--min_confidence=2"):
        assert flag[2:].partition("=")[0] in cli("serve", "--run", exported, "--port=0", flag, ok=False).error
    monkeypatch.setattr(listening.uvicorn, "run", lambda *_, **__: None)
    monkeypatch.setattr(listening, "free_address", lambda host, port: (host, port))  # so that nothing listens there
    assert "TEXTPARE_TOKEN" not in cli("serve", "--run", exported).err
    assert "TEXTPARE_TOKEN" in cli("serve", "--run", exported, "--host=0.0.0.0").err
    monkeypatch.setenv("TEXTPARE_TOKEN", "s3cret")
    assert "TEXTPARE_TOKEN" not in cli("serve", "--run", exported, "--host=0.0.0.0").err


@pytest.mark.skipif(os.name == "nt", reason="sends SIGTERM")
@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_counts_across_workers_and_finishes_what_it_accepted(exported, workers):
    with as_command("--run", exported, "--workers", workers, "--show_stage") as served:
        with ThreadPoolExecutor(8) as pool:
            assert all("stage" in answer for (answer,) in pool.map(served.predict, [["private soup"]] * 40))
        assert "stage" not in served.predict(["soup"], show_stage=False)[0]
        assert 'textpare_requests_total{code="200"} 41.0' in served.send("/metrics")[1]
        body = b'{"texts": ["private goal"]}'
        with socket.create_connection(("127.0.0.1", served.port)) as client, client.makefile("rb") as replies:
            client.sendall(b"POST /predict HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 27\r\n\r\n")
            assert b"100" in replies.readline()
            served.process.send_signal(signal.SIGTERM)
            with pytest.raises(TimeoutError):
                client.settimeout(1.5)
                client.recv(1)
            client.settimeout(60)
            client.sendall(body)
            assert b'"sport"' in replies.read()
        out, err = served.process.communicate(timeout=60)
    assert served.process.returncode == 0 and out + err == ""


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_a_second_ctrl_c_does_not_wait_and_leaves_no_traceback(exported):
    with as_command("--run", exported) as served, socket.create_connection(("127.0.0.1", served.port)) as stalled:
        stalled.sendall(b"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: 99\r\n\r\n{")
        assert served.is_up()
        served.process.send_signal(signal.SIGINT)
        until(lambda: not served.is_up())
        served.process.send_signal(signal.SIGINT)
        assert "Traceback" not in served.process.communicate(timeout=20)[1]
        assert served.process.returncode == 0 and stalled.recv(99).startswith(b"HTTP/1.1 503")


def test_workers_that_cannot_load_end_the_command_with_the_cause(trained, cli):
    folder = Path(shutil.copytree(trained / "model", "model"))
    (folder / "cascade.json").write_text("{}")
    manifest = tiny.read_json(folder / "manifest.json")
    manifest["files"]["cascade.json"] = file_sha256(folder / "cascade.json")
    write_json(folder / "manifest.json", manifest)
    assert "The model model is damaged" in cli("serve", "--run=model", "--port=0", "--workers=2", ok=False).error
    assert not any(child.name.startswith("SpawnProcess") for child in multiprocessing.active_children())


@pytest.mark.skipif(os.name == "nt", reason="sends SIGTERM")
def test_a_worker_that_is_killed_while_it_starts_does_not_hold_up_the_end(exported):
    command = [sys.executable, tiny.CLI, "serve", "--run", exported, "--port=0", "--workers=2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        server = psutil.Process(process.pid)
        until(lambda: [child for child in server.children() if "spawn_main" in str(child.cmdline())])[0].kill()
        assert process.stdout.readline().startswith(b"Serving")
        assert not any("onnxruntime" in region.path for region in server.memory_maps())  # it holds no model
        process.terminate()
        assert process.wait(15) == 0


def test_one_worker_needs_no_folder_to_write_to_and_a_blank_token_is_refused(exported, cli, monkeypatch):
    monkeypatch.setattr(listening.uvicorn, "run", lambda *_, **options: print(options["timeout_keep_alive"]))
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", "missing")
        assert cli("serve", "--run", exported, "--port=0", "--keep_alive=620").out == "620\n"
        assert "TMPDIR" in cli("serve", "--run", exported, "--port=0", "--workers=2", ok=False).error
    for token in ("  ", "a\nb", "a\udcff"):
        monkeypatch.setenv("TEXTPARE_TOKEN", token)
        assert "TEXTPARE_TOKEN" in cli("serve", "--run", exported, "--port=0", ok=False).error
