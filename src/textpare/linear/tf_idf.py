"""Sublinear TF-IDF, of word n-grams, character n-grams and tokens alike."""

from typing import NamedTuple

import numpy as np

from textpare.compiling import Floats, Int32s, Int64s, Out, inlined, kernel, zeros
from textpare.instructions import prefetch
from textpare.linear.sparse_rows import SparseRows

UNKNOWN = -1  # the column of a term that does not count
_PREFETCHED = 32  # terms ahead
_TERM_FREQUENCIES = (1 + np.log(np.arange(1, 257))).astype(np.float32)  # of the usual counts, from 1 on


class Terms(NamedTuple):
    """The terms of some texts, in the order in which they occur.

    Attributes:
        columns: Each occurrence's column, or `UNKNOWN`, text after text.
        starts: Where each text's occurrences begin, with their total last.
    """

    columns: np.ndarray
    starts: np.ndarray


def smooth_idf(document_frequencies: np.ndarray, text_count: int) -> np.ndarray:
    """Return the inverse document frequencies, smoothed as scikit-learn smooths them."""
    return np.log((1 + text_count) / (1 + document_frequencies)) + 1


def tf_idf(terms: Terms, idf: np.ndarray) -> SparseRows:
    """Return the matrix of shape (texts, terms), in which each row has length 1."""
    values = np.empty(len(terms.columns), np.float32)
    columns = np.empty(len(terms.columns), np.int32)
    indptr = np.empty_like(terms.starts)
    _tf_idf(*terms, idf, _zero_counts(idf), values, columns, indptr)
    return SparseRows(values[: indptr[-1]], columns[: indptr[-1]], indptr, len(idf))


def shares(terms: Terms, idf: np.ndarray) -> np.ndarray:
    """Return each occurrence's even share of its term's value in `tf_idf`. An unknown term's is 0."""
    occurrence_shares = np.zeros(len(terms.columns), np.float32)
    _shares(*terms, idf, _zero_counts(idf), occurrence_shares)
    return occurrence_shares


def document_frequencies(terms: Terms, width: int) -> np.ndarray:
    """Return how many of the texts have each term."""
    return np.bincount(tf_idf(terms, np.ones(width, np.float32)).columns, minlength=width)


def _zero_counts(idf: np.ndarray) -> np.ndarray:
    """Return working space: a count for each term, and a last one, in which unknown terms are counted to no effect."""
    return zeros(len(idf) + 1, np.int32)


@kernel
def _tf_idf(
    terms: Int32s,
    starts: Int64s,
    idf: Floats,
    counts: Out[Int32s],
    values: Out[Floats],
    columns: Out[Int32s],
    indptr: Out[Int64s],
) -> None:
    size = 0
    indptr[0] = 0
    for text in range(len(starts) - 1):
        for position in range(starts[text], starts[text + 1]):
            later_term = terms[min(position + _PREFETCHED, len(terms) - 1)]
            prefetch(counts, later_term)
            prefetch(idf, later_term)
            term = terms[position]
            columns[size] = term
            size += (counts[term] == 0) & (term != UNKNOWN)  # keeps it if it is new, with no branch to mispredict
            counts[term] += 1
        indptr[text + 1] = size

        row_columns = columns[indptr[text] : size]
        row_values = values[indptr[text] : size]
        squared_length = np.float32(0)
        for index in range(len(row_columns)):
            term = row_columns[index]
            row_values[index] = _term_frequency(counts[term]) * idf[term]
            squared_length += row_values[index] * row_values[index]
            counts[term] = 0
        scale = np.float32(1) / np.sqrt(squared_length)
        for index in range(len(row_values)):
            row_values[index] *= scale


@kernel
def _shares(terms: Int32s, starts: Int64s, idf: Floats, counts: Out[Int32s], shares: Out[Floats]) -> None:
    for text in range(len(starts) - 1):
        text_terms = terms[starts[text] : starts[text + 1]]
        text_shares = shares[starts[text] : starts[text + 1]]
        for term in text_terms:
            counts[term] += 1
        squared_length = 0.0
        for index, term in enumerate(text_terms):
            if term != UNKNOWN:
                value = _term_frequency(counts[term]) * idf[term]
                text_shares[index] = value / counts[term]
                squared_length += value * text_shares[index]
        for index, term in enumerate(text_terms):
            counts[term] = 0
            if term != UNKNOWN:
                text_shares[index] /= np.sqrt(squared_length)


@inlined
def _term_frequency(count: int) -> np.float32:
    if count <= len(_TERM_FREQUENCIES):
        return _TERM_FREQUENCIES[count - 1]
    return np.float32(1 + np.log(count))
