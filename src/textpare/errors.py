"""The errors that a user can put right."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_OPTIONAL = {
    "distributed": "--cluster needs textpare's `cluster` extra (pip install distributed).",
    "pyarrow": "Parquet files need pyarrow (pip install pyarrow).",
    **dict.fromkeys(("torch", "textpare"), "A bundle runs exports alone. For this model, install textpare itself."),
}


class TextpareError(Exception):
    """A mistake in the input, the flags or the environment. The message says what to do."""


class CapReached(TextpareError):
    """The cap on LLM calls is spent. Nothing is wrong or lost: the same command goes on from here."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean …?" for the nearest known word, or nothing."""
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def first_line(error: BaseException) -> str:
    """Shorten a library's error to what fits in one of our messages."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


def require(condition: object, message: str) -> None:
    if not condition:
        raise TextpareError(message)


@contextmanager
def os_errors() -> Iterator[None]:
    """A full disk, or a folder that cannot be written, is the user's to put right."""
    try:
        yield
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        raise TextpareError(f"{error.strerror or error}{where}. Put that right and repeat the command.") from error


@contextmanager
def missing_libraries() -> Iterator[None]:
    """Those that an extra brings, or that a bundle goes without."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (name := str(error.name).partition(".")[0]) not in _OPTIONAL:
            raise
        raise TextpareError(_OPTIONAL[name]) from error
