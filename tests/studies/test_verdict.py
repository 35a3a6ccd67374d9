"""Whether a recipe beats the default by more than noise."""

import math
from pathlib import Path

import pytest

from tests.tiny import write_jsonl
from textpare.data.example import Example
from textpare.runs.run_folder import RunFolder
from textpare.studies.verdict import Verdict
from textpare.tasks.regression import Regression

ROWS = [Example(f"row {index}", 0.0) for index in range(200)]


def run_with(name, wrong_rows, rows=ROWS):
    """Return a run whose held-out answers are off by 1 on `wrong_rows`, and else exact."""
    run = RunFolder(Path(name))
    run.held_out.parent.mkdir(parents=True)
    records = [
        {"text": row.text, "text_pair": None, "label": row.label, "prediction": float(row in wrong_rows)}
        for row in rows
    ]
    write_jsonl(run.held_out, records)
    return run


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
