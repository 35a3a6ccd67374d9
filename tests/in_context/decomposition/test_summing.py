"""Answering a question about groups by their members' probabilities."""

import pytest

import textpare
from tests import tiny
from tests.in_context.biased_llm import biased, with_logprobs
from tests.tiny import read_json, read_jsonl


def test_a_losing_policy_is_called_so_and_summed_groups_mend_it(fit_four_topics, server):
    server.script = biased()
    assert "loses to the flat prompt. Try --data.groups summed" in fit_four_topics().out
    metrics = read_json("run/metrics.json")
    assert (metrics["test/accuracy"], metrics["baseline/flat/accuracy"], metrics["baseline/constant/accuracy"]) == (
        0.5,
        1,
        0.25,
    )
    server.asked.clear()
    assert "This policy" not in fit_four_topics("--data.groups=summed", "--data.within=true", "--run=summed").out
    assert read_json("summed/metrics.json")["test/accuracy"] == 1 and server.asked
    for asked in server.asked:  # only the second questions are new
        shown = {line.removeprefix("Answer: ") for line in asked.prompt.splitlines() if line.startswith("Answer: ")}
        assert len(asked.options) == 2 and shown <= set(asked.options)
    (answer,) = textpare.load("summed").predict(["soup"])
    assert sum(answer.probabilities.values()) == pytest.approx(1) and len(answer.trace[0]["narrowed_to"]["labels"]) == 2


def test_a_summed_score_is_the_expected_value(fit_icl, server):
    def script(asked):
        answers = asked.body["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"]
        return with_logprobs({name: 0.0 if name in ("4", "5") else -30.0 for name in answers if "." not in name})

    server.script = script
    tiny.write_csv("scores.csv", tiny.score_rows(60))
    fit_icl("--data.train=scores.csv", "--data.task=regression", "--data.scale=[0, 10]", "--data.groups=summed")
    assert all(row["prediction"] == pytest.approx(4.5, abs=0.01) for row in read_jsonl("run/predictions.jsonl"))
