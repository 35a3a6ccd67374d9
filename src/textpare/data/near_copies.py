"""Finding the rows that must stay in one split: near-copies of a text, and rows of one customer, thread or author.

Near-copies are found by MinHash on word bigrams, with locality-sensitive hashing to choose which texts to compare.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from textpare.data.boilerplate import BIGRAM_MULTIPLIER, own_words
from textpare.data.example import Example, same_text_key
from textpare.data.streaming import chunks
from textpare.text.ranges import ranges
from textpare.text.rules import NEW_RULES
from textpare.text.splitting import SplitTexts

Link = tuple[int, int]  # the indices of two rows that belong together

# Noise is what passing a message on adds at its ends. A number is noise only if it is marked as an id: the one in
# `error 404` is not. The patterns apply to lower-cased text.
_ID = (
    r"(?:ticket|case|order|ref|reference|id|issue|incident|request)\b\W{0,3}(?:(?:no|number|id)\W{0,3})?[a-z]{0,6}-?\d+"
    r"|#\s?\d+"  # such as #47
    r"|[\[(][^\[\]()]{0,20}\d\d[\])]"  # such as [jira 12]
    r"|[a-z]{1,6}-\d{3,}"  # such as jira-1234
    r"|[a-z]{0,3}\d{5,}"  # such as 48213 or inc48213
)
_LEADING_NOISE = re.compile(rf"(?:[\s\[(>]*(?:(?:re|fwd?|aw|wg)\s*:|{_ID})[\])\s:,.|-]*)*")
_TRAILING_NOISE = re.compile(rf"(?:[\s\[(,.!?|-]*(?<!\w)(?:{_ID})[\])]?)?[\s.!?]*$")
_MAX_LEADING_NOISE = 120  # characters; the patterns look no further into a text
_MAX_TRAILING_NOISE = 60

_MIN_MINHASH_WORDS = 8  # a shorter text has only exact matches
_MAX_SHORT_WORDS = 25  # a longer text may differ anywhere from its near-copy
_MIN_LONG_SIMILARITY = 0.8  # the Jaccard similarity of two long texts' bigrams
_MIN_CONTAINED_SIMILARITY = 0.6  # the same, where one text has all the bigrams of the other
_NEGATIONS = "no not never don't nicht kein pas non não"

# Different texts that are all alike may only share a footer. A group with a smaller share of the texts harms no split.
_MIN_CROWD = 3
_MIN_CROWD_SHARE = 0.01
_LARGE_CROWD = 10
_MIN_OWN_WORDS = 5  # with fewer in most texts, they may be one letter with other names in it
_ONE_LABEL_SHARE = 0.8  # of a crowd's rows

_BANDS = 12  # a signature is cut into bands, and texts that agree on a whole band are candidates
_HASHES_PER_BAND = 3
_SIGNATURE_SIZE = _BANDS * _HASHES_PER_BAND
_MIN_SIGNATURE_AGREEMENT = 0.4  # an estimate of the Jaccard similarity, so it lies well under both thresholds
# Each MinHash function multiplies by one of these. An odd multiplier permutes the 32-bit integers.
_MINHASH_MULTIPLIERS = np.random.default_rng(0).integers(2**32, size=_SIGNATURE_SIZE, dtype=np.uint32) | np.uint32(1)
_TEXTS_PER_BATCH = 4096  # bounds how many texts' words are in memory at once


def grouped(rows: Sequence[Example], groups: Sequence[Any] = ()) -> list[Example]:
    """Return the rows with `group` set, so that it is equal for near-copies and for rows with one value in `groups`.

    `groups` is empty or has a value for each row. Groups are transitive: a copy's copies are in its group. A row that
    is linked only to its exact duplicates gets no group, since `Example.key` keeps those together.
    """
    keys = [row.key for row in rows]
    links = [*_link_equal(keys), *_link_equal(groups)]
    if rows and rows[0].image is None:
        links += near_copies([row.whole for row in rows], [row.label for row in rows])
    components = _connected_components(links, len(rows))

    keys_by_component: dict[int, set[bytes]] = defaultdict(set)
    for key, component in zip(keys, components, strict=True):
        keys_by_component[component].add(key)
    # The smallest key names the group, whatever the order of its rows.
    group_ids = {component: min(members) for component, members in keys_by_component.items() if len(members) > 1}
    return [
        replace(row, group=group_ids[component]) if component in group_ids else row
        for row, component in zip(rows, components, strict=True)
    ]


def input_group_keys(rows: Iterable[Example]) -> list[bytes]:
    """Return an id for each row, which it shares with its near-copies. Its label and any group play no part."""
    inputs = [Example(row.text, None, row.text_pair) for row in rows]
    return [row.group_key for row in grouped(inputs)]


def without_copies_of(known: Sequence[Example], rows: Sequence[Example]) -> list[Example]:
    """Return the rows that are neither a copy nor a near-copy of a `known` row."""
    group_keys = input_group_keys([*known, *rows])
    known_groups = set(group_keys[: len(known)])
    return [row for row, key in zip(rows, group_keys[len(known) :], strict=True) if key not in known_groups]


def near_copies(texts: Sequence[str], labels: Sequence[Any] = ()) -> list[Link]:
    """Return pairs of indices that link each text to its near-copies, directly or through other near-copies.

    Noise such as `re:` and ticket ids is first stripped from the ends. What counts then depends on the length:

    - Under `_MIN_MINHASH_WORDS` words, the texts must be equal, since one word or sign may decide the label.
    - From there on, one text may also contain the other, if the added words include no negation.
    - Past `_MAX_SHORT_WORDS` words, the texts may also differ anywhere, if they share most of their bigrams.

    What a crowd of texts shares, such as a footer, does not count: those are compared by their own words. Any `labels`
    help to tell such a crowd from copies.
    """
    links = _link_alike(texts)
    components = _connected_components(links, len(texts))
    members_by_component = defaultdict(list)
    for index, component in enumerate(components):
        members_by_component[component].append(index)

    min_crowd = max(_MIN_CROWD, _MIN_CROWD_SHARE * len(texts))
    links = []
    for members in members_by_component.values():
        own_parts = None
        if len(members) >= min_crowd:
            member_labels = [labels[index] if labels else None for index in members]
            own_parts = _own_parts([texts[index] for index in members], member_labels, min_crowd)
        if own_parts:
            links += [(members[first], members[second]) for first, second in _link_alike(own_parts)]
        else:
            links += pairwise(members)
    return links


def _own_parts(texts: list[str], labels: list[Any], min_crowd: float) -> list[str] | None:
    """Return what each of these alike texts has of its own, or None if they are true copies."""
    stripped = [_strip_noise(text) for text in texts]
    distinct = list(dict.fromkeys(stripped))
    if len(distinct) < min_crowd:
        return None
    words_by_text = dict(zip(distinct, own_words(distinct), strict=True))
    signs_of_a_footer = [
        len(distinct) >= _LARGE_CROWD,
        np.median([len(words) for words in words_by_text.values()]) >= _MIN_OWN_WORDS,
        max(Counter(labels).values()) < _ONE_LABEL_SHARE * len(labels),
    ]
    if sum(signs_of_a_footer) < 2:
        return None
    return [" ".join(words_by_text[text]) for text in stripped]


def _link_alike(texts: Sequence[str]) -> list[Link]:
    """Link the texts that are near-copies when all their words count."""
    if not texts:
        return []
    exact_keys: list[bytes] = []  # one for each text, and empty where it is long or blank
    indices_with_signature: list[int] = []  # the texts that are long enough for one
    signatures: list[np.ndarray] = []
    for batch in chunks(texts, _TEXTS_PER_BATCH):
        batch_start = len(exact_keys)
        stripped = [_strip_noise(text) for text in batch]
        words = _hash_words(stripped)
        long_enough = np.flatnonzero(words.counts >= _MIN_MINHASH_WORDS)
        signatures.append(_minhash_signatures(words, long_enough))
        indices_with_signature += (batch_start + long_enough).tolist()
        for text, word_count in zip(stripped, words.counts.tolist(), strict=True):
            exact_keys.append(same_text_key(text) if text and word_count <= _MAX_SHORT_WORDS else b"")

    signature_pairs = _candidate_pairs(np.hstack(signatures))
    text_pairs = np.array(indices_with_signature, int)[signature_pairs].tolist()
    return [*_link_equal(exact_keys), *_confirm_candidates(texts, text_pairs)]


class _HashedWords(NamedTuple):
    """The words of several texts, as hashes.

    Attributes:
        hashes: The hash of every word, text after text, shape (n_words,).
        starts: Where each text begins in `hashes`, shape (n_texts,).
        counts: Each text's number of words, shape (n_texts,).
    """

    hashes: np.ndarray
    starts: np.ndarray
    counts: np.ndarray


def _hash_words(texts: Sequence[str]) -> _HashedWords:
    """Split the texts into words and hash them. Signs and emoji are left out."""
    split = SplitTexts.of(texts)
    entry_is_kept = np.fromiter((word[0].isalnum() for word in split.spellings), bool)
    word_is_kept = entry_is_kept[split.words]
    kept_before_word = np.append(0, np.cumsum(word_is_kept))
    bounds = kept_before_word[split.starts]
    return _HashedWords(split.hashes[split.words[word_is_kept]], starts=bounds[:-1], counts=np.diff(bounds))


def _strip_noise(text: str) -> str:
    """Return the plain text in lower case, without `re:`, `fwd:` and ids at its start, or an id or stops at its end."""
    text = NEW_RULES.plain(text).lower()
    leading = _LEADING_NOISE.match(text, 0, _MAX_LEADING_NOISE)
    assert leading  # both patterns match the empty string
    text = text[leading.end() :]
    trailing = _TRAILING_NOISE.search(text, max(0, len(text) - _MAX_TRAILING_NOISE))
    assert trailing
    return text[: trailing.start()]


def _minhash_signatures(words: _HashedWords, text_indices: np.ndarray) -> np.ndarray:
    """Return the MinHash signature of these texts' bigrams, shape (_SIGNATURE_SIZE, len(text_indices))."""
    first_words, bounds = ranges(words.starts[text_indices], words.counts[text_indices] - 1)
    bigram_hashes = words.hashes[first_words] * BIGRAM_MULTIPLIER + words.hashes[first_words + 1]
    high_halves = (bigram_hashes >> np.uint64(32)).astype(np.uint32)
    minima = [np.minimum.reduceat(high_halves * multiplier, bounds[:-1]) for multiplier in _MINHASH_MULTIPLIERS]
    return np.stack(minima)


def _candidate_pairs(signatures: np.ndarray) -> np.ndarray:
    """Return the pairs of signatures that agree on a whole band and on enough of all their values, shape (n_pairs, 2).

    `signatures` has a column for each text. A text is compared only with its neighbours in a band's sorted order, so
    that the work grows as sorting does, however many texts share a band.
    """
    pairs_by_band = []
    for band in np.split(signatures, _BANDS):
        order = np.lexsort(band)
        neighbours = np.stack([order[:-1], order[1:]])  # shape (2, n_texts - 1)
        band_is_equal = (band[:, neighbours[0]] == band[:, neighbours[1]]).all(axis=0)
        pairs = neighbours[:, band_is_equal]
        agreement = (signatures[:, pairs[0]] == signatures[:, pairs[1]]).mean(axis=0)
        pairs_by_band.append(pairs[:, agreement > _MIN_SIGNATURE_AGREEMENT])
    return np.unique(np.hstack(pairs_by_band), axis=1).T


def _confirm_candidates(texts: Sequence[str], pairs: list[list[int]]) -> Iterator[Link]:
    """Yield the pairs of indices whose texts prove to be near-copies when their words are compared."""
    for batch in chunks(pairs, _TEXTS_PER_BATCH // 2):
        words = _hash_words([_strip_noise(texts[index]) for pair in batch for index in pair])
        word_lists = [hashes.tolist() for hashes in np.split(words.hashes, words.starts[1:])]
        for (first, second), first_words, second_words in zip(batch, word_lists[::2], word_lists[1::2], strict=True):
            if _are_near_copies(first_words, second_words):
                yield first, second


def _are_near_copies(first_words: list[int], second_words: list[int]) -> bool:
    """Compare two texts, given as their words' hashes, by their sets of bigrams."""
    shorter, longer = sorted((set(pairwise(first_words)), set(pairwise(second_words))), key=len)
    similarity = len(shorter & longer) / len(shorter | longer)
    # A text of more than n words has n bigrams at least, unless some repeat.
    if len(shorter) >= _MAX_SHORT_WORDS and similarity >= _MIN_LONG_SIMILARITY:
        return True
    is_contained = shorter < longer
    if not is_contained or similarity < _MIN_CONTAINED_SIMILARITY:
        return False
    added_words = set(first_words) ^ set(second_words)
    return _negation_hashes().isdisjoint(added_words)


@cache
def _negation_hashes() -> set[int]:
    return set(SplitTexts.of([_NEGATIONS]).hashes.tolist())


def _link_equal(values: Sequence[Any]) -> Iterator[Link]:
    """Link the index of each repeated value to that of its first occurrence. Empty values are not linked."""
    first_indices: dict[Any, int] = {}
    for index, value in enumerate(values):
        if value:
            first_index = first_indices.setdefault(value, index)
            if first_index != index:
                yield first_index, index


def _connected_components(links: list[Link], row_count: int) -> list[int]:
    """Return a number for each row, which is equal for rows that a chain of links joins."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    endpoints = np.array(links, int).reshape(-1, 2).T  # shape (2, n_links), even with no links
    graph = coo_matrix((np.ones(len(links), bool), endpoints), shape=(row_count, row_count))
    _, components = connected_components(graph, directed=False)
    return components.tolist()
