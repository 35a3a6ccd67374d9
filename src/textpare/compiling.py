"""Kernels: plain Python loops that Numba compiles to machine code.

A kernel's annotations are its one signature, so an array of another type is an error and never a second compilation.
It allocates nothing, and writes its results into the arguments marked `Out`. It runs without the GIL, and checks no
index: its caller sizes the arrays.
"""

from collections.abc import Callable
from functools import cached_property
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args

import numba
import numpy as np

from textpare.errors import require
from textpare.kernel_cache import KernelCache

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Array = TypeVar("Array")
Function = TypeVar("Function", bound=Callable[..., Any])

# Contiguous arrays, each with the type of its items and its number of dimensions.
Bools = Annotated[np.ndarray, numba.boolean, 1]
Bytes = Annotated[np.ndarray, numba.uint8, 1]
Int32s = Annotated[np.ndarray, numba.int32, 1]
Int64s = Annotated[np.ndarray, numba.int64, 1]
Hashes = Annotated[np.ndarray, numba.uint64, 1]
Floats = Annotated[np.ndarray, numba.float32, 1]
Doubles = Annotated[np.ndarray, numba.float64, 1]
Int8Matrix = Annotated[np.ndarray, numba.int8, 2]
Int32Matrix = Annotated[np.ndarray, numba.int32, 2]
HashMatrix = Annotated[np.ndarray, numba.uint64, 2]
FloatMatrix = Annotated[np.ndarray, numba.float32, 2]
Out = Annotated[Array, "written"]

_SCALAR_TYPES = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_OPTIONS = {
    "error_model": "numpy",  # no check for a division by zero
    "fastmath": {"contract", "reassoc"},  # lets a sum use vector instructions; its order still follows from the row
    "_nrt": False,  # no reference counts, which would cost more than the work on a word
}

KERNELS: list["Kernel[..., Any]"] = []  # all that have been imported


class Kernel(Generic[Parameters, Result]):
    """A function that is compiled, or read from the cache, when it is first called."""

    def __init__(self, function: Callable[Parameters, Result]) -> None:
        self.function = function
        self.cache = KernelCache(function)
        self.__doc__ = function.__doc__
        KERNELS.append(self)

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        return self.compiled(*arguments, **keywords)

    def write_into(self, folder: Path) -> None:
        """Write its machine code as a file that `KernelCache` reads."""
        _ = self.compiled
        self.cache.write_into(folder)

    @cached_property
    def compiled(self) -> Any:
        require(not numba.config.DISABLE_JIT, "textpare runs compiled code, which NUMBA_DISABLE_JIT forbids. Unset it.")
        parameters = signature(self.function).parameters.values()
        dispatcher: Any = numba.njit(self.function, nogil=True, **_OPTIONS)
        dispatcher._cache = self.cache
        dispatcher.compile(tuple(_numba_type(parameter.annotation) for parameter in parameters))
        dispatcher.disable_compile()
        return dispatcher


def kernel(function: Callable[Parameters, Result]) -> Kernel[Parameters, Result]:
    """Mark a loop that Python calls."""
    return Kernel(function)


def inlined(function: Function) -> Function:
    """Mark a function that only kernels call, and that becomes part of them."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


def zeros(shape: int | tuple[int, ...], dtype: type) -> np.ndarray:
    """Return working space for a kernel. A new page of `np.zeros` faults twice, if it is read before it is written."""
    return np.full(shape, 0, dtype)


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALAR_TYPES:
        return _SCALAR_TYPES[annotation]
    _, item_type, dimensions, *marks = get_args(annotation)
    return numba.types.Array(item_type, dimensions, "C", readonly=not marks)
