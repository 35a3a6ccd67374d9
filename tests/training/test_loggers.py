"""The CSV log, and W&B offline."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
import wandb

from tests.tiny import read_csv, read_json
from textpare.runs.run_folder import RunFolder
from textpare.training.loggers import open_loggers


def test_wandb_and_the_csv_log_get_scores_memory_and_time(fit, monkeypatch):
    summaries = []
    finish = wandb.Run.finish
    monkeypatch.setattr(
        wandb.Run, "finish", lambda run, status: (summaries.append(dict(run.summary)), finish(run, status))
    )
    fit("--trainer.logger=true")
    (summary,) = summaries
    log = read_csv("run/logs/version_0/metrics.csv")
    phases = [f"time/{phase}_s" for phase in ("extraction", "tokenization", "training", "validation", "test")]
    for name in ["val/loss", "test/macro_f1", "baseline/linear/macro_f1", "memory/rss_mb", *phases]:
        assert summary[name] > 0
        assert any(row[name] and float(row[name]) > 0 for row in log)
    assert sum(bool(row["memory/rss_mb"]) for row in log) == 3 + 1 + 1  # after each batch of each loop
    assert list(Path("run/wandb").glob("offline-run-*"))
    if not torch.cuda.is_available():
        assert not any("gpu" in name for name in summary)
    assert all(phase["peak_rss_mb"] > 100 for phase in read_json("run/resources.json")["phases"].values())


def test_wandb_is_offline_for_a_user_who_is_not_logged_in(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    modes = []
    init = wandb.init
    monkeypatch.setattr(
        wandb, "init", lambda settings, **more: (modes.append(settings.mode), init(settings=settings, **more))[1]
    )
    wandb.teardown()
    with open_loggers(RunFolder(tmp_path), "run"):
        pass
    wandb.teardown()
    assert modes == ["offline"]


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
        monkeypatch.setattr("textpare.training.loggers._ONLINE_START_SECONDS", 2)
        wandb.teardown()
        try:
            assert "logged offline" in fit("--trainer.logger=true", "--config=fast").err
        finally:
            wandb.teardown()
            server.shutdown()
    assert list(Path("run/wandb").glob("offline-run-*"))
