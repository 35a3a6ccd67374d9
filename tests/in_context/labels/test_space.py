"""Partitions of classes and of intervals."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import INTERVALS, classes
from textpare.in_context.labels.space import Interval


@given(classes(), st.integers(1, 6))
def test_a_partition_of_classes_covers_them_without_overlap(space, width):
    assert sorted(member for part in space.split(width) for member in part.members) == sorted(space.members)


@given(INTERVALS, st.integers(1, 6), st.integers(1, 6), st.floats(0, 1))
def test_a_partition_of_an_interval_covers_it_without_overlap(space, width, inner_width, share):
    parts = [inner for part in space.split(width) for inner in part.split(inner_width)]
    assert len(parts) == width * inner_width
    for score in (min(space.high, space.low + share * space.span), space.high, *(part.low for part in parts)):
        assert sum(score in part for part in parts) == 1
    assert all(2 <= len(part.answers) <= 13 for part in parts)


def test_intervals_by_hand():
    scale = Interval.around([1.7, 55.0, 99.3])
    assert [str(part) for part in scale.split(3)] == ["0 to 33", "33 to 67", "67 to 100"]
    assert Interval.around([0.0, 5.0]).split(2)[0].answers == (0, 0.5, 1, 1.5, 2)
    assert scale.loss(60.0, 50.0) == pytest.approx(0.01)
