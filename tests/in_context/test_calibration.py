"""Learning the LLM's label bias, and which labels it confuses."""

import pytest

import textpare
from tests.in_context.biased_llm import biased, with_logprobs
from tests.tiny import FOUR_TOPICS, read_json, topic_of


@pytest.mark.parametrize("flags", [["--data.policy=flat"], ["--data.groups=summed"]])
def test_calibration_is_fixed_at_fit_and_takes_out_a_label_bias(fit_four_topics, server, flags):
    server.script = biased(4.0)
    assert "much the same answer for 100%" in fit_four_topics(*flags).out
    fit_four_topics(*flags, "--data.calibrate=true", "--run=calibrated")
    assert read_json("calibrated/metrics.json")["test/accuracy"] == 1
    model = textpare.load("calibrated")
    assert [answer.prediction for answer in model.predict(["goal"] * 5 + ["soup"])] == ["sport"] * 5 + ["food"]


def test_calibration_needs_log_probabilities(fit_icl):
    assert "need log-probabilities" in fit_icl("--data.calibrate=true", ok=False).error


def test_labels_that_the_llm_confuses_share_a_group(fit_four_topics, server):
    twins = {
        FOUR_TOPICS[0]: FOUR_TOPICS[3],
        FOUR_TOPICS[3]: FOUR_TOPICS[0],
        FOUR_TOPICS[1]: FOUR_TOPICS[2],
        FOUR_TOPICS[2]: FOUR_TOPICS[1],
    }
    server.script = lambda asked: with_logprobs(
        {name: 3.0 * (topic_of(asked.text) in (name, twins[name])) for name in asked.options}
    )
    fit_four_topics("--data.groups=summed", "--data.grouping=confused")
    assert all(
        twins[label] == other
        for label, other in (part.answers for part in textpare.load("run").prompter.asker.root.split(2))
    )
