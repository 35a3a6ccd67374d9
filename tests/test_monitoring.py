import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import wandb

from tests.tiny import read_csv, read_json
from textpare import resources
from textpare.runs.run_folder import RunFolder
from textpare.training.loggers import open_loggers


def test_wandb_and_the_csv_log_get_scores_memory_and_time(fit, monkeypatch):
    summaries, finish = [], wandb.Run.finish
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
    modes, init = [], wandb.init
    monkeypatch.setattr(
        wandb, "init", lambda settings, **more: (modes.append(settings.mode), init(settings=settings, **more))[1]
    )
    wandb.teardown()
    with open_loggers(RunFolder(tmp_path), "run"):
        pass
    wandb.teardown()
    assert modes == ["offline"]


def test_an_inner_phase_is_not_counted_twice(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(resources, "time", SimpleNamespace(perf_counter=lambda: now[0], process_time=time.process_time))
    tracker = resources.ResourceTracker()
    with tracker.phase("training"):
        now[0] += 3
        with tracker.phase("validation"):
            now[0] += 2
        now[0] += 1
    now[0] += 50
    report = tracker.report()
    assert (report["seconds"], report["phases"]["training"]["seconds"], report["phases"]["validation"]["seconds"]) == (
        6,
        4,
        2,
    )


@pytest.mark.parametrize("process_is_listed", [True, False])
def test_gpu_memory_is_read_by_uuid_and_phases_wait_for_cuda(process_is_listed, monkeypatch, fake_gpu):
    """With a stand-in for the driver. `test_a_real_gpu` runs where there is one."""
    monkeypatch.setattr(resources, "sys", fake_gpu.sys)
    if not process_is_listed:
        fake_gpu.process.usedGpuMemory = None
    tracker = resources.ResourceTracker()
    with tracker.phase("training"):
        pass
    peaks = {name: value for name, value in tracker.report().items() if "gpu" in name}
    wanted = {"peak_gpu_allocated_mb": 5, "peak_gpu_reserved_mb": 8, "peak_gpu_nvml_device_mb": 20}
    assert peaks == wanted | ({"peak_gpu_nvml_process_mb": 9} if process_is_listed else {})
    assert len(fake_gpu.waits) == 2


def test_nvml_without_that_device_reports_nothing():
    assert resources.read_nvml("GPU-none") == {}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu(fit):
    fit("--trainer.precision=null")
    training = read_json("run/resources.json")["phases"]["training"]
    assert (
        0 < training["peak_gpu_allocated_mb"] <= training["peak_gpu_reserved_mb"] <= training["peak_gpu_nvml_device_mb"]
    )
