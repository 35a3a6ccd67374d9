"""The tuples that the score predictor trains on."""

import re
from collections import Counter

import numpy as np
import pytest

from tests.in_context.decomposition.stand_ins import FIVE, Knowing, Saying
from textpare.data.example import Example
from textpare.in_context.decomposition.asking import Answer, Asker, Query
from textpare.in_context.decomposition.tuples import Explored, explore
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.labels.space import Interval
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording


def test_tuple_texts_are_never_demonstrations(fit_icl, server):
    fit_icl("--data.test_share=0", config="sicl_driven")
    texts = {asked.text for asked in server.asked}
    shown = {text for asked in server.asked for text in re.findall("Text: (.*)\nAnswer", asked.prompt)}
    assert len(texts) == 90 // 5 and shown and not texts & shown


def test_the_driven_policy_is_judged_by_the_score_that_it_would_give():
    scale = Interval(0, 1, 1)
    chances = np.array([0.6 if value == 0 else 0.4 if value == 1 else 0 for value in scale.answers])
    walk = Walk(query := Query(Example("text"), (), scale), scale, [((scale,), Answer(0.0, chances, "ok", {}))], 0.0)
    assert [Explored(query, 0.4, {}, expects).loss_of(walk) for expects in (False, True)] == pytest.approx([0.16, 0])


def test_tuples_cover_every_reachable_node_and_ask_nothing_twice():
    scale = Interval(0, 100, 100)
    llm = Knowing(10.0)
    (text,), _ = explore([Query(Example("text"), (), scale)], [10.0], llm, 4, 3, 8)
    assert len(llm.asked) == len(set(llm.asked))
    for node in (scale, *(scale.split(width)[0] for width in (2, 3, 4))):
        assert all(node.split(width) in text.tuples() for width in (1, 2, 3, 4))


def test_a_tuples_score_is_the_loss_of_that_split_and_then_the_answer():
    def say(request):  # right only when it has two labels to choose from
        return {("class0", "class1"): "class1"}.get(request.answers, request.answers[0])

    asker = Asker(CachedLLM(Saying(say), Counter()), Wording(), FIVE, [])
    (text,), _ = explore([Query(Example("text"), (), FIVE)], ["class1"], asker, 4, 2, 8)
    assert [text.tuples()[FIVE.split(width)] for width in (1, 2, 3, 4)] == [1, 0, 0, 1]
