import numpy as np
import pytest

from textpare.classifier import out_of_scope
from textpare.classifier.out_of_scope import OutOfScopeDetector


@pytest.mark.parametrize("rows", [15, 60, 300, 3000])
def test_nine_in_ten_thresholds_flag_at_most_a_twentieth_of_fresh_rows(rows):
    generator = np.random.default_rng(0)
    fresh = generator.beta(8, 5, 20_000)
    known = {"static": np.ones((1, 2))}
    flagged_shares = []
    for _ in range(100):
        detector = OutOfScopeDetector.fit(known, generator.beta(8, 5, rows), {})
        flagged_shares.append(np.mean(detector.weights["confidence"] * fresh < detector.threshold))
    assert np.mean(np.array(flagged_shares) <= 0.05) >= 0.9
    assert np.mean(flagged_shares) > (0.02 if rows >= 300 else 0)


def test_the_threshold_of_fast_rests_on_its_cross_validated_rows_too(fit, monkeypatch):
    row_counts = []
    monkeypatch.setattr(out_of_scope, "_threshold", lambda scores: row_counts.append(len(scores)) or 0.0)
    fit("--config=fast")
    assert row_counts == [72 + 9]
