"""Time a command in a process of its own, so that its peak memory is its own.

Linux counts a parent's memory into its child's peak. So the command's parent is this file, run as a small program.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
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
    command = [sys.executable, "-I", __file__, address_space or 0, *program, *arguments]
    usage = Usage(**json.loads(subprocess.check_output([str(word) for word in command])))
    if check and usage.status:
        raise SystemExit(usage.status)
    return usage


def _run(command: Sequence[str], address_space: int) -> Usage:
    import resource

    if address_space:
        resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=sys.stderr)
    _, wait_status, rusage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    return Usage(
        status=process.returncode,
        seconds=time.perf_counter() - start,
        cpu_seconds=rusage.ru_utime + rusage.ru_stime,
        peak_mib=rusage.ru_maxrss / 1024,  # Linux gives KiB
    )


if __name__ == "__main__":
    _, ADDRESS_SPACE, *COMMAND = sys.argv
    print(json.dumps(asdict(_run(COMMAND, int(ADDRESS_SPACE)))))
