"""Recipes: which parts of a document to keep."""

from dataclasses import dataclass

from textpare.errors import TextpareError, require, suggestion

# A control is a recipe that extracts no features and only truncates, as a baseline for the others.
CONTROLS = ("full", "head", "head+tail")
SENTENCES = ("first", "second", "last")
# The features that take a count, as in `nouns:10`.
COUNTED = ("nouns", "verbs", "adjectives", "adverbs", "proper_nouns", "entities", "tfidf", "rake")
EVIDENCE = "evidence"
_WITHOUT_SPACY = {*CONTROLS, "tfidf", "rake", EVIDENCE}
_FORMS = ", ".join([*SENTENCES, *(f"{name}:N" for name in COUNTED), EVIDENCE])

# The paper's budgets.
_FULL_TEXT_TOKENS = 512
_MINIMIZED_TOKENS = 64


@dataclass(frozen=True)
class Part:
    """A feature of a recipe, and how many of its words or phrases to keep, if it takes a count."""

    feature: str
    count: int | None = None

    def __str__(self) -> str:
        return self.feature if self.count is None else f"{self.feature}:{self.count}"


@dataclass(frozen=True)
class Recipe:
    """Features in the order that the minimized text has them, or one control."""

    parts: tuple[Part, ...]

    @classmethod
    def parse(cls, text: str) -> "Recipe":
        compact = "".join(text.lower().split())
        if compact in CONTROLS:
            return cls((Part(compact),))
        parts = tuple(_parse_part(part, text) for part in compact.split("+"))
        require(len({part.feature for part in parts}) == len(parts), f"The recipe {text!r} names a feature twice.")
        return cls(parts)

    @property
    def features(self) -> set[str]:
        return {part.feature for part in self.parts}

    @property
    def annotated(self) -> set[str]:
        """The features that need spaCy's annotations."""
        return self.features - _WITHOUT_SPACY

    @property
    def control(self) -> str | None:
        """The recipe's name if it is one of `CONTROLS`, or else None."""
        return str(self) if str(self) in CONTROLS else None

    def default_tokens(self, model_limit: int | None) -> int:
        """Return the paper's token budget for this recipe, or the model's limit if that is lower."""
        tokens = _FULL_TEXT_TOKENS if self.control == "full" else _MINIMIZED_TOKENS
        return min(tokens, model_limit or tokens)

    def __str__(self) -> str:
        return "+".join(map(str, self.parts))


def _parse_part(part: str, recipe: str) -> Part:
    name, colon, count = part.partition(":")
    if name in COUNTED:
        valid = count.isascii() and count.isdigit() and len(count) < 7 and int(count) > 0
        require(valid, f"In the recipe {recipe!r}, {name} needs a count of 1 or more, as in {name}:10.")
        return Part(name, int(count))
    if name in (*SENTENCES, EVIDENCE):
        require(not colon, f"In the recipe {recipe!r}, {name} takes no count.")
        return Part(name)
    if name in ("full", "head", "tail"):
        raise TextpareError(f"In the recipe {recipe!r}: {', '.join(CONTROLS)} are controls, which stand alone.")
    hint = suggestion(name, (*SENTENCES, *COUNTED, EVIDENCE, *CONTROLS))
    raise TextpareError(
        f"The recipe {recipe!r} has no feature {name!r}.{hint} Join any of {_FORMS} with +, or use one of "
        f"{', '.join(CONTROLS)}."
    )
