"""Locales, schedulers, signals, pipes, disks and W&B."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import wandb

from tests import tiny
from tests.tiny import read_json

TEXTPARE = [sys.executable, tiny.CLI]


def test_files_are_utf_8_under_any_locale(backbone):
    tiny.write_csv(
        "rows.csv", [{"Größe": row["text"], "label": row["label"]} for row in tiny.topic_rows(90, ["Maß", "足球"])]
    )
    Path("mine.yaml").write_text("data: {text_column: Größe}\n", encoding="utf-8")
    script = f"""
from textpare.commands.main import main
import sys
for words in ({["fit", "--config=mine.yaml", *tiny.fit_flags(backbone, "rows.csv"), "--run=run"]},
              ["test", "--run=run"],
              ["fit", "--config=run/config.yaml", "--dry_run"], ["report", "run", "--output=page.html"],
              ["predict", "--run=run", "--input=rows.csv", "--output=out.csv"]):
    sys.argv[1:] = words
    assert main() == 0
"""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | ascii_only, check=True)
    for file in ("run/logs/version_0/metrics.csv", "page.html", "out.csv"):
        assert "足球" in Path(file).read_text(encoding="utf-8")


def test_a_disk_that_fills_while_the_model_is_saved_is_one_message(fit, monkeypatch):
    import resource

    from textpare.classifier.model import MinimizedClassifier

    save, limits = MinimizedClassifier.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def cramped(model, folder):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            save(model, folder)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    monkeypatch.setattr(MinimizedClassifier, "save", cramped)
    assert "too large" in fit(ok=False).error and not Path("run/model").exists()


def test_a_mode_is_kept_a_closed_pipe_is_no_failure_and_sigterm_leaves_nothing(fit, topics):
    fit("--config=fast")
    command = [*TEXTPARE, "predict", "--run=run", "--output=out.csv", "--overwrite", "--input"]
    Path("out.csv").touch(0o600)
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*command, topics], stdout=writer, stderr=writer).returncode == 0
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600 and len(tiny.read_csv("out.csv")) == 90
    Path("long.txt").write_text("bread and soup\n" * 400_000)
    with subprocess.Popen([*command, "long.txt"]) as process:
        while not list(Path().glob(".*.partial")) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130 and not list(Path().glob(".*.partial")) and len(tiny.read_csv("out.csv")) == 90


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("fault", ["unreachable", "refused"])
def test_wandb_that_does_not_answer_gives_an_offline_run(fault, fit, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = (deaf.getsockname() if fault == "unreachable" else server.server_address)[1]
        for name, value in {"MODE": "online", "API_KEY": "a" * 40, "BASE_URL": f"http://127.0.0.1:{port}"}.items():
            monkeypatch.setenv(f"WANDB_{name}", value)
        monkeypatch.setattr("textpare.training.loggers._PATIENCE", 2)
        wandb.teardown()
        try:
            assert "logged offline" in fit("--trainer.logger=true", "--config=fast").err
        finally:
            wandb.teardown()
            server.shutdown()
    assert list(Path("run/wandb").glob("offline-run-*"))


def test_under_slurm_a_batch_script_runs_and_srun_names_the_setting(fit, monkeypatch):
    for name, value in {
        "NTASKS": "4",
        "JOB_NAME": "fit",
        "PROCID": "0",
        "LOCALID": "0",
        "NODEID": "0",
        "JOB_ID": "7",
    }.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    fit()
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    for rank in "03":
        monkeypatch.setenv("SLURM_PROCID", rank)
        assert "--trainer.devices" in fit("--run=spread", ok=False).error
    assert not Path("spread").exists()


def test_flags_that_are_easily_mixed_up_work_or_get_a_whole_message(fit, cli):
    fit()
    assert '"test/rows": 9' in cli("test", "--run=run", "--ckpt_path=run/checkpoints/last.ckpt").out
    assert read_json("run/evals/test-1/metrics.json")["test/rows"] == 9
    assert "is a textpare model" in fit("--model.backbone=run/model", "--run=again", ok=False).error
    for callback in ("nowhere.Spy", "tests.tiny.Nothing", "{class_path: nowhere.Spy}"):
        message = fit(f"--trainer.callbacks={callback}", "--run=again", ok=False).error
        assert "cannot be imported" in message and message.endswith(".")
