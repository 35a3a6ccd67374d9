"""Compiling the kernels for a bundle, which then starts at once, even where it cannot write.

`python -m textpare.serving.bundle_kernels FOLDER` writes them for this CPU, and for most others of its architecture.
"""

import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from textpare.compiling import KERNELS
from textpare.kernel_cache import PORTABLE_CPU

# These import every kernel that predicting takes.
_PREDICTING_MODULES = ("textpare.classifier.model", "textpare.data.formats.json_strings")
_FOR_ONE_CPU = "--for-one-cpu"
_PORTABLE_TARGET = {"NUMBA_CPU_NAME": PORTABLE_CPU, "NUMBA_CPU_FEATURES": ""}  # Numba reads these once in a process


def ship_kernels(folder: Path) -> None:
    """Compile in a process for each of the two CPUs, both at once."""
    command = [sys.executable, "-m", __spec__.name, str(folder), _FOR_ONE_CPU]
    processes = [subprocess.Popen(command, env=os.environ | target) for target in ({}, _PORTABLE_TARGET)]
    for status in [process.wait() for process in processes]:
        if status:
            raise subprocess.CalledProcessError(status, command)


def _write_kernels(folder: Path) -> None:
    for module in _PREDICTING_MODULES:
        import_module(module)
    for kernel in KERNELS:
        kernel.write_into(folder)


if __name__ == "__main__":
    if sys.argv[2:] == [_FOR_ONE_CPU]:
        _write_kernels(Path(sys.argv[1]))
    else:
        ship_kernels(Path(sys.argv[1]))
