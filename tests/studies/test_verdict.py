"""Whether a recipe beats the default by more than noise."""

import math

import pytest

from tests.studies.held_out import ROWS, run_with
from textpare.studies.verdict import Verdict
from textpare.tasks.regression import Regression


def test_a_gain_on_one_group_of_rows_is_one_piece_of_evidence():
    runs = [run_with("challenger", wrong_rows=[])], [run_with("default", wrong_rows=ROWS[:20])]
    ten_groups = {row.key: bytes([index // 20]) for index, row in enumerate(ROWS)}
    ungrouped = Verdict.of(Regression(), *runs, tried=1, groups={})
    grouped = Verdict.of(Regression(), *runs, tried=1, groups=ten_groups)
    assert ungrouped.gain == grouped.gain == pytest.approx(0.1)
    assert ungrouped.error == pytest.approx(math.sqrt(0.1 * 0.9 / 200), rel=0.1)
    assert grouped.error == pytest.approx(math.sqrt(0.1 * 0.9 / 10), rel=0.1)
    assert ungrouped.is_clear and not grouped.is_clear


def test_only_the_rows_that_both_runs_answered_are_compared():
    challenger = run_with("challenger", wrong_rows=ROWS[:10], rows=ROWS[:100][::-1])
    default = run_with("default", wrong_rows=ROWS[:10] + ROWS[100:])
    assert Verdict.of(Regression(), [challenger], [default], tried=1, groups={}) == Verdict(0, 0, rows=100, tried=1)
