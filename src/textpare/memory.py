"""Readings of this process's memory, in MiB."""

import sys
from contextlib import suppress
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
