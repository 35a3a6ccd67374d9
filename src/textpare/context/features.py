"""Extracting the paper's eleven features from a text: sentences, parts of speech, entities and keywords."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from textpare.context.annotation import PARTS_OF_SPEECH
from textpare.context.keywords import Idf, rake_phrases
from textpare.context.recipe import SENTENCES, Part

# The layer of spaCy's annotations that each feature is read from, for the features that need one.
LAYERS = {
    **dict.fromkeys(SENTENCES, "sentences"),
    **dict.fromkeys(PARTS_OF_SPEECH, "tags"),
    "entities": "entities",
}
ENGLISH_ONLY = {*PARTS_OF_SPEECH, "entities", "tfidf", "rake"}


def extract(part: Part, text: str, annotations: Mapping[str, Any], idf: Idf | None) -> list[str]:
    """Return the sentences, words or phrases that one part of a recipe keeps of the text, the best first.

    `annotations` holds the text's annotations by layer, and must have the layer that `LAYERS` names for the part.
    """
    if part.count is None:  # only a sentence takes no count
        sentences = annotations["sentences"]
        sentence_by_feature = {"first": sentences[:1], "second": sentences[1:2], "last": sentences[-1:]}
        return sentence_by_feature[part.feature]
    if part.feature == "rake":
        return rake_phrases(text, part.count)
    if part.feature == "tfidf":
        assert idf is not None
        return idf.top_words(text, part.count)
    if part.feature == "entities":
        return most_frequent(annotations["entities"], part.count)
    tag = PARTS_OF_SPEECH[part.feature]
    return most_frequent(annotations["tags"][tag], part.count)


def most_frequent(items: Sequence[str], count: int) -> list[str]:
    """Return the most frequent items, ignoring case. A tie goes to the earlier item, and its first spelling is kept."""
    first_spellings: dict[str, str] = {}
    for item in items:
        first_spellings.setdefault(item.casefold(), item)
    counts = Counter(item.casefold() for item in items)
    return [first_spellings[folded] for folded, _ in counts.most_common(count)]
