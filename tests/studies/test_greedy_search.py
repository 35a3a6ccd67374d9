"""The paper's search for a recipe, and the lists in its appendix."""

import itertools

from textpare.studies.greedy_search import FAMILIES, grow
from textpare.studies.recipe_lists import LISTS, parse_recipes


def test_the_papers_strategy_grows_what_helps_and_else_switches_family():
    worth = {"first": 3, "nouns:5": 1, "nouns:10": 2, "nouns:15": 1.5}
    tried = grow(lambda recipe: sum(worth.get(part, -1) for part in recipe.split("+")), 35)
    assert tried[:7] == [
        "first",
        "first+last",
        "first+nouns:5",
        "first+nouns:10",
        "first+nouns:15",
        "first+nouns:10+adjectives:5",
        "first+nouns:10+proper_nouns:5",
    ]
    assert len(set(tried)) == len(tried) == 5 + 9  # every other feature is tried once beside the best recipe
    rising = itertools.count()
    assert len(grow(lambda recipe: next(rising), 35)) == 35
    assert len(grow(lambda recipe: None, 35)) == sum(map(len, FAMILIES))


def test_the_appendixs_lists():
    assert [len(parse_recipes(name)) for name in LISTS] == [35, 35]
    assert parse_recipes("paper_imdb")[0] == "first+last+adjectives:10+adverbs:5"
    assert parse_recipes("HEAD, paper,first") == ["head", *LISTS["paper"]]
