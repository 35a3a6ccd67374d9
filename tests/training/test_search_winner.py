"""Choosing a search's winner."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.studies.held_out import ROWS, run_with
from textpare.data.dataset import Dataset
from textpare.data.formats.columns import Columns
from textpare.storage import write_json
from textpare.studies.study import Outcome
from textpare.studies.trials import Cell, SharedSettings
from textpare.tasks.regression import Regression
from textpare.training.search_results import SearchResults
from textpare.training.search_winner import WinnerChooser


class NoMoreTrials:
    def run(self, cells):
        return []


@pytest.mark.parametrize(("rows_a_group", "winner"), [(1, "head"), (20, "evidence")])
def test_a_gain_on_a_single_group_does_not_unseat_the_default(rows_a_group, winner):
    outcomes = {}
    for recipe, wrong_rows in {"evidence": ROWS[:20], "head": []}.items():
        run = run_with(recipe, wrong_rows)
        write_json(run.metrics, {"val/mse": len(wrong_rows) / len(ROWS)})
        outcomes[recipe] = Outcome(Cell(recipe, recipe, run.path, []), "finished")
    results = SearchResults(Regression(), "exhaustive", Path(), "evidence", outcomes, {})
    validation = [replace(row, group=bytes([index // rows_a_group])) for index, row in enumerate(ROWS)]
    dataset = Dataset("regression", (), Columns(("text",)), train=[], validation=validation, test=[], source="")
    choice = WinnerChooser(results, NoMoreTrials(), SharedSettings([], []), dataset).choose()
    assert (choice.leader, choice.winner) == ("head", winner)
