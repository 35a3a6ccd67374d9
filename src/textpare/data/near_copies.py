"""Rows that must stay on one side of a split: near-copies of a text, and rows of one customer, thread or author."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np

from textpare.data.example import Example, same_text_key
from textpare.data.streaming import chunks
from textpare.text.splitting import SplitTexts, ranges, word_hashes

# What passing a message on adds at its ends. A number counts only if it is marked as an id: `error 404` is no noise.
_ID = (
    r"(?:ticket|case|order|ref|reference|id|issue|incident|request)\b\W{0,3}(?:(?:no|number|id)\W{0,3})?[a-z]{0,6}-?\d+"
    r"|#\s?\d+|[\[(][^\[\]()]{0,20}\d\d[\])]|[a-z]{1,6}-\d{3,}|[a-z]{0,3}\d{5,}"
)
_OPENING = re.compile(rf"(?:[\s\[(>]*(?:(?:re|fwd?|aw|wg)\s*:|{_ID})[\])\s:,.|-]*)*")
_CLOSING = re.compile(rf"(?:[\s\[(,.!?|-]*(?<!\w)(?:{_ID})[\])]?)?[\s.!?]*$")
_EDGE = 60  # characters
_NEGATIONS = set(word_hashes(["no", "not", "never", "don't", "nicht", "kein", "pas", "non", "não"]).tolist())
_LONG, _MIDDLING = 25, 8  # words
_ALIKE, _CONTAINED = 0.8, 0.6  # shares of two texts' word pairs
_BANDS, _ROWS_A_BAND = 12, 3
_SALTS = np.random.default_rng(0).integers(2**32, size=_BANDS * _ROWS_A_BAND, dtype=np.uint32) | np.uint32(1)
_AT_ONCE = 4096
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def grouped(rows: Sequence[Example], groups: Sequence[Any] = ()) -> list[Example]:
    """The rows, each with a `group` that it shares with its near-copies and with the rows that have its value in
    `groups`. A row that has only exact copies gets none."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    keys = [row.key for row in rows]
    links = [*_equal(keys), *_equal(groups)]
    if rows and rows[0].image is None:
        links += near_copies([row.whole for row in rows])
    graph = coo_matrix((np.ones(len(links), bool), np.array(links, int).reshape(-1, 2).T), (len(rows), len(rows)))
    members: dict[int, set[bytes]] = {}
    for key, part in zip(keys, parts := connected_components(graph, directed=False)[1].tolist(), strict=True):
        members.setdefault(part, set()).add(key)
    names = {part: min(own) for part, own in members.items() if len(own) > 1}
    return [replace(row, group=names[part]) if part in names else row for row, part in zip(rows, parts, strict=True)]


def near_copies(texts: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs of places that link each text to its near-copies, by the MinHash of its word pairs.

    Noise aside, a short text must be the same, since one word or sign may be all that matters. A middling one may lie
    whole inside the other, if what that adds denies nothing, and a long one may differ anywhere.
    """
    keys, places, signatures = list[bytes](), list[int](), list[np.ndarray]()
    for some in chunks(texts, _AT_ONCE):
        hashes, starts, lengths = _words(cores := list(map(_core, some)))
        longer = np.flatnonzero(lengths >= _MIDDLING)
        pairs, bounds = ranges(starts[longer], lengths[longer] - 1)
        signatures.append(_signatures(hashes[pairs] * _MIXER + hashes[pairs + 1], bounds))
        places += (longer + len(keys)).tolist()
        keys += [
            same_text_key(core) if core and size <= _LONG else b""
            for core, size in zip(cores, lengths.tolist(), strict=True)
        ]
    links = list(_equal(keys))
    for batch in chunks(np.array(places, int)[_candidates(np.hstack(signatures))].tolist(), _AT_ONCE // 2):
        hashes, starts, _ = _words([_core(texts[at]) for both in batch for at in both])
        words = [one.tolist() for one in np.split(hashes, starts[1:])]
        links += compress(map(tuple, batch), map(_are_alike, words[::2], words[1::2]))
    return links


def _words(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The words' hashes end to end, and each text's start and length there. Signs are left out."""
    split = SplitTexts.of(texts)
    kept = np.fromiter((word[0].isalnum() for word in split.spellings), bool)[split.words]
    bounds = np.append(0, np.cumsum(kept))[split.starts]
    return split.hashes[split.words[kept]], bounds[:-1], np.diff(bounds)


def _core(text: str) -> str:
    text = text.lower()
    text = text[_OPENING.match(text, 0, 2 * _EDGE).end() :]  # type: ignore[union-attr]
    return text[: _CLOSING.search(text, max(0, len(text) - _EDGE)).start()]  # type: ignore[union-attr]


def _are_alike(one: list[int], other: list[int]) -> bool:
    shorter, longer = sorted((set(pairwise(one)), set(pairwise(other))), key=len)
    alike = len(shorter & longer) / len(shorter | longer)
    if len(shorter) >= _LONG and alike >= _ALIKE:
        return True
    return shorter < longer and alike >= _CONTAINED and not _NEGATIONS & (set(one) ^ set(other))


def _signatures(pairs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    short = (pairs >> np.uint64(32)).astype(np.uint32)
    return np.stack([np.minimum.reduceat(short * salt, bounds[:-1]) for salt in _SALTS])


def _candidates(signatures: np.ndarray) -> np.ndarray:
    """Texts that agree on a band and on much of the rest. Each meets only its neighbour in the band's sorted order, so
    that the work grows as sorting does."""
    found = []
    for band in np.split(signatures, _BANDS):
        order = np.lexsort(band)
        neighbours = np.stack([order[:-1], order[1:]])[:, (band[:, order[:-1]] == band[:, order[1:]]).all(axis=0)]
        found.append(neighbours[:, (signatures[:, neighbours[0]] == signatures[:, neighbours[1]]).mean(axis=0) > 0.4])
    return np.unique(np.hstack(found), axis=1).T


def _equal(values: Sequence[Any]) -> Iterator[tuple[int, int]]:
    firsts: dict[Any, int] = {}
    for place, value in enumerate(values):
        if value and firsts.setdefault(value, place) != place:
            yield firsts[value], place
