"""Timing a command as its own process, so that its peak memory is its own."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

TEXTPARE = (sys.executable, Path(__file__).parent.parent / "cli.py")


@dataclass(frozen=True)
class Usage:
    status: int
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(
    *arguments: object, check: bool = True, address_space: int | None = None, program: Sequence[object] = TEXTPARE
) -> Usage:
    """Run `textpare`, or another program, with these arguments, optionally under a cap on its address space."""
    import resource

    def cap() -> None:
        if address_space:
            resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))

    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, [*program, *arguments])), stdout=sys.stderr, preexec_fn=cap)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if check and process.returncode:
        raise SystemExit(process.returncode)
    return Usage(process.returncode, time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
