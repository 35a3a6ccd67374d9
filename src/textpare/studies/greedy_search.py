"""The paper's search (section 3.1): add a feature, grow it by 5 while that helps, and else switch family."""

from collections.abc import Callable

from textpare.context.recipe import SENTENCES, Part, Recipe

FAMILIES = (
    ("first", "last", "second"),
    ("nouns", "adjectives", "verbs", "adverbs"),
    ("proper_nouns", "entities"),
    ("tfidf", "rake"),
)
STEP = 5


def grow(score: Callable[[str], float | None], max_trials: int) -> list[str]:
    """Return the recipes that were tried, in order. `score` gives None for a recipe that has no result.

    The paper leaves the order open. Here the search stays in a family while its features help, and ends when no feature
    is left that has not failed beside the best recipe.
    """
    best: tuple[Part, ...] = ()
    best_score, family = -float("inf"), 0
    tried: list[str] = []
    offered = dict.fromkeys((feature for features in FAMILIES for feature in features), 0)

    def helps(parts: tuple[Part, ...]) -> bool:
        nonlocal best, best_score
        if len(tried) >= max_trials:
            return False
        tried.append(str(Recipe(parts)))
        found = score(tried[-1])
        if better := found is not None and found > best_score:
            best, best_score = parts, found or 0.0
        return better

    failed: set[str] = set()
    while len(tried) < max_trials and (left := set(offered) - failed - Recipe(best).features):
        features = [feature for feature in FAMILIES[family] if feature in left]
        if features:
            feature, base = min(features, key=offered.__getitem__), best
            offered[feature] += 1
            count = None if feature in SENTENCES else STEP
            if helps((*base, Part(feature, count))):
                while count and helps((*base, Part(feature, count + STEP))):
                    count += STEP
                failed.clear()
                continue
            failed.add(feature)
        family = (family + 1) % len(FAMILIES)
    return tried
