"""Checking a user's order, hierarchy and descriptions against the labels."""

import pytest

from textpare.errors import TextpareError
from textpare.in_context.labels.scheme import Scheme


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
