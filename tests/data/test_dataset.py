"""Which rows are set aside, and when the training rows are cross-validated in their place."""

import pytest

from tests import tiny
from tests.tiny import FOUR_TOPICS, read_json
from textpare.datamodules.minimized import MinimizedData
from textpare.lightning_modules.classifier import TextClassifier

TEN_LABELS = [f"label{number}" for number in range(10)]


def sizes(dataset):
    return len(dataset.train), len(dataset.validation), len(dataset.test), dataset.few_labels


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ({}, (100, 0, 0, True)),
        ({"test_share": 0.1}, (90, 0, 10, True)),
        ({"validation_share": 0}, (100, 0, 0, True)),
        ({"validation_share": 0.1}, (80, 10, 10, False)),
    ],
)
def test_a_share_that_is_given_is_drawn_even_if_it_equals_the_default(shares, expected):
    tiny.write_csv("rows.csv", tiny.topic_rows(100, TEN_LABELS))
    assert sizes(MinimizedData(train="rows.csv", **shares).dataset) == expected


def test_the_sizes_of_cross_validated_rows_name_no_validation_split(dry_run):
    notices = dry_run(tiny.write_csv("rows.csv", tiny.topic_rows(100, TEN_LABELS)), "--data.test_share=0.1").err
    assert "Rows: 90 train (cross-validated), 10 test." in notices
    assert "0 validation" not in notices


@pytest.mark.parametrize("preset", ["classifier", "fast"])
@pytest.mark.parametrize("rows", [tiny.topic_rows(1000, FOUR_TOPICS), tiny.score_rows(500)], ids=["classes", "scores"])
def test_few_labels_cross_validates_any_number_of_rows(preset, rows, fit):
    fit("--config", preset, "--data.train", tiny.write_csv("rows.csv", rows), "--data.few_labels=true")
    metrics = read_json("run/metrics.json")
    assert (metrics["val/rows"], metrics["val/from_training_rows"]) == (len(rows), 1)
    if preset == "classifier":
        weights = [weight for name, weight in metrics.items() if name.startswith("blend/")]
        assert len(set(weights)) > 1  # a blend that was fitted on no rows has equal weights
        assert "cascade/network_share" in metrics


class OwnForward(TextClassifier):
    def forward(self, input_ids, attention_mask):
        return 2 * super().forward(input_ids, attention_mask)


@pytest.mark.parametrize(
    ("flag", "obstacle"),
    [
        ("--data.blend=false", "--data.blend is false"),
        ("--model.probe=false", "--model.probe false"),
        (f"--model={__name__}.OwnForward", "`forward` of its own"),
        ("--data.validation=held.csv", "validation rows are given"),
        ("--data.validation_share=0.1", "--data.validation_share is given"),
    ],
)
def test_few_labels_warns_where_it_cannot_cross_validate(flag, obstacle, dry_run, topics):
    tiny.write_csv("held.csv", tiny.topic_rows(9, seed=1))
    notices = dry_run(topics, flag, "--data.few_labels=true").err
    (warning,) = [line for line in notices.splitlines() if "--data.few_labels true has no effect" in line]
    assert obstacle in warning
    assert " train, 9 validation, 9 test" in notices


def test_a_data_module_can_raise_the_number_of_rows_that_are_cross_validated_by_default():
    class Thrifty(MinimizedData):
        cross_validates_up_to = 200

    tiny.write_csv("200.csv", tiny.topic_rows(200, FOUR_TOPICS))
    tiny.write_csv("240.csv", tiny.topic_rows(240, FOUR_TOPICS))
    tiny.write_csv("scores.csv", tiny.score_rows(100))
    assert sizes(Thrifty(train="200.csv").dataset) == (200, 0, 0, True)
    assert sizes(Thrifty(train="scores.csv").dataset) == (100, 0, 0, True)
    assert sizes(Thrifty(train="240.csv").dataset) == (192, 24, 24, False)
    assert sizes(Thrifty(train="200.csv", few_labels=False).dataset) == (160, 20, 20, False)
    assert sizes(MinimizedData(train="200.csv").dataset) == (160, 20, 20, False)
