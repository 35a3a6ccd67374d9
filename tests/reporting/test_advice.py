"""The report's advice on whether more labels would help."""

import pytest

from textpare.reporting.errors import more_labels_advice
from textpare.tasks.classes import Classification
from textpare.tasks.regression import Regression

HELPS = "More labels would help"
ADDS_LITTLE = "More labels would add little"
CANNOT_TELL = "These rows cannot tell if more labels would help"


def curve_metrics(before, change, low, high, scale=1.0):
    """Return a learning curve whose last doubling, from 500 rows to 1,000, changed the score `before` by `change`."""
    scores = {
        "curve/1000": before + change,  # first, as in a metrics.json with sorted keys
        "curve/250": 0.7,
        "curve/500": before,
        "curve/gain": change,
        "curve/gain_low": low,
        "curve/gain_high": high,
    }
    return {key: scale * value for key, value in scores.items()} | {"curve/held_out_rows": 250}


@pytest.mark.parametrize(
    ("change", "low", "high", "verdict", "percentages"),
    [
        (-0.1, -0.15, -0.05, HELPS, "-20.0% [-30.0%, -10.0%]"),
        (-0.001, -0.005, 0.004, ADDS_LITTLE, "-0.2% [-1.0%, +0.8%]"),
        (-0.02, -0.1, 0.05, CANNOT_TELL, "-4.0% [-20.0%, +10.0%]"),
    ],
)
@pytest.mark.parametrize("label_scale", [0.01, 1, 100])
def test_a_regression_gets_the_same_advice_in_any_units(change, low, high, verdict, percentages, label_scale):
    metrics = curve_metrics(0.5, change, low, high, scale=label_scale**2)
    assert more_labels_advice(Regression(), metrics) == (
        f"{verdict}: the last doubling of the training rows changed the MSE by {percentages}, on 250 held-out rows."
    )


def test_a_regression_without_any_error_needs_no_more_labels():
    assert more_labels_advice(Regression(), curve_metrics(0.0, 0.0, 0.0, 0.0)).startswith(ADDS_LITTLE)


@pytest.mark.parametrize(
    ("low", "high", "verdict"), [(0.001, 0.04, HELPS), (-0.004, 0.009, ADDS_LITTLE), (-0.004, 0.011, CANNOT_TELL)]
)
def test_a_classifiers_gain_is_judged_in_points_of_f1(low, high, verdict):
    advice = more_labels_advice(Classification(), curve_metrics(0.9, 0.005, low, high))
    assert advice.startswith(f"{verdict}: the last doubling of the training rows changed the score by +0.005 [")
