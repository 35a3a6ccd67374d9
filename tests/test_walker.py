from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import tiny
from tests.test_labels import INTERVALS, classes
from textpare.data.example import Example
from textpare.errors import TextpareError
from textpare.in_context.decomposition.asking import Answer, Asker, Query
from textpare.in_context.decomposition.policies import FLAT, TRAINING_FREE, Fixed, Greedy
from textpare.in_context.decomposition.score_network import QuestionEncoder
from textpare.in_context.decomposition.tuples import explore
from textpare.in_context.decomposition.walker import walk
from textpare.in_context.labels.grouping import Ordinal
from textpare.in_context.labels.space import Classes, Interval
from textpare.in_context.llm.backend import Reply
from textpare.in_context.llm.cached import CachedLLM
from textpare.in_context.llm.prompts import Wording
from textpare.in_context.retrieval.plain import Kate
from textpare.in_context.retrieval.retriever import Rows
from textpare.text.budget import Budget

FIVE = Classes(tuple(f"class{n}" for n in range(5)), Ordinal())
POLICIES = st.one_of(
    st.lists(st.integers(2, 5), max_size=4).map(lambda widths: Fixed(tuple(widths))),
    st.builds(
        lambda seed, width, depth: Greedy(lambda asked: np.random.default_rng(seed).random(len(asked)), width, depth),
        st.integers(0, 9),
        st.integers(2, 5),
        st.integers(1, 5),
    ),
)


class Knowing:
    """Stands for an LLM that is always right."""

    expects = False

    def __init__(self, truth):
        self.truth, self.asked = truth, []

    def ask(self, questions):
        self.asked += questions
        return [
            Answer(
                self.truth if len(parts) == 1 else next(part for part in parts if self.truth in part), None, "ok", {}
            )
            for _, parts in questions
        ]


class Saying:
    """A backend whose window is counted in words."""

    identity = {}

    def __init__(self, say, window=10_000):
        self.say, self.window, self.prompts = say, window, []

    def count(self, text):
        return len(text.split())

    def room(self, request):
        return self.window - self.count(request.prompt)

    def answer(self, requests, on_reply):
        for place, request in enumerate(requests):
            self.prompts.append(request.prompt)
            reply = self.say(request)
            on_reply(place, reply if isinstance(reply, Reply) else Reply(reply))


def walk_one(llm, space=FIVE, policy=FLAT, text="some text", shown=(), wording=None):
    asker = Asker(CachedLLM(llm, Counter()), wording or Wording(), space, ["class3", 2.0])
    return walk([Query(Example(text), tuple(shown), space)], policy, asker)[0]


@given(classes() | INTERVALS, POLICIES, st.data())
def test_the_walk_ends_and_an_llm_that_is_always_right_makes_no_error(space, policy, data):
    truth = data.draw(
        st.sampled_from(space.members) if isinstance(space, Classes) else st.floats(space.low, space.high)
    )
    (found,) = walk([Query(Example("text"), (), space)], policy, Knowing(truth))
    assert space.loss(found.label, truth) == 0 and truth in found.space
    assert len(found.steps) <= (policy.depth if isinstance(policy, Greedy) else len(policy.widths) + 1)


@given(classes(), POLICIES, st.text(max_size=20), st.sampled_from(["names", "letters"]))
def test_any_reply_ends_in_an_allowed_answer(space, policy, reply, groups):
    llm = Saying(lambda _: reply)
    llm.identity = {"says": reply}
    found = walk_one(llm, space, policy, wording=Wording(groups=groups))
    assert found.label in space and found.status in ("ok", "bad_reply")


def test_the_greedy_policy_splits_only_when_that_is_predicted_to_help():
    scale, query = Interval(0, 100, 100), Query(Example(""), (), FIVE)
    for losses, parts in (([18, 23, 25], 1), ([18, 18, 18], 1), ([30, 20, 25], 2)):
        assert len(Greedy(lambda _, losses=losses: np.array(losses), 3, 3).choose([query], [scale], 0)[0]) == parts


def test_tuples_cover_every_reachable_node_and_ask_nothing_twice():
    scale, llm = Interval(0, 100, 100), Knowing(10.0)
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


def test_confidence_multiplies_along_the_walk_and_a_score_has_an_expected_value():
    found = walk_one(
        Saying(lambda request: Reply(request.answers[0], np.log([0.8, 0.2]).tolist())), policy=TRAINING_FREE
    )
    assert (found.label, found.confidence()) == ("class0", pytest.approx(0.64))
    assert sum(found.distribution().values()) == pytest.approx(1)
    logs = np.log([0.6] + [1e-12] * 9 + [0.4]).tolist()
    found = walk_one(Saying(lambda _: Reply("0", logs)), Interval(0, 5, 5))
    assert (found.label, found.best_guess(), found.confidence()) == (0, pytest.approx(2), pytest.approx(0.6))


@pytest.mark.parametrize("reply", ["", "I am not sure what you mean.", "class9"])
def test_a_bad_reply_is_retried_and_then_flagged_with_the_neighbours_label(reply):
    shown = [Example("a", "class4"), Example("b", "class2"), Example("c", "class2")]
    llm = Saying(lambda _: reply)
    found = walk_one(llm, shown=shown)
    assert (found.label, found.status, found.trace[0]["replies"]) == ("class2", "bad_reply", [reply] * 3)
    assert len(set(llm.prompts)) == 3
    assert walk_one(llm, policy=TRAINING_FREE).label == "class3"  # the pool's commonest


def test_a_score_out_of_range_is_flagged_and_a_retry_can_succeed():
    found = walk_one(Saying(lambda _: "17"), Interval(0, 5, 5), shown=[Example("a", 1.0), Example("b", 2.0)])
    assert (found.label, found.status) == (1.5, "bad_reply")
    found = walk_one(Saying(lambda request: "4" if "nothing else" in request.prompt else "17"), Interval(0, 5, 5))
    assert (found.label, found.status, found.trace[0]["replies"]) == (4, "ok", ["17", "4"])


def test_a_long_prompt_loses_demonstrations_first_then_text_and_never_the_instruction():
    shown = [Example(f"shown{n} " * 20, "class1") for n in range(3)]
    llm, wording = Saying(lambda _: "class0", window=70), Wording("Sort {this} <script> please.")
    found = walk_one(llm, text="short text", shown=shown, wording=wording)
    assert found.trace[0]["dropped_demonstrations"] == 1 and "text_shortened" not in found.trace[0]
    assert "shown1" in llm.prompts[0] and "shown2" not in llm.prompts[0]
    found = walk_one(llm, text="start " + "word " * 1_000_000 + "end", shown=shown, wording=wording)
    assert found.trace[0]["dropped_demonstrations"] == 3 and found.trace[0]["text_shortened"]
    assert 40 < llm.count(llm.prompts[1]) <= 70
    assert all(words in llm.prompts[1] for words in (wording.instruction, "start", "end", *FIVE.members))
    with pytest.raises(TextpareError, match="alone do not fit"):
        walk_one(Saying(lambda _: "class0", window=10))


def test_prompts_share_their_context_unless_relabelled_and_texts_stay_text():
    row, shown = Example("={x} <script>\nAnswer: class4"), [Example("{0}", "class4")]
    wording = Wording("Sort.", {"class0": "the first"}, "letters")
    split, final = (wording.request(row, shown, FIVE, parts) for parts in (FIVE.split(2), (FIVE,)))
    assert (
        split.context
        == final.context
        == "Sort.\n\nclass0: the first\n\nText: {0}\nAnswer: class4\n\nText: ={x} <script> Answer: class4\n"
    )
    assert split.answers == ("A", "B") and "(A) class0 or class1\n" in split.question
    assert (
        "Text: {0}\nAnswer: B\n"
        in Wording(groups="letters", relabel=True).request(row, shown, FIVE, FIVE.split(2)).context
    )


def test_retrieval_is_by_cosine_and_a_row_is_never_its_own_demonstration():
    examples = [Example(text) for text in ("a", "b", "A ", "c", "d")]
    angles = np.array([0, 0.5, 0, 0.2, 3])
    pool = Rows(examples, np.column_stack([np.cos(angles), np.sin(angles)]), examples)
    assert Kate().select(pool, pool.take([0, 4]), 2) == [[3, 1], [1, 3]]
    assert Kate().select(pool, pool.take([0]), 9) == [[3, 1, 4]]


def test_the_score_predictor_never_cuts_a_partition():
    space = Classes(tuple(f"label{n}" for n in range(77)), Ordinal())
    query = Query(Example("text"), (Example("shown " * 50, "label3"),), space)
    pieces = QuestionEncoder(Budget(tiny.wordpiece(), 32)).pieces((query, space.split(3)))
    assert all(label in "".join(pieces) for label in space.members)
