"""The selectors that need neither the LLM nor training."""

import warnings
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.retrieval.selector import Selector
from textpare.text.cleaning import clean
from textpare.text.words import split_words


class Kate(Selector):
    name = "kate"

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        return pool.nearest(queries, shots)


class Random(Selector):
    """A query's draw follows from the seed and its own text, so it does not depend on the other queries."""

    name = "random"

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        return [
            pool.ranked(np.random.default_rng([self.tools.seed, *query.key]).random(len(pool)), query, shots)
            for query in queries.examples
        ]


class BM25(Selector):
    """bm25s's defaults: k1 1.5, b 0.75, and Lucene's IDF, which is never negative."""

    name, only_for = "bm25", "texts"

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        index = self._index(pool, lambda: _bm25_index(pool))
        return [
            pool.ranked(index.get_scores_from_ids(index.get_tokens_ids(words(query))), query, shots)
            for query in queries.examples
        ]


class ClusterDiversity(Selector):
    """The row nearest each of K-means' centroids: the same for every query but those rows themselves."""

    name = "cluster_diversity"

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        clusters, distances = self._index(pool, lambda: _clusters(pool, shots), shots)
        return [_one_of_each(pool, clusters, -distances, query, shots, by_score=False) for query in queries.examples]


class ClusteringRetrieval(Selector):
    """The row nearest the query in each of K-means' clusters, nearest first."""

    name = "clustering_retrieval"

    def select(self, pool: Rows, queries: Rows, shots: int) -> list[list[int]]:
        clusters, _ = self._index(pool, lambda: _clusters(pool, shots), shots)
        pairs = zip(queries.examples, queries.vectors, strict=True)
        return [
            _one_of_each(pool, clusters, pool.vectors @ vector, query, shots, by_score=True) for query, vector in pairs
        ]


def words(row: Example) -> list[str]:
    return split_words(clean(f"{row.text} {row.text_pair or ''}").lower())[1::2]


def _bm25_index(pool: Rows) -> Any:
    import bm25s

    index = bm25s.BM25()
    index.index([words(row) or [" "] for row in pool.examples], show_progress=False)
    return index


def _clusters(pool: Rows, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster, and its distance from that one's centroid."""
    from sklearn.cluster import KMeans

    means = KMeans(min(count, len(pool)), n_init=4, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of fewer distinct rows than clusters
        distances = means.fit_transform(pool.vectors)
    return distances.argmin(axis=1), distances.min(axis=1)


def _one_of_each(
    pool: Rows, clusters: np.ndarray, scores: np.ndarray, query: Example, shots: int, *, by_score: bool
) -> list[int]:
    """Each cluster's best row. Where one has none to give, the best of the rest stand in."""
    ranked = np.array(pool.ranked(scores, query, len(pool)), dtype=int)
    firsts = np.unique(clusters[ranked], return_index=True)[1]
    return [*ranked[np.sort(firsts) if by_score else firsts].tolist(), *np.delete(ranked, firsts)[:shots].tolist()][
        :shots
    ]
