"""Time a command in a process of its own, so that its peak memory is its own."""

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

    def cap_address_space() -> None:
        if address_space:
            resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))

    start = time.perf_counter()
    command = [str(word) for word in [*program, *arguments]]
    process = subprocess.Popen(command, stdout=sys.stderr, preexec_fn=cap_address_space)
    _, wait_status, rusage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if check and process.returncode:
        raise SystemExit(process.returncode)
    return Usage(
        status=process.returncode,
        seconds=time.perf_counter() - start,
        cpu_seconds=rusage.ru_utime + rusage.ru_stime,
        peak_mib=rusage.ru_maxrss / 1024,  # Linux gives KiB
    )
