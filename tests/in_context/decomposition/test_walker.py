"""The walk from a label space to an answer, under any policy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.in_context.decomposition.stand_ins import Knowing, Saying, walk_one
from tests.strategies import INTERVALS, classes
from textpare.data.example import Example
from textpare.in_context.decomposition.asking import Query
from textpare.in_context.decomposition.policies import TRAINING_FREE, Fixed, Greedy
from textpare.in_context.decomposition.walker import walk
from textpare.in_context.labels.space import Classes, Interval
from textpare.in_context.llm.backend import Reply
from textpare.in_context.llm.prompts import Wording

POLICIES = st.one_of(
    st.lists(st.integers(2, 5), max_size=4).map(lambda widths: Fixed(tuple(widths))),
    st.builds(
        lambda seed, width, depth: Greedy(lambda asked: np.random.default_rng(seed).random(len(asked)), width, depth),
        st.integers(0, 9),
        st.integers(2, 5),
        st.integers(1, 5),
    ),
)


@given(classes() | INTERVALS, POLICIES, st.data())
def test_the_walk_ends_and_an_llm_that_is_always_right_makes_no_error(space, policy, data):
    truth = data.draw(
        st.sampled_from(space.members) if isinstance(space, Classes) else st.floats(space.low, space.high)
    )
    (result,) = walk([Query(Example("text"), (), space)], policy, Knowing(truth))
    assert space.loss(result.label, truth) == 0 and truth in result.space
    assert len(result.steps) <= (policy.depth if isinstance(policy, Greedy) else len(policy.widths) + 1)


@given(classes(), POLICIES, st.text(max_size=20), st.sampled_from(["names", "letters"]))
def test_any_reply_ends_in_an_allowed_answer(space, policy, reply, groups):
    llm = Saying(lambda _: reply)
    llm.identity = {"says": reply}
    result = walk_one(llm, space, policy, wording=Wording(groups=groups))
    assert result.label in space and result.status in ("ok", "bad_reply")


def test_confidence_multiplies_along_the_walk_and_a_score_has_an_expected_value():
    result = walk_one(
        Saying(lambda request: Reply(request.answers[0], np.log([0.8, 0.2]).tolist())), policy=TRAINING_FREE
    )
    assert (result.label, result.confidence()) == ("class0", pytest.approx(0.64))
    assert sum(result.distribution().values()) == pytest.approx(1)
    logs = np.log([0.6] + [1e-12] * 9 + [0.4]).tolist()
    result = walk_one(Saying(lambda _: Reply("0", logs)), Interval(0, 5, 5))
    assert (result.label, result.best_guess(), result.confidence()) == (0, pytest.approx(2), pytest.approx(0.6))
