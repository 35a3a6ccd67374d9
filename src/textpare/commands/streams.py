"""Standard output and error that do not fail a command, whose real results are in its files."""

import os
from collections.abc import Callable
from typing import Any


class ForgivingStream:
    """A text stream that survives a closed pipe, as after `| head`, and escapes characters that the terminal lacks."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        self._ignoring_closed_pipe(lambda: self.stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._ignoring_closed_pipe(self.stream.flush)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def _ignoring_closed_pipe(self, action: Callable[[], object]) -> None:
        try:
            action()
        except BrokenPipeError:
            # Send all later output to the null device, so that Python's own flush at exit does not fail either.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
