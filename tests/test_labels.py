import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textpare.data.example import Example
from textpare.errors import TextpareError
from textpare.in_context.labels.grouping import Centroids, Hierarchy, Ordinal
from textpare.in_context.labels.scheme import Scheme
from textpare.in_context.labels.space import Classes, Interval

TREE = {"living": {"animal": ["cat", "dog"], "plant": ["oak", "fern"]}, "made": ["car", "pen"]}


@st.composite
def classes(draw):
    kind = draw(st.sampled_from(["centroids", "ordinal", "hierarchy"]))
    if kind == "hierarchy":
        members = draw(
            st.lists(st.sampled_from(["cat", "dog", "oak", "fern", "car", "pen", "stray"]), min_size=2, unique=True)
        )
        return Classes(tuple(members), Hierarchy(TREE))
    members = tuple(f"label{number}" for number in range(draw(st.integers(2, 12))))
    points = {member: np.array([draw(st.integers(0, 3)), draw(st.integers(0, 3))]) for member in members}
    return Classes(members, Centroids(points) if kind == "centroids" else Ordinal())


INTERVALS = st.builds(lambda low, span: Interval(low, low + span, span), st.floats(-1000, 1000), st.floats(0.01, 1000))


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


def test_unquoted_yaml_labels_find_their_labels():
    scheme = Scheme.of_classes(["01", "no", "yes"], [False, 1, True], None, {False: "refuses"})
    assert (scheme.labels, scheme.descriptions) == (["no", "01", "yes"], {"no": "refuses"})


@pytest.mark.parametrize(
    ("order", "hierarchy", "message"),
    [
        (["low", "hihg"], None, "Did you mean 'high'"),
        (["low"], None, "each label once"),
        (None, {"a": ["low"], "b": ["low"]}, "two groups"),
    ],
)
def test_a_wrong_scheme_is_refused(order, hierarchy, message):
    with pytest.raises(TextpareError, match=message):
        Scheme.of_classes(["high", "low"], order, hierarchy, None)
