"""A fit's closing summary."""

import pyarrow.parquet as pq
import pytest

from tests import tiny
from tests.reporting.figures import classifier_metrics, metrics_of
from textpare.reporting.summary import score_lines


def text_of(metrics):
    return "\n".join(score_lines(metrics))


def test_the_summary_of_a_fit(fit):
    summary = fit().out
    for words in (
        "TF-IDF baseline",
        "network alone",
        "These 9 rows cannot tell whether the network helps",
        "95% accuracy on the accepted rows",
        "Time:",
        "Peak memory:",
        "Run folder: run",
        "predict --run run",
    ):
        assert words in summary


def test_cross_validated_training_rows_are_not_called_validation_rows(fit):
    result = fit("--data.train", tiny.write_csv("few.csv", tiny.topic_rows(30)))
    assert not pq.read_table("run/splits/validation.parquet").num_rows
    assert "On 30 cross-validated training rows" in result.out and "30 validation rows" not in result.out
    assert "On 9 validation rows" in fit("--data.test_share=0", "--run=more").out


@pytest.mark.parametrize(("stage", "baseline"), [("network", "teacher"), ("LLM", "no_llm")])
@pytest.mark.parametrize(
    ("rows", "gain", "verdict"),
    [
        (30, (0, 0, 0), "These 30 rows cannot tell whether the {} helps"),
        (299, (0, 0, 0), "These 299 rows cannot tell whether the {} helps"),
        (300, (0, 0, 0), "The {} adds nothing"),
        (5000, (0.002, -0.004, 0.009), "The {} adds nothing"),
        (5000, (-0.001, -0.012, 0.011), "These 5,000 rows cannot tell whether the {} helps"),
        (30, (0.2, 0.05, 0.3), "The {} helps"),
        (30, (-0.2, -0.3, -0.05), "The {} does harm"),
    ],
)
def test_a_stage_is_said_to_add_nothing_only_if_the_rows_can_tell(stage, baseline, rows, gain, verdict):
    shares = {"cascade/llm_share": 0.2} if stage == "LLM" else {}
    text = text_of(classifier_metrics(rows, **{baseline: gain}) | shares)
    assert verdict.format(stage) in text
    assert ("adds nothing" in text) == ("adds nothing" in verdict)


@pytest.mark.parametrize("mse", [0.0001, 1, 10_000])
@pytest.mark.parametrize(
    ("change", "verdict"),
    [((0, -0.005, 0.1), "adds nothing"), ((0, -0.1, 0.005), "cannot tell"), ((-0.2, -0.3, -0.1), "network helps:")],
)
def test_a_verdict_on_scores_does_not_depend_on_their_units(mse, change, verdict):
    difference = tuple(mse * value for value in change)
    assert verdict in text_of(metrics_of("mse", mse, 1000, "test", network=(0, 0, 0), teacher=difference))


def test_three_stages_show_both_shares_and_the_model_without_its_llm():
    shares = {"cascade/network_share": 0.6, "cascade/llm_share": 0.25}
    text = text_of(classifier_metrics(200, no_llm=(0.1, 0.05, 0.15)) | shares)
    assert "  without the LLM   0.7000 [" in text and "+0.1000 [+0.0500, +0.1500]" in text
    assert "The cascade sends 60.0% of these rows to the network, and 25.0% of these rows to the LLM." in text


def test_an_llm_that_was_left_out_leaves_the_verdict_to_the_network():
    shares = {"cascade/network_share": 0.6, "cascade/llm_share": 0}
    text = text_of(classifier_metrics(200, teacher=(0.1, 0.05, 0.15)) | shares)
    assert "The network helps" in text and "0.0% of these rows to the LLM" in text and "not tried" not in text
