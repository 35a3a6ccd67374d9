"""The search in section 3.1 of the context minimization paper.

It adds a feature to the best recipe so far, raises the feature's count while that helps, and moves on to the next
family of features when one does not help.
"""

from collections import Counter
from collections.abc import Callable

from textpare.context.recipe import SENTENCES, Part, Recipe

FAMILIES = (
    ("first", "last", "second"),
    ("nouns", "adjectives", "verbs", "adverbs"),
    ("proper_nouns", "entities"),
    ("tfidf", "rake"),
)
_ALL_FEATURES = {feature for family in FAMILIES for feature in family}
_COUNT_STEP = 5  # the paper's: a feature's count starts at this, and grows by it


def grow(score: Callable[[str], float | None], max_trials: int) -> list[str]:
    """Run the search, and return the recipes that were tried, in order.

    `score` returns a recipe's score, where higher is better, or None for a recipe that has no result.

    The paper leaves the order open. Here the search stays in a family while its features help. It ends after
    `max_trials`, or when every feature that the best recipe lacks has been added to it without helping.
    """
    search = _GreedySearch(score, max_trials)
    family_index = 0
    times_added = Counter[str]()
    failed: set[str] = set()  # the features that did not help the current best recipe
    while search.has_trials_left:
        remaining = _ALL_FEATURES - failed - Recipe(search.best_parts).features
        if not remaining:
            break
        candidates = [feature for feature in FAMILIES[family_index] if feature in remaining]
        if candidates:
            feature = min(candidates, key=lambda candidate: times_added[candidate])
            times_added[feature] += 1
            if search.try_feature(feature):
                failed.clear()
                continue
            failed.add(feature)
        family_index = (family_index + 1) % len(FAMILIES)
    return search.tried


class _GreedySearch:
    """Scores recipes, up to `max_trials` of them, and remembers the best."""

    def __init__(self, score: Callable[[str], float | None], max_trials: int) -> None:
        self._score = score
        self._max_trials = max_trials
        self._best_score = -float("inf")
        self.best_parts: tuple[Part, ...] = ()
        self.tried: list[str] = []

    @property
    def has_trials_left(self) -> bool:
        return len(self.tried) < self._max_trials

    def try_feature(self, feature: str) -> bool:
        """Add a feature to the best recipe, raise its count while the score rises, and return whether it helped."""
        base = self.best_parts
        if feature in SENTENCES:  # a sentence has no count
            return self._try_recipe((*base, Part(feature)))
        helped = False
        count = _COUNT_STEP
        while self._try_recipe((*base, Part(feature, count))):
            helped = True
            count += _COUNT_STEP
        return helped

    def _try_recipe(self, parts: tuple[Part, ...]) -> bool:
        """Score a recipe if a trial is left, and return whether it became the best."""
        if not self.has_trials_left:
            return False
        recipe = str(Recipe(parts))
        self.tried.append(recipe)
        score = self._score(recipe)
        if score is not None and score > self._best_score:
            self.best_parts = parts
            self._best_score = score
            return True
        return False
