"""Whole answers' log-probabilities from a server's top tokens."""

import math
from types import SimpleNamespace

import pytest

from tests.in_context.llm.inputs import LABELS
from textpare.in_context.llm.backend import Request
from textpare.in_context.llm.completions import read_completion
from textpare.in_context.llm.token_logprobs import answer_logprobs


def step(token, **tops):
    tops = {name.replace("END", '"'): math.log(chance) for name, chance in tops.items()}
    return token, tops.get(token, -30.0), list(tops.items())


def test_a_servers_top_tokens_give_whole_answers_probabilities():
    forced = [step('```json\n{"answer": "', Well=0.9)]  # what the schema forced does not count
    steps = [
        *forced,
        step("card", card=0.6, very=0.2, positive=0.1),
        step("_lost", _lost=0.7, END=0.25),
        step('"}', END=1),
    ]
    probabilities = [math.exp(value) for value in answer_logprobs(steps, LABELS[:5])]
    assert probabilities[:4] == pytest.approx([0.6 * 0.25, 0.6 * 0.7, 0.1, 0.2])
    assert probabilities[4] < 0.02


def test_a_reply_that_is_no_answer_has_no_probabilities():
    assert answer_logprobs([step("Well", Well=0.9, card=0.1)], LABELS) is None
    assert answer_logprobs([], LABELS) is None


@pytest.mark.parametrize(("reply", "answers"), [("Answer: B", ["A", "B"]), ("3.7", ["3", "4"]), ("card lost", LABELS)])
def test_a_reply_that_only_begins_like_an_answer_has_no_probabilities(reply, answers):
    assert answer_logprobs([step(reply, other=0.1)], answers) is None


def test_log_probabilities_may_cover_a_thought_and_split_a_character():
    def step(*tops):
        tokens = [SimpleNamespace(token="?", bytes=list(raw), logprob=logprob) for raw, logprob in tops]
        return SimpleNamespace(**vars(tokens[0]), top_logprobs=tokens)

    good = "好".encode()
    bad = "坏".encode()
    steps = [
        step(("坏?".encode(), -1)),
        step((b"</think>", -1)),
        step((good[:2], -0.1), (bad[:2], -2.4)),
        step((good[2:], 0)),
    ]
    choice = SimpleNamespace(
        message=SimpleNamespace(content="坏?</think>好"), logprobs=SimpleNamespace(content=steps), finish_reason="stop"
    )
    reply = read_completion(SimpleNamespace(choices=[choice], usage=None), Request("", "", ("好", "坏")))
    assert reply.logprobs == pytest.approx([-0.1, -2.4])
