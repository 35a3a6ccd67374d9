"""What `test` says of a score or a threshold that has not held."""

import shutil

import pytest

from tests import tiny
from textpare.reporting.thresholds import shortfall_warning


@pytest.mark.parametrize(
    ("reached", "rows", "words"),
    [(0.896, 1000, "has failed"), (0.9, 20, "within the noise"), (0.95, 1000, None)],
)
def test_a_shortfall_is_called_a_failure_unless_it_is_noise(reached, rows, words):
    lines = shortfall_warning("--min_confidence 0.8", reached, rows, 95)
    assert [words in line for line in lines] == ([True] if words else [])


def test_new_rows_are_set_beside_the_fit_and_a_fall_is_warned_of(rare_run, cli):
    shutil.copytree(rare_run / "model", "model")
    rows = tiny.rare_rows(600, seed=1)
    alike = cli("test", "--run=model", "--input", tiny.write_csv("alike.csv", rows)).out
    assert "In its fit, on 150 rows: macro-F1" in alike and "Warning" not in alike

    shifted = [row | {"label": "spam" if index % 2 else "ham"} for index, row in enumerate(rows)]
    summary = cli("test", "--run=model", "--input", tiny.write_csv("shifted.csv", shifted)).out
    assert "Warning: the score has fallen since the fit" in summary
    assert "Warning: --min_confidence" in summary and "has failed on these rows" in summary
