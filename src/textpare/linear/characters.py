"""Character n-grams, for languages that inflect a lot or write no spaces, and for free spelling."""

import numpy as np

from textpare.compiling import Bytes, Hashes, Int64s, Out, kernel
from textpare.linear.tf_idf import Terms, shares
from textpare.linear.vocabulary import HashedVocabulary
from textpare.text.code_points import SPACE, character_traits, decode
from textpare.text.hash_index import EMPTY_HASH, extended_hash
from textpare.text.splitting import SplitTexts
from textpare.text.utf8 import Utf8Texts
from textpare.text.word_finding import find_words

_LONGEST = 5  # characters


class CharacterVocabulary(HashedVocabulary):
    """The runs of one to five characters that two training texts have, in lower case.

    A run stays within a stretch between spaces, and may include the space at either end.
    """

    def word_parts(self, text: SplitTexts, weights: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """Return each word's part of one text's scores under `weights`, along `direction`, of shape (words,).

        The words of a stretch share its part evenly. That of a stretch without words, such as `...`, goes to none.
        """
        stretches = Utf8Texts.of(text.unmarked[0].split())
        keys, starts = _keys_of(stretches)
        columns = self._index.find(keys)
        run_parts = shares(Terms(columns, starts[[0, -1]]), self.idf) * (weights[columns] @ direction)
        stretch_parts = np.diff(np.append(0, np.cumsum(run_parts))[starts])
        word_counts = np.diff(find_words(stretches, emoticons=text.rules.reads_emoticons).starts)
        return np.repeat(stretch_parts / word_counts.clip(1), word_counts)

    @staticmethod
    def _ngram_keys(texts: SplitTexts) -> tuple[np.ndarray, np.ndarray]:
        return _keys_of(texts.unmarked)

    @staticmethod
    def _is_common_enough(keys: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        return frequencies > 1


def _keys_of(texts: Utf8Texts) -> tuple[np.ndarray, np.ndarray]:
    lowered = texts.lowered()
    keys = np.empty(_LONGEST * (int(lowered.sizes.sum()) + len(lowered)), np.uint64)
    starts = np.empty(len(lowered) + 1, np.int64)
    run_hashes = np.zeros(_LONGEST + 1, np.uint64)
    _list_keys(lowered.buffer, lowered.starts, lowered.ends, character_traits(), run_hashes, keys, starts)
    return keys[: starts[-1]], starts


@kernel
def _list_keys(
    buffer: Bytes,
    text_starts: Int64s,
    text_ends: Int64s,
    traits: Bytes,
    run_hashes: Out[Hashes],
    keys: Out[Hashes],
    starts: Out[Int64s],
) -> None:
    """`run_hashes[n]` is working space for the hash of the last n characters."""
    size = 0
    starts[0] = 0
    run_hashes[0] = EMPTY_HASH
    for text in range(len(text_starts)):
        position = text_starts[text]
        end = text_ends[text]
        length = 0  # of the stretch so far, with the space before it
        while position <= end:
            code_point, width = decode(buffer, position) if position < end else (ord(" "), 1)
            position += width
            is_space = traits[code_point] & SPACE != 0
            if is_space and length == 0:
                continue
            if length == 0:
                run_hashes[1] = extended_hash(EMPTY_HASH, ord(" "))
                length = 1
            length += 1
            for run_length in range(min(length, _LONGEST), int(is_space), -1):  # a space alone is no run
                run_hashes[run_length] = extended_hash(run_hashes[run_length - 1], ord(" ") if is_space else code_point)
                keys[size] = run_hashes[run_length]
                size += 1
            if is_space:
                length = 0
        starts[text + 1] = size
