"""Rows that must stay on one side of a split: near-copies of a text, and rows of one customer, thread or author."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.text.splitting import SplitTexts, ranges

# What passing a message on adds to it, and numbers long enough to be a ticket's or an order's.
_NOISE = re.compile(r"re|fwd?|aw|wg|ticket|ref|[a-z_]{0,4}\d{3,}\w*", re.IGNORECASE)
_LONG, _MIDDLING = 25, 8  # words
_ALIKE, _CONTAINED = 0.8, 0.6  # shares of two texts' word pairs
_BANDS, _ROWS_A_BAND = 12, 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def grouped(rows: Sequence[Example], groups: Sequence[Any] = ()) -> list[Example]:
    """The rows, each with a `group` that it shares with its near-copies and with the rows that have its value in
    `groups`. A row that has only exact copies gets none."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    keys = [row.key for row in rows]
    links = [*_equal(keys), *_equal(groups)]
    if rows and rows[0].image is None:
        links += near_copies([row.text if row.text_pair is None else f"{row.text} {row.text_pair}" for row in rows])
    graph = coo_matrix((np.ones(len(links), bool), np.array(links, int).reshape(-1, 2).T), (len(rows), len(rows)))
    members: dict[int, set[bytes]] = {}
    for key, part in zip(keys, parts := connected_components(graph, directed=False)[1].tolist(), strict=True):
        members.setdefault(part, set()).add(key)
    names = {part: min(own) for part, own in members.items() if len(own) > 1}
    return [replace(row, group=names[part]) if part in names else row for row, part in zip(rows, parts, strict=True)]


def near_copies(texts: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of places that link each text to its near-copies, by the MinHash of its word pairs.

    Noise aside, a short text must have the same words, since one of them may be all that matters. A middling one may
    lie whole inside the other, and a long one may differ anywhere.
    """
    split = SplitTexts.of(texts)
    spelled = np.fromiter((word[0].isalnum() and not _NOISE.fullmatch(word) for word in split.spellings), bool)
    kept = spelled[split.words]
    hashes, lengths = split.hashes[split.words[kept]], np.diff(np.append(0, np.cumsum(kept))[split.starts])
    starts = np.cumsum(lengths) - lengths
    links = list(
        _equal(
            [
                hashes[at : at + size].tobytes() if 0 < size < _LONG else None
                for at, size in zip(starts.tolist(), lengths.tolist(), strict=True)
            ]
        )
    )
    if len(longer := np.flatnonzero(lengths >= _MIDDLING)) > 1:
        places, bounds = ranges(starts[longer], lengths[longer] - 1)
        pairs = hashes[places] * _MIXER + hashes[places + 1]
        for one, other in _candidates(pairs, bounds):
            first, second = (set(pairs[bounds[at] : bounds[at + 1]].tolist()) for at in (one, other))
            shared = len(first & second)
            alike, long = shared / len(first | second), min(len(first), len(second)) >= _LONG
            if (long and alike >= _ALIKE) or (
                shared == min(len(first), len(second)) and alike >= _CONTAINED and _adds_words(len(first), len(second))
            ):
                links.append((int(longer[one]), int(longer[other])))
    return links


def _adds_words(first: int, second: int) -> bool:
    """One word more may be a `not`. Several are a greeting or a signature."""
    return abs(first - second) > 1


def _candidates(pairs: np.ndarray, bounds: np.ndarray) -> list[list[int]]:
    """Texts that agree on a band and on much of the rest. Each meets only its neighbour in the band's sorted order, so
    that the work grows as sorting does."""
    salts = np.random.default_rng(0).integers(2**31, size=_BANDS * _ROWS_A_BAND, dtype=np.uint32) * np.uint32(
        2
    ) + np.uint32(1)
    short = (pairs >> np.uint64(32)).astype(np.uint32)
    signatures = np.stack([np.minimum.reduceat(short * salt, bounds[:-1]) for salt in salts])
    found = []
    for band in np.split(signatures, _BANDS):
        order = np.lexsort(band)
        neighbours = np.stack([order[:-1], order[1:]])[:, (band[:, order[:-1]] == band[:, order[1:]]).all(axis=0)]
        found.append(neighbours[:, (signatures[:, neighbours[0]] == signatures[:, neighbours[1]]).mean(axis=0) > 0.4])
    return np.unique(np.hstack(found), axis=1).T.tolist()


def _equal(values: Sequence[Any]) -> Iterator[tuple[int, int]]:
    firsts: dict[Any, int] = {}
    for place, value in enumerate(values):
        if value and firsts.setdefault(value, place) != place:
            yield firsts[value], place
