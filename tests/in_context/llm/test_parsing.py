"""From an LLM's reply to an allowed answer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.in_context.llm.inputs import LABELS
from textpare.in_context.labels.space import Interval
from textpare.in_context.llm.parsing import parse_choice, parse_score

SCALE = Interval(0, 5, 5)


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        *((label, label) for label in LABELS),
        ("Card Lost.", "card_lost"),
        ("I would say it is very positive!", "very positive"),
        ("label = 'positive'", "positive"),
        ('{"answer": "10"}', "10"),
        ("<think>card or 1?</think> It is 10.", "10"),
        ("discard", None),
        ("100", None),
        ("1.5", None),
        ("card or positive", None),
        ("", None),
    ],
)
def test_parsing_takes_the_exact_match_then_the_longest(reply, label):
    assert parse_choice(reply, LABELS) == parse_choice(reply, LABELS[::-1]) == label


@pytest.mark.parametrize(
    ("reply", "letter"), [("(B)", "B"), ("b", "B"), ("A good answer is B", "B"), ("It is a puzzle", None)]
)
def test_letters_are_not_articles(reply, letter):
    assert parse_choice(reply, ["A", "B"]) == letter


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("3.5", 3.5),
        ("Score: 4/5", 4),
        ("2,5", 2.5),
        ("About 3 out of 5.", 3),
        ("7", None),
        ("-1", None),
        ("2 or 3", None),
        ("nan", None),
    ],
)
def test_scores(reply, score):
    assert parse_score(reply, SCALE) == score


@given(
    st.lists(st.text() | st.sampled_from([*LABELS, '{"answer":', "1e999", "[" * 2000]), max_size=4).map("".join),
    st.lists(st.text(min_size=1), min_size=1),
)
def test_any_reply_parses_to_an_allowed_answer_or_fails(reply, labels):
    assert parse_choice(reply, labels + LABELS) in [*labels, *LABELS, None]
    assert (score := parse_score(reply, SCALE)) is None or score in SCALE


def test_a_denied_label_is_no_answer_and_thousands_are_no_decimals():
    assert [parse_choice(reply, ["spam", "ham"]) for reply in ("not spam", "non-spam", "It isn't a spam")] == [None] * 3
    assert parse_choice("It is not spam.", ["spam", "not spam"]) == "not spam"
    assert parse_score("1,500", Interval(0, 5000, 5000)) == 1500
    assert [Interval(1, 15, 14).answers[end] for end in (0, -1)] == [1, 15]


def test_a_letter_and_a_label_need_no_space_between_them():
    assert parse_choice("B,C", ["A, C", "B, C", "B, D"]) == "B, C"
