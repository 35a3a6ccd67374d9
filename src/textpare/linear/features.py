"""The features that the linear model's members read, of texts or of pairs of texts."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from textpare.data.batch import Batch
from textpare.linear.characters import CharacterVocabulary
from textpare.linear.ngrams import Vocabulary
from textpare.linear.products import dot_products
from textpare.linear.sparse_rows import SparseRows
from textpare.linear.static import StaticVectors
from textpare.text.words import WORD

# The kinds of features.
NGRAMS = "ngrams"  # of words
CHARACTERS = "characters"  # their n-grams
STATIC = "static"
SIMILARITY = "likeness"  # a few measures of how alike a pair's texts are
FROZEN = "frozen"  # a frozen encoder's embeddings, which no stored model reads
DENSE_KINDS = (STATIC, SIMILARITY, FROZEN)

# Matrices of shape (rows, features), by kind: sparse for n-grams, and dense for the rest.
Features = dict[str, Any]

PRODUCT_SCALE = 8  # brings the elementwise product of two unit vectors to about the size of their difference
_COMPARED_CHARACTERS = 10_000


def features_of(
    batch: Batch, vocabulary: Vocabulary, static: StaticVectors | None, characters: CharacterVocabulary | None = None
) -> Features:
    ngrams = vocabulary.transform(batch.texts)
    vectors = static.transform(batch.texts) if static else None
    if batch.texts_a_row > 1:
        return _pair_features(batch, ngrams, vectors)
    features: Features = {NGRAMS: ngrams}
    if vectors is not None:
        features[STATIC] = vectors
    if characters:
        features[CHARACTERS] = characters.transform(batch.texts)
    return features


def character_member(solver: str) -> str:
    return f"{CHARACTERS}/{solver}"


def kind_read_by(member: str) -> str:
    """Return the kind of features that a member reads, by its name, which stored models have too.

    A member that reads dense features has their name. One that reads word n-grams has its solver's.
    """
    if member in DENSE_KINDS:
        return member
    return CHARACTERS if member.startswith(CHARACTERS) else NGRAMS


def member_scores(members: Mapping[str, np.ndarray], features: Features) -> dict[str, np.ndarray]:
    """Return each member's scores, given its weights."""
    return {name: linear_scores(features[kind_read_by(name)], weights) for name, weights in members.items()}


def pair_differences(embeddings: np.ndarray) -> np.ndarray:
    """Return how each pair's two embeddings differ. They stand end to end in its row."""
    first, second = np.hsplit(embeddings, 2)
    return np.hstack([np.abs(first - second), PRODUCT_SCALE * first * second])


def linear_scores(features: Any, weights: np.ndarray) -> np.ndarray:
    """Return a linear model's scores. `weights` has shape (features + 1, width), with the bias as its last row.

    A row's scores do not depend on the rows beside it.
    """
    is_dense = isinstance(features, np.ndarray)
    product = dot_products(features, weights[:-1].T) if is_dense else features @ weights[:-1]
    return np.asarray(product + weights[-1], np.float32)


def surface_similarities(first: str, second: str) -> list[float]:
    """Return what embeddings pass over: the words, letter trigrams and numbers that two texts share, and the rest."""
    first = first[:_COMPARED_CHARACTERS].lower()
    second = second[:_COMPARED_CHARACTERS].lower()

    first_words = WORD.findall(first)
    second_words = WORD.findall(second)
    shorter_length, longer_length = sorted([len(first_words), len(second_words)])
    shared_words = set(first_words) & set(second_words)
    all_words = set(first_words) | set(second_words)
    shared_letters = sum(map(len, shared_words))
    unshared_letters = [sum(map(len, set(words) - shared_words)) for words in (first_words, second_words)]

    first_trigrams = _letter_trigrams(first)
    second_trigrams = _letter_trigrams(second)
    first_numbers = set(re.findall(r"\d+", first))
    second_numbers = set(re.findall(r"\d+", second))
    sizes = [sum(unshared_letters), min(unshared_letters), len(first) + len(second)]
    return [
        len(shared_words) / max(1, len(all_words)),
        shorter_length / max(1, longer_length),
        2 * (first_trigrams & second_trigrams).total() / max(1, first_trigrams.total() + second_trigrams.total()),
        len(first_numbers ^ second_numbers) / max(1, len(first_numbers | second_numbers)),
        bool(first_numbers & second_numbers),
        shared_letters / max(1, shared_letters + min(unshared_letters)),
        *(np.log1p(sizes) / 4),  # which brings them to about the size of the shares above
    ]


def _letter_trigrams(text: str) -> Counter[str]:
    return Counter(text[start : start + 3] for start in range(len(text) - 2))


def _pair_features(batch: Batch, ngrams: SparseRows, vectors: np.ndarray | None) -> Features:
    """Combine the features of each two texts: their n-grams, where their static vectors differ, and their likeness."""
    pair_ngrams, ngram_cosines = _pair_ngrams(ngrams)
    features: Features = {NGRAMS: pair_ngrams}
    surface = [surface_similarities(*texts) for texts in batch.by_row(batch.texts.unmarked)]
    similarities = [ngram_cosines, np.sqrt(ngram_cosines), np.array(surface)]
    if vectors is not None:
        first = vectors[::2]
        second = vectors[1::2]
        features[STATIC] = np.hstack([np.abs(first - second), PRODUCT_SCALE * first * second, (first + second) / 2])
        static_cosines = (first * second).sum(axis=1, keepdims=True)
        similarities += [static_cosines, static_cosines**2]
    features[SIMILARITY] = np.hstack(similarities).astype(np.float32)
    return features


def _pair_ngrams(ngrams: SparseRows) -> tuple[SparseRows, np.ndarray]:
    """Return the mean of each two rows, with twice their cosine in one more column; and the cosines, (pairs, 1)."""
    pair_count = len(ngrams) // 2
    width = ngrams.width + 1
    pair_of_value, text_of_value = np.divmod(ngrams.rows, 2)

    # A cell is numbered by its pair and then its column.
    ngram_cells = pair_of_value * width + ngrams.columns
    cosine_cells = np.arange(1, pair_count + 1) * width - 1
    cells, cell_indices = np.unique(np.append(ngram_cells, cosine_cells), return_inverse=True)
    ngram_indices = cell_indices[: len(ngram_cells)]
    cosine_indices = cell_indices[len(ngram_cells) :]

    first = np.bincount(ngram_indices, ngrams.values * (text_of_value == 0), len(cells))
    second = np.bincount(ngram_indices, ngrams.values * (text_of_value == 1), len(cells))
    cosines = np.bincount(cells // width, first * second, pair_count)
    values = (first + second) / 2
    values[cosine_indices] = 2 * cosines
    indptr = np.searchsorted(cells, np.arange(pair_count + 1) * width)
    return SparseRows(values.astype(np.float32), (cells % width).astype(np.int32), indptr, width), cosines[:, None]
