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
_CONTRACTION_ENDINGS = ("s", "m", "re", "ve", "d", "ll")
_MAX_PHRASE_WORDS = 12  # RAKE is quadratic in the length of a phrase
_PHRASE_BREAK = "|"  # the one token at which RAKE is told to end a phrase


@cache
def stop_words() -> frozenset[str]:
    """Return spaCy's stop words and their contractions, without the negations, which reverse a phrase's meaning."""
    from spacy.lang.en.stop_words import STOP_WORDS

    endings = [""]
    for apostrophe in "'’":
        endings += [apostrophe + ending for ending in _CONTRACTION_ENDINGS]
    return frozenset(word + ending for word in STOP_WORDS - _NEGATIONS for ending in endings)


def content_words(text: str) -> list[str]:
    """Return the text's words in lower case, without stop words and single characters."""
    stops = stop_words()
    return [word for word in _WORDS.findall(text.lower()) if len(word) > 1 and word not in stops]


@dataclass(frozen=True)
class Idf:
    """Inverse document frequencies from the training rows. A saved minimizer stores these fields by name.

    Attributes:
        documents: The number of training texts.
        weights: The IDF of each content word in them.
    """

    documents: int
    weights: dict[str, float]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "Idf":
        from sklearn.feature_extraction.text import TfidfVectorizer

        if not any(map(content_words, texts)):
            return cls(len(texts), {})
        vectorizer = TfidfVectorizer(analyzer=content_words).fit(texts)
        weights = dict(zip(vectorizer.get_feature_names_out(), vectorizer.idf_.tolist(), strict=True))
        return cls(len(texts), weights)

    def top_words(self, text: str, count: int) -> list[str]:
        """Return the text's content words with the highest TF-IDF, the highest first."""
        # A new word weighs as one that a single training row had, so that new rows are minimized as training rows were.
        new_word_idf = math.log((1 + self.documents) / 2) + 1
        counts = Counter(content_words(text))
        ranked = sorted(counts, key=lambda word: -counts[word] * self.weights.get(word, new_word_idf))
        return ranked[:count]


def rake_phrases(text: str, count: int) -> list[str]:
    """Return the text's best key phrases by RAKE (Rapid Automatic Keyword Extraction), the best first."""
    from rake_nltk import Rake

    rake = Rake(
        stopwords={_PHRASE_BREAK},
        punctuations={_PHRASE_BREAK},
        include_repeated_phrases=False,
        sentence_tokenizer=lambda whole_text: [whole_text],
        word_tokenizer=_rake_tokens,
    )
    rake.extract_keywords_from_text(text)
    return rake.get_ranked_phrases()[:count]


def _rake_tokens(text: str) -> list[str]:
    """Split the text into words, with a phrase break for each stop word or punctuation mark, and within long runs."""
    stops = stop_words()
    tokens = []
    phrase_words = 0
    for token in _WORDS_AND_MARKS.findall(text.lower()):
        if token in stops or not any(character.isalnum() for character in token):
            tokens.append(_PHRASE_BREAK)
            phrase_words = 0
            continue
        if phrase_words == _MAX_PHRASE_WORDS:
            tokens.append(_PHRASE_BREAK)
            phrase_words = 0
        tokens.append(token)
        phrase_words += 1
    return tokens
