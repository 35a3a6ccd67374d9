"""Seconds and peak memory for each phase of a run."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psutil

MIB = 2**20


def read_memory() -> dict[str, float]:
    """The resident set size and, once this process uses a GPU, torch's and NVML's figures for it."""
    readings = {"rss_mb": psutil.Process().memory_info().rss / MIB}
    torch = sys.modules.get("torch")

    if torch is not None and torch.cuda.is_initialized():
        cuda = torch.cuda
        readings["gpu_allocated_mb"] = cuda.memory_allocated() / MIB
        readings["gpu_reserved_mb"] = cuda.memory_reserved() / MIB
        readings |= read_nvml(f"GPU-{cuda.get_device_properties(cuda.current_device()).uuid}")
    return readings


def read_nvml(uuid: str) -> dict[str, float]:
    """The device's used memory, and this process's share where the driver tells it (not in every container)."""
    import pynvml

    readings: dict[str, float] = {}
    handle = _nvml_handle(uuid)
    if handle is not None:
        with suppress(pynvml.NVMLError):
            readings["gpu_nvml_device_mb"] = pynvml.nvmlDeviceGetMemoryInfo(handle).used / MIB
            for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
                if process.pid == psutil.Process().pid and process.usedGpuMemory:
                    readings["gpu_nvml_process_mb"] = process.usedGpuMemory / MIB
    return readings


@cache
def _nvml_handle(uuid: str) -> Any:
    import pynvml

    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(uuid)  # NVML's indices ignore CUDA_VISIBLE_DEVICES
    except pynvml.NVMLError:
        return None


def _clocks() -> dict[str, float]:
    return {"seconds": time.perf_counter(), "cpu_seconds": time.process_time()}


class ResourceTracker:
    """Phases nest, and the time of an inner one is not counted in the outer one, so the seconds add up."""

    def __init__(self) -> None:
        self.phases: dict[str, dict[str, float]] = {}
        self.llm: Counter[str] = Counter()
        self._open: list[str] = []
        self._since = _clocks()
        self._stop = threading.Event()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ResourceTracker, ()  # what a model's copy spends is its own process's

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self.start(name)
        try:
            yield
        finally:
            self.stop(name)

    def start(self, name: str) -> None:
        self._charge()
        self.phases.setdefault(name, dict.fromkeys(_clocks(), 0.0))
        self._open.append(name)
        if len(self._open) == 1:
            self._stop = threading.Event()
            threading.Thread(target=self._watch, args=(self._stop,), daemon=True).start()
        self.observe(read_memory())

    def stop(self, name: str) -> None:
        """Close the phase, and any inside it that an exception left open."""
        if name in self._open:
            self.observe(read_memory())
            self._charge()
            del self._open[self._open.index(name) :]
            if not self._open:
                self._stop.set()

    def observe(self, readings: dict[str, float]) -> None:
        """Raise the current phase's peaks."""
        for name in self._open[-1:]:
            peaks = self.phases[name]
            for key, value in readings.items():
                peaks[f"peak_{key}"] = max(value, peaks.get(f"peak_{key}", 0.0))

    def elapsed(self) -> float:
        """The seconds of all phases so far."""
        running = _clocks()["seconds"] - self._since["seconds"] if self._open else 0.0
        return sum(phase["seconds"] for phase in self.phases.values()) + running

    def carry_over(self, phases: dict[str, dict[str, float]]) -> None:
        """Add what these phases took in an earlier process."""
        for name, earlier in phases.items():
            phase = self.phases.setdefault(name, {})
            for key, value in earlier.items():
                phase[key] = (max if key.startswith("peak_") else sum)((value, phase.get(key, 0.0)))

    def report(self) -> dict[str, Any]:
        """What resources.json holds."""
        if self._open:
            self._charge()
        phases = {name: {key: round(value, 3) for key, value in phase.items()} for name, phase in self.phases.items()}
        report: dict[str, Any] = {
            clock: round(sum(phase[clock] for phase in phases.values()), 3) for clock in _clocks()
        }
        for key in sorted({key for phase in phases.values() for key in phase} - set(report)):
            report[key] = max(phase.get(key, 0.0) for phase in phases.values())
        return report | {"phases": phases} | ({"llm": dict(self.llm)} if self.llm else {})

    def metrics(self) -> dict[str, float]:
        """The report under the flat names that the loggers get."""
        report = self.report()
        metrics = {f"time/{name}_s": phase["seconds"] for name, phase in report["phases"].items()}
        metrics |= {f"memory/{key}": value for key, value in report.items() if key.startswith("peak_")}
        return metrics | {"time/total_s": report["seconds"]} | {f"llm/{key}": count for key, count in self.llm.items()}

    def _charge(self) -> None:
        torch = sys.modules.get("torch")
        if torch is not None and torch.cuda.is_initialized():
            torch.cuda.synchronize()
            self.observe({"gpu_allocated_mb": torch.cuda.max_memory_allocated() / MIB})
            torch.cuda.reset_peak_memory_stats()
        now = _clocks()
        for name in self._open[-1:]:
            for clock in now:
                self.phases[name][clock] += now[clock] - self._since[clock]
        self._since = now

    def _watch(self, stop: threading.Event) -> None:
        """Sample between the callbacks' readings: the peak of a step comes before its end."""
        process = psutil.Process()
        while not stop.wait(0.1):
            with suppress(psutil.Error):
                self.observe({"rss_mb": process.memory_info().rss / MIB})
