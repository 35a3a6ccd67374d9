"""The selectors that need no LLM, each on a small case that is worked out here."""

import math
from collections import Counter

import numpy as np

from tests.in_context.retrieval.pools import query, rows_at_angles, selector
from textpare.data.example import Example
from textpare.in_context.retrieval.plain import Kate
from textpare.in_context.retrieval.retriever import Rows

# Three tight groups, whose middle rows are 1, 4 and 7.
GROUPS = rows_at_angles(*((f"t{angle}", angle, "yes") for angle in (0, 4, 10, 90, 95, 102, 200, 206, 210)))


def test_kate_takes_the_nearest_first():
    assert selector("kate").select(GROUPS, query("q", 99), 4) == [[5, 4, 3, 2]]


def test_cluster_diversity_takes_each_groups_middle_whatever_the_query():
    chosen = selector("cd").select(GROUPS, rows_at_angles(("a", 0, None), ("b", 180, None), ("t95", 95, None)), 3)
    assert chosen[0] == chosen[1] and sorted(chosen[0]) == [1, 4, 7]
    assert sorted(chosen[2]) == [1, 3, 7]  # the middle of 90, 95 and 102 is 95.7, and 90 is next after the query itself


def test_clustering_retrieval_takes_each_groups_nearest():
    assert selector("clustering_retrieval").select(GROUPS, query("q", 70), 3) == [[3, 2, 6]]


def test_random_is_even_seeded_and_independent_of_the_other_queries():
    queries = rows_at_angles(*((f"q{number}", 0, None) for number in range(900)))
    chosen = selector("random").select(GROUPS, queries, 2)
    counts = Counter(index for indices in chosen for index in set(indices))
    assert len(counts) == 9 and all(abs(count - 200) < 50 for count in counts.values())  # four standard deviations
    assert selector("random").select(GROUPS, queries.take([7]), 2) == [chosen[7]]
    assert selector("random", seed=1).select(GROUPS, queries, 2) != chosen


def test_bm25_follows_the_okapi_formula():
    documents = ["cat sat", "cat cat cat dog bird fish tree", "dog", "the cat and the dog", "bird", "cat"]
    words = [text.split() for text in documents]
    wanted = ["cat", "dog"]

    def okapi(document):
        norm = 1.5 * (0.25 + 0.75 * len(document) / np.mean(list(map(len, words))))
        having = {word: sum(word in other_document for other_document in words) for word in wanted}
        idf = {word: math.log(1 + (len(words) - count + 0.5) / (count + 0.5)) for word, count in having.items()}
        return sum(idf[word] * document.count(word) * 2.5 / (document.count(word) + norm) for word in wanted)

    pool = rows_at_angles(*((text, 0, "yes") for text in documents))
    bm25 = selector("bm25")
    assert bm25.select(pool, query("Cat, DOG, zebra", 0), 6) == [
        sorted(range(6), key=lambda index: -okapi(words[index]))
    ]
    assert bm25.select(pool, rows_at_angles(("zebra", 0, None), ("...", 0, None)), 2) == [[0, 1], [0, 1]]


def test_retrieval_is_by_cosine_and_a_row_is_never_its_own_demonstration():
    examples = [Example(text) for text in ("a", "b", "A ", "c", "d")]
    angles = np.array([0, 0.5, 0, 0.2, 3])
    pool = Rows(examples, np.column_stack([np.cos(angles), np.sin(angles)]), examples)
    assert Kate().select(pool, pool.take([0, 4]), 2) == [[3, 1], [1, 3]]
    assert Kate().select(pool, pool.take([0]), 9) == [[3, 1, 4]]
