"""The statistical features: TF-IDF words and RAKE phrases."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import regex

_WORD = r"\w+(?:['’&.-]\w+)*"
_WORDS = regex.compile(_WORD)
_WORDS_AND_MARKS = regex.compile(rf"{_WORD}|[^\w\s]")
_NEGATIONS = {"no", "not", "never", "nor", "cannot"}
_LONGEST_PHRASE = 12


@cache
def stop_words() -> frozenset[str]:
    """spaCy's list without the negations, which turn a phrase's meaning round, and with its contractions."""
    from spacy.lang.en.stop_words import STOP_WORDS

    endings = [apostrophe + ending for apostrophe in "'’" for ending in ("s", "m", "re", "ve", "d", "ll")]
    return frozenset(word + ending for word in STOP_WORDS - _NEGATIONS for ending in ["", *endings])


def content_words(text: str) -> list[str]:
    stops = stop_words()
    return [word for word in _WORDS.findall(text.lower()) if len(word) > 1 and word not in stops]


@dataclass(frozen=True)
class Idf:
    """Inverse document frequencies from the training rows."""

    documents: int
    weights: dict[str, float]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "Idf":
        from sklearn.feature_extraction.text import TfidfVectorizer

        if not any(map(content_words, texts)):
            return cls(len(texts), {})
        vectorizer = TfidfVectorizer(analyzer=content_words).fit(texts)
        return cls(len(texts), dict(zip(vectorizer.get_feature_names_out(), vectorizer.idf_.tolist(), strict=True)))

    def top_words(self, text: str, count: int) -> list[str]:
        # A new word weighs as one that a single training row had, so that new rows are minimized as training rows were.
        rarest = math.log((1 + self.documents) / 2) + 1
        counts = Counter(content_words(text))
        return sorted(counts, key=lambda word: -counts[word] * self.weights.get(word, rarest))[:count]


def rake_phrases(text: str, count: int) -> list[str]:
    from rake_nltk import Rake

    rake = Rake(
        stopwords={"|"},
        punctuations={"|"},
        include_repeated_phrases=False,
        sentence_tokenizer=lambda whole: [whole],
        word_tokenizer=_rake_tokens,
    )
    rake.extract_keywords_from_text(text)
    return rake.get_ranked_phrases()[:count]


def _rake_tokens(text: str) -> list[str]:
    """Turn every mark into one that RAKE breaks at, and break long runs, on which it is quadratic."""
    stops, tokens, run = stop_words(), [], 0
    for token in _WORDS_AND_MARKS.findall(text.lower()):
        if token in stops or not any(character.isalnum() for character in token):
            token, run = "|", 0
        elif (run := run + 1) > _LONGEST_PHRASE:
            tokens.append("|")
            run = 1
        tokens.append(token)
    return tokens
