"""Another commit of textpare, to be measured beside this one in the same environment."""

import io
import subprocess
import sys
import tarfile
from argparse import Namespace
from pathlib import Path

from benchmarks.processes import TEXTPARE

_ROOT = Path(__file__).parent.parent
_TOP_LEVEL_PACKAGES = ("callbacks", "configs", "datamodules", "lightning_modules")


def python_beside(flags: Namespace) -> list[object]:
    """Return the command of a Python that imports the textpare of `--beside`."""
    checkout = flags.runs.resolve() / "commits" / flags.beside
    if not checkout.exists():
        archive = subprocess.check_output(["git", "archive", flags.beside], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(checkout, filter="data")
        for name in _TOP_LEVEL_PACKAGES:
            (checkout / name).rename(checkout / "src" / "textpare" / name)
    return ["env", f"PYTHONPATH={checkout / 'src'}", sys.executable]


def programs(flags: Namespace) -> dict[str, list[object]]:
    """Return, by a name, the command of this textpare and of any that `--beside` names."""
    by_name: dict[str, list[object]] = {"textpare": list(TEXTPARE)}
    if flags.beside:
        by_name[flags.beside] = [*python_beside(flags), TEXTPARE[1]]
    return by_name
