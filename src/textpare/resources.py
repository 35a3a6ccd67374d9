"""Measuring the time and the peak memory for each phase of a run."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Protocol

import psutil

MIB = 2**20
_SAMPLING_SECONDS = 0.1  # between two background measurements of the resident set size


def read_memory() -> dict[str, float]:
    """Return the resident set size and, once this process uses a GPU, torch's and NVML's figures, all in MiB."""
    memory = {"rss_mb": psutil.Process().memory_info().rss / MIB}
    cuda = _cuda_in_use()
    if cuda is not None:
        memory["gpu_allocated_mb"] = cuda.memory_allocated() / MIB
        memory["gpu_reserved_mb"] = cuda.memory_reserved() / MIB
        device = cuda.get_device_properties(cuda.current_device())
        memory |= read_nvml(f"GPU-{device.uuid}")
    return memory


def read_nvml(uuid: str) -> dict[str, float]:
    """Return the GPU's used memory, and this process's share if the driver reports it (not in every container)."""
    import pynvml

    memory: dict[str, float] = {}
    handle = _nvml_handle(uuid)
    if handle is not None:
        with suppress(pynvml.NVMLError):
            # As nvidia-smi has it. The first version of the call adds what the driver keeps in reserve.
            memory["gpu_nvml_device_mb"] = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2).used / MIB
        with suppress(pynvml.NVMLError):
            for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle):
                if process.pid == psutil.Process().pid and process.usedGpuMemory:
                    memory["gpu_nvml_process_mb"] = process.usedGpuMemory / MIB
    return memory


@cache
def _nvml_handle(uuid: str) -> Any:
    import pynvml

    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetHandleByUUID(uuid)  # NVML's indices ignore CUDA_VISIBLE_DEVICES
    except pynvml.NVMLError:
        return None


def _cuda_in_use() -> Any:
    """Return `torch.cuda` if this process has initialized it, or else None. This never imports torch."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return torch.cuda
    return None


def _clocks() -> dict[str, float]:
    return {"seconds": time.perf_counter(), "cpu_seconds": time.process_time()}


class ResourceTracker:
    """A record of the time and the peak memory of each named phase of a run.

    Phases nest. The time of an inner phase is not counted in the outer one, so the seconds add up.

    Attributes:
        phases: For each phase, its `seconds`, its `cpu_seconds`, and a `peak_<key>` for each figure of memory.
        llm: Counts of the run's use of an LLM, which the callers add to.
    """

    def __init__(self) -> None:
        self.phases: dict[str, dict[str, float]] = {}
        self.llm: Counter[str] = Counter()
        self._open_phases: list[str] = []  # the outermost first
        self._last_clocks = _clocks()
        self._stop_sampling = threading.Event()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ResourceTracker, ()  # a model's copy in another process measures only that process

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Measure the block as the phase `name`."""
        self.start(name)
        try:
            yield
        finally:
            self.stop(name)

    def start(self, name: str) -> None:
        """Open a phase inside those that are open. A phase that was measured before goes on from its totals."""
        self._update_current_phase()
        self.phases.setdefault(name, dict.fromkeys(_clocks(), 0.0))
        self._open_phases.append(name)
        if len(self._open_phases) == 1:
            self._stop_sampling = threading.Event()
            threading.Thread(target=self._sample_memory, args=(self._stop_sampling,), daemon=True).start()
        self.observe(read_memory())

    def stop(self, name: str) -> None:
        """Close the phase, and any inside it that an exception left open."""
        if name not in self._open_phases:
            return
        self.observe(read_memory())
        self._update_current_phase()
        del self._open_phases[self._open_phases.index(name) :]
        if not self._open_phases:
            self._stop_sampling.set()

    def observe(self, readings: dict[str, float]) -> None:
        """Raise the current phase's memory peaks to these figures, where they are higher."""
        phase = self._current_phase()
        if phase is None:
            return
        for key, value in readings.items():
            peak_key = f"peak_{key}"
            phase[peak_key] = max(value, phase.get(peak_key, 0.0))

    def elapsed(self) -> float:
        """Return the seconds of all phases so far, the open ones included."""
        unrecorded = _clocks()["seconds"] - self._last_clocks["seconds"] if self._open_phases else 0.0
        return sum(phase["seconds"] for phase in self.phases.values()) + unrecorded

    def carry_over(self, phases: dict[str, dict[str, float]]) -> None:
        """Merge in the phases of an earlier process of this run: times add up, and the higher peak stays."""
        for name, earlier_phase in phases.items():
            phase = self.phases.setdefault(name, {})
            for key, earlier_value in earlier_phase.items():
                value = phase.get(key, 0.0)
                if key.startswith("peak_"):
                    phase[key] = max(earlier_value, value)
                else:
                    phase[key] = earlier_value + value

    def report(self) -> dict[str, Any]:
        """Return the content of resources.json: the total times, the highest peaks, the phases and any LLM counts."""
        if self._open_phases:
            self._update_current_phase()
        phases = {}
        for name, phase in self.phases.items():
            phases[name] = {key: round(value, 3) for key, value in phase.items()}

        report: dict[str, Any] = {}
        for clock in _clocks():
            report[clock] = round(sum(phase[clock] for phase in phases.values()), 3)
        peak_keys = {key for phase in phases.values() for key in phase if key not in report}
        for key in sorted(peak_keys):
            report[key] = max(phase.get(key, 0.0) for phase in phases.values())
        report["phases"] = phases
        if self.llm:
            report["llm"] = dict(self.llm)
        return report

    def metrics(self) -> dict[str, float]:
        """Return the report under the flat names that the loggers get."""
        report = self.report()
        metrics = {f"time/{name}_s": phase["seconds"] for name, phase in report["phases"].items()}
        metrics |= {f"memory/{key}": value for key, value in report.items() if key.startswith("peak_")}
        metrics["time/total_s"] = report["seconds"]
        metrics |= {f"llm/{key}": count for key, count in self.llm.items()}
        return metrics

    def _current_phase(self) -> dict[str, float] | None:
        """Return the figures of the innermost open phase, or None if none is open."""
        innermost = self._open_phases[-1:]  # one read, since the sampling thread calls this while phases close
        return self.phases[innermost[0]] if innermost else None

    def _update_current_phase(self) -> None:
        """Record the time and torch's GPU peak since the last update as the current phase's."""
        cuda = _cuda_in_use()
        if cuda is not None:
            cuda.synchronize()  # so that queued GPU work counts in the phase that queued it
            self.observe({"gpu_allocated_mb": cuda.max_memory_allocated() / MIB})
            cuda.reset_peak_memory_stats()
        now = _clocks()
        phase = self._current_phase()
        if phase is not None:
            for clock in now:
                phase[clock] += now[clock] - self._last_clocks[clock]
        self._last_clocks = now

    def _sample_memory(self, stop: threading.Event) -> None:
        """Sample memory until `stop` is set. Callbacks measure at the end of a step, and its peak comes before that."""
        process = psutil.Process()
        while not stop.wait(_SAMPLING_SECONDS):
            with suppress(psutil.Error):
                self.observe({"rss_mb": process.memory_info().rss / MIB})


class MetricsLogger(Protocol):
    """One of Lightning's loggers, or one like it."""

    def log_metrics(self, metrics: dict[str, float], step: int | None = None) -> None: ...


def log_memory(tracker: ResourceTracker, loggers: Sequence[MetricsLogger], step: int) -> None:
    """Measure the memory in use, and log it with the time and the LLM calls so far."""
    readings = read_memory()
    tracker.observe(readings)
    metrics = {f"memory/{name}": value for name, value in readings.items()}
    metrics |= {f"llm/{name}": count for name, count in tracker.llm.items()}
    metrics["time/elapsed_s"] = tracker.elapsed()
    for logger in loggers:
        logger.log_metrics(metrics, step=step)


def log_times(tracker: ResourceTracker, loggers: Sequence[MetricsLogger], step: int) -> None:
    """Log each phase's time so far, and the peaks of memory."""
    for logger in loggers:
        logger.log_metrics(tracker.metrics(), step=step)
