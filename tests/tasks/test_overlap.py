"""ROUGE-1 and BLEU, against rouge-score and sacrebleu."""

import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from textpare.tasks.overlap import bleu_counts, corpus_bleu, rouge1, row_score

WORDS = ["the", "The", "cat", "cats", "sat,", "café", "£5.3m", "it's", "U.S.", "co-op", "(a)", "&amp;", "\n", "_x"]
LATIN = st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join)
CHINESE = st.lists(st.sampled_from(["我们", "喜欢", "足球", "比赛", "，", "。", "3"]), max_size=9).map("今天".join)


@given(LATIN, LATIN)
def test_rouge_agrees_with_rouge_score(text, reference):
    wanted = RougeScorer(["rouge1"]).score(reference, text)["rouge1"]
    assert rouge1(text, reference) == pytest.approx((wanted.recall, wanted.fmeasure))


def test_rouge_reads_the_scripts_that_rouge_score_drops():
    assert rouge1("我喜欢猫", "我喜欢足球。") == pytest.approx((3 / 5, 6 / 9))
    assert rouge1("Кошка спит", "кошка ест рыбу") == pytest.approx((1 / 3, 2 / 5))
    assert rouge1("iPhone", "苹果发布iPhone")[0] == 1 / 5 and rouge1("Tôi đã ăn", "Tải đỏ ơn") == (0, 0)


@pytest.mark.parametrize(("texts", "tokenize"), [(LATIN, "13a"), (CHINESE.map("很好{}".format), "zh")])
@given(st.data())
def test_bleu_agrees_with_sacrebleu(texts, tokenize, data):
    written, references = zip(*data.draw(st.lists(st.tuples(texts, texts), min_size=1, max_size=5)), strict=True)
    wanted = sacrebleu.corpus_bleu(written, [references], tokenize=tokenize).score
    assert 100 * corpus_bleu(bleu_counts(written, references)) == pytest.approx(wanted)
    wanted = sacrebleu.sentence_bleu(written[0], references[:1], tokenize=tokenize).score
    assert 100 * row_score("bleu", written[0], references[0]) == pytest.approx(wanted)
