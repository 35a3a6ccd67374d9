"""What a run's test rows show: confusions, calibration, the words that were kept, and the LLM's steps."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from textpare.reporting.tables import Table
from textpare.text.cleaning import clean
from textpare.text.words import WORD

Rows = Sequence[Mapping[str, Any]]

_MOST_LABELS = 30
_SHOWN_CHARACTERS = 6_000
OTHER = "(the rest)"


def confusions(rows: Rows) -> tuple[list[str], list[list[int]]]:
    """The labels, and counts of true label by prediction. Of many labels, the most confused stand for themselves."""
    pairs = Counter((row["label"], row["prediction"]) for row in rows)
    mistakes = Counter[str]()
    for (label, prediction), count in pairs.items():
        mistakes.update(dict.fromkeys((label, prediction), count * (label != prediction)))
    labels = sorted(label for label, _ in mistakes.most_common(_MOST_LABELS))
    places = {label: place for place, label in enumerate(labels)}
    labels += [OTHER] * (len(mistakes) > _MOST_LABELS)
    counts = [[0] * len(labels) for _ in labels]
    for (label, prediction), count in pairs.items():
        counts[places.get(label, -1)][places.get(prediction, -1)] += count
    return labels, counts


def calibration(rows: Rows) -> list[tuple[float, float, int]]:
    """For each tenth of the confidence scale that has rows: their mean confidence, their accuracy and their number."""
    bins = defaultdict(list)
    for row in rows:
        if row["confidence"] is not None:
            bins[min(9, int(10 * row["confidence"]))].append((row["confidence"], row["prediction"] == row["label"]))
    return [
        (sum(chance for chance, _ in found) / len(found), sum(right for _, right in found) / len(found), len(found))
        for _, found in sorted(bins.items())
    ]


def samples(rows: Rows, each: int = 2) -> list[Mapping[str, Any]]:
    """The first rows that were answered rightly, and the first that were not."""
    right = [row for row in rows if row["prediction"] == row["label"]]
    return right[:each] + [row for row in rows if row["prediction"] != row["label"]][: 2 * each - len(right[:each])]


def marked(text: str, minimized: str) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it was kept. A kept run of words is looked for in the whole text, since a
    minimized text need not be in document order."""
    text = clean(text)
    spans = [match.span() for match in WORD.finditer(text)]
    words, wanted = [text[start:end].lower() for start, end in spans], WORD.findall(minimized.lower())
    places = defaultdict(list)
    for place, word in enumerate(words):
        places[word].append(place)
    kept: set[int] = set()

    def length(place: int, start: int) -> int:
        pairs = zip(words[place : place + len(wanted)], wanted[start:], strict=False)
        return next(
            (at for at, (one, other) in enumerate(pairs) if one != other), min(len(words) - place, len(wanted) - start)
        )

    start = 0
    while start < len(wanted):
        place = max(places[wanted[start]][:200], key=lambda at: length(at, start), default=len(words))
        kept.update(range(place, place + (run := length(place, start))))
        start += max(1, run)
    pieces, end = list[tuple[str, bool]](), 0
    for place in sorted(kept):
        first, last = spans[place]
        if place - 1 in kept:
            pieces[-1] = (pieces[-1][0] + text[end:last], True)
        else:
            pieces += [(text[end:first], False), (text[first:last], True)]
        end = last
    pieces.append((text[end:], False))
    room = _SHOWN_CHARACTERS // len(pieces) + 100  # for each stretch that was dropped
    return [
        (piece if was_kept or len(piece) <= 2 * room else f"{piece[:room]} … {piece[-room:]}", was_kept)
        for piece, was_kept in pieces
        if piece
    ]


@dataclass
class Node:
    """A part of the label space, with the rows that the walk sent there and those of them whose label lies there."""

    name: str
    rows: int = 0
    right: int = 0
    children: dict[str, "Node"] = field(default_factory=dict)


def label_tree(rows: Rows) -> Node:
    root = Node("all labels")
    for row in rows:
        node = root
        root.rows, root.right = root.rows + bool(row["trace"]), root.right + bool(row["trace"])
        for step in row["trace"]:
            if "narrowed_to" in step or isinstance(step["answer"], str):
                node = node.children.setdefault(step["answer"], Node(step["answer"]))
                node.rows, node.right = node.rows + 1, node.right + _holds(step, row["label"])
    return root


def steps(rows: Rows) -> Table:
    """A step's accuracy counts only the rows whose label was still open to it. A final score has an error instead."""
    found = defaultdict(list)
    for row in rows:
        still_open = True
        for number, step in enumerate(row["trace"], 1):
            found[number, "which part" if "narrowed_to" in step else "the answer"].append(
                (step, row["label"], still_open)
            )
            still_open = still_open and _holds(step, row["label"])
    table = []
    for (number, kind), asked in sorted(found.items()):
        fair = [(step, label) for step, label, still_open in asked if still_open]
        scores = kind == "the answer" and not isinstance(asked[0][1], str)
        accuracy = sum(_holds(*one) for one in fair) / len(fair) if fair and not scores else None
        error = sum((step["answer"] - label) ** 2 for step, label in fair) / len(fair) if fair and scores else None
        tokens = [f"{sum(step[name] for step, _, _ in asked):,}" for name in ("prompt_tokens", "completion_tokens")]
        table.append([number, kind, len(asked), len(fair), accuracy, error, *tokens])
    titles = ["step", "asks for", "rows", "label still open", "accuracy", "MSE", "prompt tokens", "completion tokens"]
    return Table(titles, table)


def _holds(step: Mapping[str, Any], label: Any) -> bool:
    part = step.get("narrowed_to", {"labels": [step["answer"]]})
    if "labels" in part:
        return label in part["labels"]
    return bool(part["low"] <= label < part["high"] or (part["closed"] and label == part["high"]))
