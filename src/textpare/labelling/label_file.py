"""The answers so far, kept so that none can be lost: each goes to the journal at once, and to the output soon after."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from textpare.data.example import Example, TaskName
from textpare.data.formats.writer import check_cells_fit
from textpare.data.label_values import label_key
from textpare.errors import TextpareError, require
from textpare.labelling.answers import answer_of, names_in, renamed, with_answer
from textpare.labelling.batches import Progress
from textpare.labelling.earlier_labels import EarlierLabels
from textpare.labelling.journal import Change, Journal
from textpare.labelling.label_table import LabelTable
from textpare.labelling.pile import Key, Pile, PileRow
from textpare.notices import counted, warn


class LabelFile:
    """The state of the labelling. Hold `lock` while reading it from several threads.

    Attributes:
        path: The output.
        task: The kind of label.
        labels: The classes or tags.
        answers: By row, the earliest first.
        skipped: The rows that are not to be offered again.
    """

    def __init__(
        self, path: Path, pile: Pile, task: TaskName | None, names: Sequence[str], earlier: EarlierLabels
    ) -> None:
        """Read the output and the journal, if they are there. Nothing is written.

        Args:
            path: The output.
            pile: The rows to label.
            task: The kind of label, if the user has said.
            names: Labels to add, unless they have been renamed or removed.
            earlier: Labelled rows to take in, so that the output has all there is to train on.
        """
        self.path = path
        self.pile = pile
        self.lock = threading.RLock()
        self._journal = Journal(path.with_name(f"{path.name}.journal"))
        changes = self._journal.read()
        self._unsaved = [change for change in changes if change.answers]
        if changes and not path.exists() and not self._unsaved:
            was_deleted = changes[0].saved_count > 0
            if was_deleted or task not in (None, changes[0].task):  # the user is starting afresh
                changes = []
        begun_task = changes[0].task if changes else None
        require(
            not (task and begun_task) or task == begun_task,
            f"{path} was begun with --task {begun_task}. Keep to that, or name another --output.",
        )

        self._stamp = _stamp_of(path)
        self._table = LabelTable.read(path, pile, begun_task or task)
        self._rows = pile.rows | self._table.rows
        self.task: TaskName = self._table.task or "classification"
        self.labels: list[str] = []
        self.former_labels: list[str] = []
        self.answers = dict(self._table.answers)
        self.skipped: set[Key] = set()
        self._saved_count = len(self.answers)
        self._earlier_labels: dict[Key, list[Any]] = {}  # of each row that this process has changed
        for change in changes:
            self._apply(change)
        self._take_in(earlier)
        self._settle_labels(names)

        strays = self.answers.keys() - self._rows.keys()
        require(
            not strays,
            f"{self._journal.path} has {counted(len(strays), 'answer')} for rows that --input lacks. Repeat the "
            "command once with the files that it had then.",
        )

    @classmethod
    @contextmanager
    def opened(
        cls, path: Path, pile: Pile, task: TaskName | None, names: Sequence[str], earlier: EarlierLabels
    ) -> Iterator["LabelFile"]:
        """Yield it, locked against other processes. However the block ends, the output is then brought up to date."""
        check_cells_fit(path, (cell for row in pile.rows.values() for cell in row.cells.values()))
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            process_lock = FileLock(path.with_name(f".{path.name}.lock")).acquire(timeout=0)
        except Timeout:
            raise TextpareError(
                f"Another textpare is labelling into {path}. Stop it, or name another --output."
            ) from None
        with process_lock:
            file = cls(path, pile, task, names, earlier)
            file.save(force=bool(earlier.labelled))
            file._restart_journal()
            try:
                yield file
            finally:
                file.save()

    def row(self, key: Key) -> PileRow | None:
        return self._rows.get(key)

    def commit(self, change: Change) -> None:
        """Make a change, or raise an `OSError` and make none."""
        with self.lock:
            self._journal.append(change)
            for key in change.answers:
                earlier_labels = self._earlier_labels.setdefault(key, [])
                if key in self.answers:
                    earlier_labels.append(self.answers[key].label)
            self._apply(change)
            if change.answers:
                self._unsaved.append(change)

    def progress(self) -> Progress:
        with self.lock:
            answers = dict(self.answers)
            skipped_keys = (self.skipped - answers.keys()) & self._rows.keys()
            labels = list(self.labels)
        labelled = {key: with_answer(self._rows[key].example, answer) for key, answer in answers.items()}
        return Progress(self.task, labels, labelled, {key: self._rows[key].example for key in skipped_keys})

    def save(self, *, force: bool = False) -> None:
        """Write the output, and drop from the journal what it now holds. Answers can come in meanwhile."""
        stamp = _stamp_of(self.path)
        if stamp not in (self._stamp, None):
            self._journal_saved_answers()
            raise TextpareError(
                f"Another program has changed {self.path}, so it is left as it is. Every answer is safe in "
                f"{self._journal.path.name}. Start the command again to merge the two."
            )
        with self.lock:
            change_count = len(self._unsaved)
            if not change_count and not force and stamp == self._stamp:
                return
            answered = {key: (self._rows[key], answer) for key, answer in self.answers.items()}
        self._table.write(self.path, self.pile, self.task, answered)
        self._stamp = _stamp_of(self.path)
        with self.lock:
            del self._unsaved[:change_count]
            self._saved_count = len(answered)
            self._restart_journal()

    def _journal_saved_answers(self) -> None:
        """Put this run's answers back into the journal, since a spreadsheet may have saved an old copy over them.

        They will replace a label that the row had earlier in this run, and give way to any other, which is an edit.
        """
        with self.lock:
            if self._earlier_labels:
                answers = {key: self.answers.get(key) for key in self._earlier_labels}
                change = Change(answers, only_over=self._earlier_labels)
                self._journal.append(change)
                self._unsaved.append(change)
                self._earlier_labels = {}

    def _restart_journal(self) -> None:
        skips = dict.fromkeys(sorted(self.skipped), True)
        settings = Change({}, skips, self.labels, self.former_labels, self.task, self._saved_count)
        unsaved = [Change(change.answers, only_over=change.only_over) for change in self._unsaved]
        self._journal.replace([settings, *unsaved])

    def _apply(self, change: Change) -> None:
        for key, answer in change.answers.items():
            if key in change.only_over and key in self.answers and self.answers[key].label not in change.only_over[key]:
                continue
            if answer is None:
                self.answers.pop(key, None)
            else:
                self.answers[key] = answer
        for key, is_skipped in change.skips.items():
            if is_skipped:
                self.skipped.add(key)
            else:
                self.skipped.discard(key)
        if change.labels is not None:
            self.labels = change.labels
        if change.former_labels is not None:
            self.former_labels = change.former_labels

    def _take_in(self, earlier: EarlierLabels) -> None:
        columns = self.pile.output_columns
        differing_count = 0
        for key, row in earlier.labelled.items():
            if key not in self._rows:
                cells = {columns.text[0]: row.text} | ({columns.pair: row.text_pair} if columns.pair else {})
                cells |= {name: cell for name, (_, cell) in zip(columns.features, row.features, strict=True)}
                self._rows[key] = PileRow(Example(row.text, None, row.text_pair, features=row.features), cells, -1)
            answer = answer_of(row, earlier.marks.get(key, ""))
            differing_count += self.answers.setdefault(key, answer).label != answer.label
        if differing_count:
            warn(f"--labelled and {self.path.name} differ on {counted(differing_count, 'row')}. The latter stands.")

    def _settle_labels(self, given_names: Sequence[str]) -> None:
        """Add the given labels and those of the answers, and give the answers one spelling of each."""
        require(not given_names or self.task != "regression", "Scores have no names: leave out --labels.")
        former_keys = set(map(label_key, self.former_labels))
        new_names = [name for name in given_names if label_key(name) not in former_keys]
        used_names = [name for answer in self.answers.values() for name in names_in(answer)]
        self.labels = _merged_labels(self.labels, [*new_names, *used_names])
        spelling_by_key = {label_key(name): name for name in self.labels}
        for key, answer in self.answers.items():
            spellings = {name: spelling_by_key[label_key(name)] for name in names_in(answer)}
            self.answers[key] = renamed(answer, spellings)


def _merged_labels(labels: Sequence[str], more: Sequence[str]) -> list[str]:
    """Return the labels, followed by those of `more` that are no other spelling of one."""
    by_key: dict[str, str] = {}
    for name in dict.fromkeys([*labels, *more]):
        by_key.setdefault(label_key(name), name)
    return list(by_key.values())


def _stamp_of(path: Path) -> tuple[int, int] | None:
    """Return what changes when the file does, or None if there is none."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_mtime_ns, status.st_size
