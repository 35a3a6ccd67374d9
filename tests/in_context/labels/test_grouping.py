"""Splitting classes into groups."""

import numpy as np

from tests.strategies import TREE
from textpare.data.example import Example
from textpare.in_context.labels.grouping import Centroids, Ordinal
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.labels.space import Classes


def test_classes_are_grouped_by_their_texts_not_their_names():
    labels = ["very negative", "very positive", "negative", "positive"]
    vectors = np.array([[-1.0, 0], [1, 0], [-0.8, 0.1], [0.8, 0.1]])
    space = Scheme.of_classes(labels, None, None, None).space([Example("", label) for label in labels], vectors)
    assert [part.members for part in space.split(2)] == [("very negative", "negative"), ("very positive", "positive")]


def test_an_order_gives_contiguous_groups_and_a_hierarchy_wins():
    assert [part.members for part in Classes(tuple("abcde"), Ordinal()).split(3)] == [("a", "b"), ("c",), ("d", "e")]
    labels = ["car", "cat", "dog", "fern", "oak", "pen"]
    living, made = Scheme.of_classes(labels, labels, TREE, None).space([], np.empty(0)).split(4)
    assert (str(made), made.split(2)) == ("made (car or pen)", (made,))
    assert [str(part) for part in living.split(4)] == ["animal (cat or dog)", "plant (fern or oak)"]


def test_balanced_groups_differ_in_size_by_at_most_one():
    points = dict(zip("abcdefg", np.array([[0], [0.1], [0.2], [0.3], [0.4], [0.5], [9]]), strict=True))
    assert Centroids(points).groups(tuple("abcdefg"), 2)[1] == ("g",)
    assert Centroids(points, balanced=True).groups(tuple("abcdefg"), 2) in (
        [tuple("abcd"), tuple("efg")],
        [tuple("abc"), tuple("defg")],
    )
