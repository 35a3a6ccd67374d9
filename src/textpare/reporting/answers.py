"""Summarize a run's scored rows: confusions, calibration, the words that were kept, and the LLM's steps.

A row is one line of the run's predictions.jsonl, with its `label` and its `prediction`. Its `trace` has a step for each
question that the LLM was asked. A step either narrows the labels down to a part of them (`narrowed_to`), or gives the
final answer.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from textpare.reporting.tables import Table
from textpare.text.rules import clean
from textpare.text.stop_words import is_telling
from textpare.text.words import WORD

Row = Mapping[str, Any]
Rows = Sequence[Row]
Step = Mapping[str, Any]

_MAX_MATRIX_LABELS = 30  # further labels share one row and one column of the confusion matrix
_OTHER_LABELS = "(the rest)"
_CALIBRATION_BINS = 10
_FEWEST_BIN_ROWS = 20  # the accuracy of fewer is mostly noise
_SAMPLE_ROWS = 4
_MAX_OCCURRENCES = 200  # of a word that are tried as the start of a kept phrase, which bounds the time on a long text
# A long stretch of dropped text is shown by its two ends. Each has the minimum, and a share of the text's allowance.
_MIN_END_CHARACTERS = 100
_SHARED_END_CHARACTERS = 6_000
_NARROWING_STEP = "which part"
_FINAL_STEP = "the answer"


def confusions(rows: Rows) -> tuple[list[str], list[list[int]]]:
    """Return the labels and the confusion matrix, whose rows are true labels and whose columns are predictions.

    Of many labels, those that take part in the most errors are listed, and the rest are counted together at the end.
    """
    pair_counts = Counter((row["label"], row["prediction"]) for row in rows)
    error_counts = Counter[str]()
    for (label, prediction), count in pair_counts.items():
        errors = count if label != prediction else 0  # adding 0 still lists the label
        error_counts[label] += errors
        error_counts[prediction] += errors

    labels = sorted(label for label, _ in error_counts.most_common(_MAX_MATRIX_LABELS))
    label_indices = {label: index for index, label in enumerate(labels)}
    if len(error_counts) > _MAX_MATRIX_LABELS:
        labels.append(_OTHER_LABELS)
    other_index = len(labels) - 1

    matrix = [[0] * len(labels) for _ in labels]
    for (label, prediction), count in pair_counts.items():
        matrix[label_indices.get(label, other_index)][label_indices.get(prediction, other_index)] += count
    return labels, matrix


class CalibrationBin(NamedTuple):
    mean_confidence: float
    accuracy: float
    rows: int


def calibration(rows: Rows) -> list[CalibrationBin]:
    """Sort the rows into equally wide bins by their confidence, and pool each thin bin with the next."""
    rows_by_bin = defaultdict(list)
    for row in rows:
        if row["confidence"] is not None:
            bin_index = min(_CALIBRATION_BINS - 1, int(_CALIBRATION_BINS * row["confidence"]))
            rows_by_bin[bin_index].append(row)

    pools: list[list[Row]] = []
    for _, bin_rows in sorted(rows_by_bin.items()):
        if not pools or len(pools[-1]) >= _FEWEST_BIN_ROWS:
            pools.append([])
        pools[-1] += bin_rows
    if len(pools) > 1 and len(pools[-1]) < _FEWEST_BIN_ROWS:
        pools[-2:] = [pools[-2] + pools[-1]]

    bins = []
    for bin_rows in pools:
        mean_confidence = sum(row["confidence"] for row in bin_rows) / len(bin_rows)
        accuracy = sum(row["prediction"] == row["label"] for row in bin_rows) / len(bin_rows)
        bins.append(CalibrationBin(mean_confidence, accuracy, len(bin_rows)))
    return bins


def samples(rows: Rows) -> list[Row]:
    """Return a few rows to quote: the first correct ones, for up to half of them, and then the first wrong ones."""
    correct = [row for row in rows if row["prediction"] == row["label"]][: _SAMPLE_ROWS // 2]
    wrong = [row for row in rows if row["prediction"] != row["label"]]
    return correct + wrong[: _SAMPLE_ROWS - len(correct)]


class Piece(NamedTuple):
    """A stretch of a text, and whether the minimized text kept it."""

    text: str
    kept: bool


def marked(text: str, minimized: str, *, as_evidence: bool = False) -> list[Piece]:
    """Cut a text into the pieces that its minimized form kept and those that it dropped, shortening the latter.

    `as_evidence` leaves stop words and signs unmarked.
    """
    text = clean(text)
    spans = [match.span() for match in WORD.finditer(text)]
    words = [text[start:end].lower() for start, end in spans]
    kept_indices = _kept_word_indices(words, WORD.findall(minimized.lower()))
    if as_evidence:
        kept_indices = {index for index in kept_indices if is_telling(words[index])}

    pieces: list[Piece] = []
    previous_end = 0
    for index in sorted(kept_indices):
        start, end = spans[index]
        if index - 1 in kept_indices:
            pieces[-1] = Piece(pieces[-1].text + text[previous_end:end], kept=True)
        else:
            pieces.append(Piece(text[previous_end:start], kept=False))
            pieces.append(Piece(text[start:end], kept=True))
        previous_end = end
    pieces.append(Piece(text[previous_end:], kept=False))

    end_characters = _MIN_END_CHARACTERS + _SHARED_END_CHARACTERS // len(pieces)
    return [_shortened(piece, end_characters) for piece in pieces if piece.text]


def _kept_word_indices(words: list[str], kept_words: list[str]) -> set[int]:
    """Return where the kept words stand among a text's words, taking the longest matching phrase each time.

    Each phrase is looked for in the whole text, since a minimized text need not be in document order.
    """
    occurrences = defaultdict(list)
    for index, word in enumerate(words):
        occurrences[word].append(index)

    def match_length(kept_start: int, start: int) -> int:
        limit = min(len(words) - start, len(kept_words) - kept_start)
        length = 0
        while length < limit and words[start + length] == kept_words[kept_start + length]:
            length += 1
        return length

    indices: set[int] = set()
    kept_start = 0
    while kept_start < len(kept_words):
        candidates = occurrences[kept_words[kept_start]][:_MAX_OCCURRENCES]
        if not candidates:
            kept_start += 1
            continue
        start = max(candidates, key=partial(match_length, kept_start))
        length = match_length(kept_start, start)
        indices.update(range(start, start + length))
        kept_start += length
    return indices


def _shortened(piece: Piece, end_characters: int) -> Piece:
    """Leave out the middle of a long piece that was dropped."""
    if piece.kept or len(piece.text) <= 2 * end_characters:
        return piece
    return Piece(f"{piece.text[:end_characters]} … {piece.text[-end_characters:]}", kept=False)


@dataclass
class Node:
    """A label, or a group of labels, in the tree that the LLM's answers trace out.

    Attributes:
        name: The LLM's answer that leads here.
        rows: How many rows the LLM sent here.
        right: How many of those have their true label here.
        children: The LLM's next answers, by name.
    """

    name: str
    rows: int = 0
    right: int = 0
    children: dict[str, "Node"] = field(default_factory=dict)

    def count_row(self, is_right: bool) -> None:
        self.rows += 1
        self.right += is_right


def label_tree(rows: Rows) -> Node:
    """Merge the rows' traces into one tree, and return its root."""
    root = Node("all labels")
    for row in rows:
        if row["trace"]:
            root.count_row(is_right=True)
        node = root
        for step in row["trace"]:
            answer = step["answer"]
            if "narrowed_to" in step or isinstance(answer, str):  # a final score is no node
                node = node.children.setdefault(answer, Node(answer))
                node.count_row(_contains_label(step, row["label"]))
    return root


class _AskedStep(NamedTuple):
    """One step of one row. The label is `still_open` if no earlier step of the row ruled it out."""

    step: Step
    label: Any
    still_open: bool


def steps(rows: Rows) -> Table:
    """Tabulate the LLM's accuracy and tokens at its first question about a row, its second, and so on."""
    by_number_and_kind = defaultdict(list)
    for row in rows:
        still_open = True
        for number, step in enumerate(row["trace"], 1):
            kind = _NARROWING_STEP if "narrowed_to" in step else _FINAL_STEP
            by_number_and_kind[number, kind].append(_AskedStep(step, row["label"], still_open))
            still_open = still_open and _contains_label(step, row["label"])
    titles = ["step", "asks for", "rows", "label still open", "accuracy", "MSE", "prompt tokens", "completion tokens"]
    table_rows = [_step_table_row(number, kind, asked) for (number, kind), asked in sorted(by_number_and_kind.items())]
    return Table(titles, table_rows)


def _step_table_row(number: int, kind: str, asked: list[_AskedStep]) -> list[Any]:
    """Score a step on the rows that could still be right: by MSE if it gives a final score, and else by accuracy."""
    open_steps = [(step, label) for step, label, still_open in asked if still_open]
    gives_score = kind == _FINAL_STEP and not isinstance(asked[0].label, str)
    accuracy = None
    mse = None
    if open_steps and gives_score:
        mse = sum((step["answer"] - label) ** 2 for step, label in open_steps) / len(open_steps)
    elif open_steps:
        accuracy = sum(_contains_label(step, label) for step, label in open_steps) / len(open_steps)
    prompt_tokens = sum(step["prompt_tokens"] for step, _, _ in asked)
    completion_tokens = sum(step["completion_tokens"] for step, _, _ in asked)
    return [number, kind, len(asked), len(open_steps), accuracy, mse, f"{prompt_tokens:,}", f"{completion_tokens:,}"]


def _contains_label(step: Step, label: Any) -> bool:
    """Return whether the step chose the true label, or a group of labels or a range of scores that contains it."""
    if "narrowed_to" not in step:
        return bool(label == step["answer"])
    part = step["narrowed_to"]
    if "labels" in part:
        return label in part["labels"]
    return bool(part["low"] <= label < part["high"] or (part["closed"] and label == part["high"]))
