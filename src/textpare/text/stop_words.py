"""Which words a person could take for a reason. Signs and most stop words only puzzle."""

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

_UNTELLING_WORDS = ENGLISH_STOP_WORDS - {"no", "not", "never", "nothing", "cannot"}


def is_telling(word: str) -> bool:
    return len(word.encode()) > 1 and word.lower() not in _UNTELLING_WORDS
