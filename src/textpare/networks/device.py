"""On which device and in which precision a model runs, and what happens when it does not fit. Imports torch late."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from typing import TYPE_CHECKING, Any

from textpare.errors import TextpareError, require
from textpare.notices import warn

if TYPE_CHECKING:
    import torch

ACCELERATORS = ("auto", "gpu", "cpu", "cuda", "mps")
_CHOSEN = ContextVar("accelerator", default="auto")


def use_accelerator(name: object) -> None:
    """For the models that are made from now on. `name` is as Lightning's `accelerator`."""
    _CHOSEN.set(str(name) if name in ACCELERATORS else "auto")


def chosen_accelerator() -> str:
    """A model that loads its weights later keeps this."""
    return _CHOSEN.get()


def best_device(accelerator: str | None = None) -> "torch.device":
    import torch

    name = accelerator or chosen_accelerator()
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    wanted = {"auto": list(present), "gpu": ["cuda", "mps"]}.get(name, [name])
    found = [one for one in wanted if present[one]]
    require(found, f"This machine has no {name} device. Choose another --trainer.accelerator.")
    return torch.device(found[0])


def native_half(device_type: str) -> "torch.dtype | None":
    """The 16-bit type that the hardware computes in, or None where it would be emulated, which is far slower."""
    import torch

    if device_type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.float16 if torch.cuda.get_device_capability()[0] >= 7 else None
    if device_type != "cpu" or os.environ.get("TEXTPARE_FP32"):
        return None
    amx, vectors = (getattr(torch.cpu, f"_is_{name}_supported", bool)() for name in ("amx_tile", "avx512_bf16"))
    # Without AMX, Intel's cores run bf16 slower than fp32. AMD's run it faster.
    amd = "AMD" in str(getattr(torch.cpu, "get_capabilities", dict)())
    return torch.bfloat16 if amx or (vectors and amd) else None


def is_bf16_cpu(device: "torch.device") -> bool:
    return device.type == "cpu" and native_half("cpu") is not None


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU and on MPS, torch says so only in words."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("out of memory", "allocate memory"))


@contextmanager
def within_memory(message: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise TextpareError(message) from error


def placed(model: Any, name: str, accelerator: str) -> Any:
    with within_memory(f"{name} does not fit in memory. Choose a smaller model, or another --trainer.accelerator."):
        return model.to(best_device(accelerator))


class Batches:
    """Halves its `size`, for good, whenever a batch runs out of memory."""

    def __init__(self, size: int, name: str, too_large: str = "one row. Choose a smaller model.") -> None:
        self.size, self._name, self._too_large = size, name, too_large

    def map(
        self, work: Callable[[Sequence[Any]], Any], items: Sequence[Any], shape: Callable[[Any], Hashable] | None = None
    ) -> Iterator[tuple[Sequence[Any], Any]]:
        """Each batch, in order, with what `work` made of it.

        With `shape`, a batch holds items of one shape. bf16 rounds a row differently for each width that it is padded
        to, by enough to turn a near tie, and on a CPU nothing else about a batch touches it.
        """
        for alike in [list(group) for _, group in groupby(items, shape)] if shape else [items]:
            yield from self._halving(work, alike)

    def _halving(
        self, work: Callable[[Sequence[Any]], Any], items: Sequence[Any]
    ) -> Iterator[tuple[Sequence[Any], Any]]:
        start = 0
        while len(batch := items[start : start + self.size]):
            try:
                found = work(batch)
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error):
                    raise
                require(len(batch) > 1, f"{self._name} ran out of memory on {self._too_large}")
                self.size = len(batch) // 2
                warn(f"{self._name} ran out of memory, and goes on in batches of {self.size}.")
                continue
            start += len(batch)
            yield batch, found
