"""Parsing and printing recipes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textpare.context.recipe import CONTROLS, COUNTED, SENTENCES, Part, Recipe
from textpare.errors import TextpareError

PARTS = st.sampled_from([*SENTENCES, "evidence"]).map(Part) | st.builds(
    Part, st.sampled_from(COUNTED), st.integers(1, 999)
)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("first+nuons:5", "Did you mean 'nouns'"),
        ("rake", "needs a count"),
        ("rake:0", "needs a count"),
        ("first:2", "takes no count"),
        ("head+rake:5", "stand alone"),
        ("first+first", "twice"),
        ("", "no feature"),
    ],
)
def test_a_mistyped_recipe_says_what_is_wrong(recipe, message):
    with pytest.raises(TextpareError, match=message):
        Recipe.parse(recipe)


@given(
    st.lists(PARTS, min_size=1, unique_by=lambda part: part.feature)
    | st.sampled_from(CONTROLS).map(lambda name: [Part(name)])
)
def test_any_recipe_round_trips(parts):
    recipe = Recipe(tuple(parts))
    assert Recipe.parse(str(recipe)) == Recipe.parse(str(recipe).upper().replace("+", " + ")) == recipe
