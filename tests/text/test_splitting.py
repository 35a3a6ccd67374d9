"""Finding words, in a batch of texts and in one."""

from hashlib import blake2b
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import TEXT_BATCHES, TEXT_PIECES
from textpare.text.older_rules import TEXT_RULES_BY_VERSION
from textpare.text.rules import NEW_RULES, clean
from textpare.text.splitting import SplitTexts
from textpare.text.words import WORD, split_words


@given(TEXT_BATCHES)
def test_a_batch_has_the_words_that_each_text_has_alone(texts):
    split = SplitTexts.of(texts)
    for batch, wanted in ((split, texts), (split.take(range(len(texts))[::-2]), texts[::-2])):
        for text, (start, end) in zip(wanted, pairwise(batch.starts), strict=True):
            pieces = split_words(clean(text), emoticons=True)
            word_ids = batch.words[start:end]
            assert batch.spellings[word_ids].tolist() == pieces[1::2]
            assert batch.touching[word_ids][1:].tolist() == [not between for between in pieces[2:-1:2]]


def test_both_ways_of_finding_words_agree():
    for code in [*range(0x300), *range(0x2000, 0x2100)]:
        text = f"a{chr(code)}b {chr(code)} it{chr(code)}"
        assert split_words(text)[1::2] == WORD.findall(text)
        assert "".join(split_words(text)) == text


MARKUP = st.sampled_from(["<p>", "</b>", "<br>", "&lt;", "&", ";", "<", "From: a\n", "\n\n", "ﬁ", "e\u0301", "İ", "™"])


@given(st.lists(st.lists(TEXT_PIECES | MARKUP | st.characters(), max_size=30).map("".join), max_size=6))
def test_the_kernels_clean_and_hash_as_python_does(texts):
    for rules in TEXT_RULES_BY_VERSION.values():
        split = SplitTexts.of(texts, rules)
        assert list(split.unmarked) == [rules.plain(text) for text in texts]
        assert split.hashes.tolist() == [plain_hash(word) for word in split.spellings]


def plain_hash(word):
    return int.from_bytes(blake2b(word.lower().encode(), digest_size=8).digest(), "little")


def test_every_character_is_cleaned_and_split_as_python_does():
    codes = [*range(0x32000), *range(0xE0000, 0xE0200), 0x10FFFF]
    texts = [f"a{chr(code)}b {chr(code)}" for code in codes]
    split = SplitTexts.of(texts)
    plain = [NEW_RULES.plain(text) for text in texts]
    assert list(split.unmarked) == plain
    assert split.spellings[split.words].tolist() == [word for text in plain for word in WORD.findall(text)]


def test_words_of_any_length_and_number_keep_their_hashes():
    words = ["Ä" * length + "b" * extra for length in range(1, 80) for extra in (0, 1)]
    words += [chr(code) for code in range(0x4E00, 0x9000)]  # more than the first table holds
    split = SplitTexts.of([" ".join(words)])
    assert split.hashes[split.words].tolist() == [plain_hash(word) for word in words]


def test_a_touching_word_is_not_taken_for_the_complement_of_its_bytes():
    split = SplitTexts.of(["$1N1M1L1K", "αβγδ"])
    assert split.hashes[split.words].tolist() == [plain_hash(word) for word in ("$", "1N1M1L1K", "αβγδ")]
