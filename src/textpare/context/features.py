"""The paper's eleven features. Each gives a list of items (sentences, words or phrases), best first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from textpare.context.annotation import PARTS_OF_SPEECH
from textpare.context.keywords import Idf, rake_phrases
from textpare.context.recipe import SENTENCES, Part

LAYERS = dict.fromkeys(SENTENCES, "sentences") | dict.fromkeys(PARTS_OF_SPEECH, "tags") | {"entities": "entities"}
ENGLISH_ONLY = {*PARTS_OF_SPEECH, "entities", "tfidf", "rake"}


def extract(part: Part, text: str, annotations: Mapping[str, Any], idf: Idf | None) -> list[str]:
    """`annotations` holds the text's layers that `LAYERS` names for the part."""
    if part.count is None:
        sentences = annotations["sentences"]
        return {"first": sentences[:1], "second": sentences[1:2], "last": sentences[-1:]}[part.feature]
    if part.feature == "rake":
        return rake_phrases(text, part.count)
    if part.feature == "tfidf":
        assert idf is not None
        return idf.top_words(text, part.count)
    if part.feature == "entities":
        return most_frequent(annotations["entities"], part.count)
    return most_frequent(annotations["tags"][PARTS_OF_SPEECH[part.feature]], part.count)


def most_frequent(items: Sequence[str], count: int) -> list[str]:
    """Unique without regard to case; ties go to the first occurrence, whose spelling is kept."""
    spellings = {item.casefold(): item for item in reversed(items)}
    return [spellings[key] for key, _ in Counter(item.casefold() for item in items).most_common(count)]
