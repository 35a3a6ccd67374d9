"""The journal of answers: a log beside the output, to which each change is flushed before it counts.

Its first line holds what the output cannot: the task, the labels' order and the skipped rows. Each later line is a
change that the output may not have yet. A change states values, never steps, so it does no harm to apply one twice.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from textpare.data.example import TaskName
from textpare.errors import TextpareError, first_line
from textpare.labelling.answers import Answer
from textpare.labelling.pile import Key
from textpare.storage import naming_full_disk, write_text


@dataclass(frozen=True)
class Change:
    """New values. What a change leaves out stays as it was.

    Attributes:
        answers: By row. None takes a row's answer away.
        skips: Whether each of these rows is now skipped.
        labels: All the classes or tags, in the order of their keys on the page.
        former_labels: Those that were renamed or removed, which `--labels` must not bring back.
        task: The kind of label.
        saved_count: How many answers the output has.
        only_over: For these rows, the answer applies only where the output has no label or one of these.
    """

    answers: dict[Key, Answer | None] = field(default_factory=dict)
    skips: dict[Key, bool] = field(default_factory=dict)
    labels: list[str] | None = None
    former_labels: list[str] | None = None
    task: TaskName | None = None
    saved_count: int = 0
    only_over: dict[Key, list[Any]] = field(default_factory=dict)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> list[Change]:
        """Return the changes. A last line that was cut short never counted, and is left out."""
        if not self.path.exists():
            return []
        *lines, _unfinished = self.path.read_bytes().split(b"\n")
        changes = []
        for number, line in enumerate(lines, 1):
            try:
                changes.append(_parse(line))
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise TextpareError(
                    f"{self.path}, line {number}, is damaged ({first_line(error)}). Delete that line to go on."
                ) from error
        return changes

    def append(self, change: Change) -> None:
        """Return once the change is on the disk. If that fails, the journal is as it was."""
        with naming_full_disk(self.path), self.path.open("ab", buffering=0) as file:
            size = file.tell()
            unwritten = _as_line(change).encode()
            try:
                while unwritten:  # a disk that is nearly full takes a part, and fails at the next try
                    unwritten = unwritten[file.write(unwritten) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise

    def replace(self, changes: Sequence[Change]) -> None:
        write_text(self.path, "".join(map(_as_line, changes)))


def _as_line(change: Change) -> str:
    return json.dumps(asdict(change)) + "\n"


def _parse(line: bytes) -> Change:
    fields = json.loads(line)
    answers = {key: answer and Answer(**answer) for key, answer in fields["answers"].items()}
    return Change(**fields | {"answers": answers})
