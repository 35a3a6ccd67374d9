"""When a policy splits the label space."""

import numpy as np

from tests.in_context.biased_llm import biased
from tests.in_context.decomposition.stand_ins import FIVE
from tests.tiny import read_jsonl
from textpare.data.example import Example
from textpare.in_context.decomposition.asking import Query
from textpare.in_context.decomposition.policies import Greedy
from textpare.in_context.labels.space import Interval


def test_the_driven_policy_does_not_split_without_a_clear_gain(fit_four_topics, server, cli):
    server.script = biased()
    assert (
        "so it asks one flat question" in fit_four_topics("--data.width=2", "--data.depth=2", config="sicl_driven").out
    )
    assert {len(row["trace"]) for row in read_jsonl("run/predictions.jsonl")} == {1}
    assert "about 200 LLM calls" in cli("predict", "--run=run", "--input=four.csv", "--output=o.csv", "--dry_run").out


def test_the_greedy_policy_splits_only_when_that_is_predicted_to_help():
    scale = Interval(0, 100, 100)
    query = Query(Example(""), (), FIVE)
    for losses, parts in (([18, 23, 25], 1), ([18, 18, 18], 1), ([30, 20, 25], 2)):
        assert len(Greedy(lambda _, losses=losses: np.array(losses), 3, 3).choose([query], [scale], 0)[0]) == parts
