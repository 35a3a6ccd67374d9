"""Keeping the kernels' machine code on disk, since compiling them all takes many seconds.

Numba's own cache must be able to write where it reads, and knows only code for the very CPU at hand. A bundle may be
read-only, and run on another machine than the one that made it.
"""

import hashlib
import pickle
import platform
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from textpare.cache import cache_folder
from textpare.errors import TextpareError
from textpare.notices import inform
from textpare.storage import atomic, digest

PACKAGE = Path(__file__).parent
SHIPPED = "kernels"  # the folder, in a bundle's package, of the kernels that come with it
SUFFIX = ".nbc"

# Code for this CPU runs on most others of its architecture: on x86-64, those since 2013, which have these features.
_X86_64 = platform.machine().lower() in ("x86_64", "amd64")
PORTABLE_CPU = "x86-64-v3" if _X86_64 else "generic"
_PORTABLE_FEATURES = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe") if _X86_64 else ()

_OWN_IMPORT = re.compile(rb"^from textpare\.([\w.]+) import", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(NullCache):
    """One kernel's compiled code, in the form that Numba's dispatcher asks for. It has a file for each kind of CPU."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module = function.__module__.removeprefix("textpare.")
        self._name = function.__name__
        self._file_in_use = ("", b"")  # its name and its content

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        _triple, cpu, features = context.codegen().magic_tuple()
        for file in self._files_to_try(cpu, features):
            code = _read_if_whole(file)
            if code:
                self._file_in_use = (file.name, code)
                return CompileResult._rebuild(context, *pickle.loads(code))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: CompileResult) -> None:
        """Write into the first folder that can be written. Without one, each process compiles for itself."""
        _triple, cpu, features = compiled.codegen.magic_tuple()
        self._file_in_use = (self._file_name(cpu, features), dumps(compiled._reduce()))
        for folder in _writable_folders():
            with suppress(OSError):
                self.write_into(folder)
                return

    def write_into(self, folder: Path) -> None:
        """Write the code that was last loaded or compiled."""
        name, code = self._file_in_use
        with atomic(folder / name) as scratch:
            scratch.write_bytes(hashlib.sha256(code).digest() + code)

    def _files_to_try(self, cpu: str, features: str) -> Iterator[Path]:
        name = self._file_name(cpu, features)
        yield PACKAGE / SHIPPED / name
        for folder in _writable_folders():
            yield folder / name
        if _runs_portable_code():
            yield PACKAGE / SHIPPED / self._file_name(PORTABLE_CPU, "")

    def _file_name(self, cpu: str, features: str) -> str:
        versions = [numba.__version__, llvmlite.__version__, sys.implementation.cache_tag]
        target = [llvmlite.binding.get_process_triple(), cpu, features, numba.config.BOUNDSCHECK]
        key = digest(_source_digest(self._module), versions, target)
        return f"{self._module}.{self._name}-{key[:16]}{SUFFIX}"


@cache
def _announce_compiling() -> None:
    inform("Compiling for this CPU. That takes some seconds, and is done only once.")


def _writable_folders() -> Iterator[Path]:
    yield PACKAGE / "__pycache__"
    with suppress(TextpareError):
        yield cache_folder() / "kernels"


def _read_if_whole(file: Path) -> bytes | None:
    """Return the code in a file, if it can be read and matches its checksum."""
    with suppress(OSError):
        content = file.read_bytes()
        code = content[_CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() == content[:_CHECKSUM_BYTES]:
            return code
    return None


def _runs_portable_code() -> bool:
    if not _PORTABLE_FEATURES:
        return True
    features = llvmlite.binding.get_host_cpu_features()
    return all(features.get(name) for name in _PORTABLE_FEATURES)


@cache
def _source_digest(module: str) -> str:
    """Hash a module with those of ours that it imports, whose functions and constants become part of its kernels."""
    source = (PACKAGE / f"{module.replace('.', '/')}.py").read_bytes().replace(b"\r\n", b"\n")
    imported = [name.decode() for name in _OWN_IMPORT.findall(source) if name != b"kernel_cache"]
    return digest(hashlib.sha256(source).hexdigest(), [_source_digest(name) for name in imported])
