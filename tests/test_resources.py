"""Seconds and memory for each phase of a run."""

import time
from types import SimpleNamespace

import pytest
import torch

from tests.tiny import read_json
from textpare import resources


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
