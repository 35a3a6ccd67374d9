"""The recipes in the context minimization paper's appendix."""

import re

from textpare.context.recipe import Recipe

ALWAYS = ("evidence", "head", "head+tail")  # the recipes that take part in every search

# Tables 6 to 8, 10 and 11 have the same recipes. Here they stand in the order of Table 10.
_PAPER = """
first+proper_nouns:10+nouns:10
tfidf:20
first+tfidf:10
proper_nouns:10+nouns:10+adjectives:10
first+last+tfidf:10
first+rake:15
proper_nouns:10+nouns:10
first+proper_nouns:5+nouns:5+adjectives:5+verbs:5
proper_nouns:10+nouns:10+adjectives:10+verbs:10
first+last+proper_nouns:10+nouns:5
first+rake:10
first+proper_nouns:15+nouns:5
first+last+rake:10
rake:15
first+proper_nouns:5+nouns:5+adjectives:5
tfidf:15
first+nouns:15
rake:20
first+last+proper_nouns:10+verbs:5
first+proper_nouns:15+adjectives:5
first+proper_nouns:15+verbs:5
first+proper_nouns:10+adjectives:5
first+adjectives:10+proper_nouns:10
first+proper_nouns:15
first+proper_nouns:20
first+proper_nouns:10
tfidf:10+proper_nouns:5
first+entities:10
first+second
first+last
first+adjectives:15+verbs:5
first+adjectives:20
first+adjectives:15
first
tfidf:10
"""
# Table 9.
_PAPER_IMDB = """
first+last+adjectives:10+adverbs:5
first+last+adjectives:15+adverbs:10
first+last+adjectives:10
first+last+adjectives:10+nouns:5
first+last+adjectives:15
first+last+tfidf:10
first+last+rake:10
first+last+adjectives:10+verbs:5
first+last+rake:10+adjectives:10
first+last
first+adjectives:10+rake:5
first+adjectives:15+verbs:10
first+rake:15
first+adjectives:15+verbs:5
first+adjectives:10+proper_nouns:5+verbs:5
first+adjectives:15
first+rake:10
first+adjectives:10+proper_nouns:10
rake:20
first+adjectives:10+nouns:5+verbs:5
proper_nouns:10+nouns:10+adjectives:10+verbs:10
first+proper_nouns:5+nouns:5+adjectives:5+verbs:5
first+proper_nouns:5+nouns:5+adjectives:5
first+adjectives:5+adverbs:5+verbs:5
proper_nouns:10+nouns:10+adjectives:10
first+proper_nouns:10+adjectives:5
rake:15
first+proper_nouns:15+adjectives:5
first+second
tfidf:20
first+tfidf:10
first+proper_nouns:10+nouns:10
first+proper_nouns:15+nouns:5
first+proper_nouns:15+verbs:5
first+nouns:15
"""
LISTS = {"paper": _PAPER.split(), "paper_imdb": _PAPER_IMDB.split()}


def parse_recipes(text: str) -> list[str]:
    """Return the distinct recipes in `text`, which has recipes and names of `LISTS` with commas between them."""
    recipes = []
    for item in re.split(r"\s*,\s*", text.strip()):
        recipes += LISTS.get(item, [item])
    normalized = [str(Recipe.parse(recipe)) for recipe in recipes]
    return list(dict.fromkeys(normalized))
