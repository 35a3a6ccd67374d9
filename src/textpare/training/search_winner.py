"""Choosing a search's winner: the default recipe, unless another beats it by more than noise."""

from dataclasses import dataclass, replace
from functools import cached_property

from textpare.data.dataset import Dataset
from textpare.data.streaming import chunks
from textpare.errors import TextpareError
from textpare.runs.run_folder import RunFolder
from textpare.studies.study import Study
from textpare.studies.trials import Cell, SharedSettings
from textpare.studies.verdict import Verdict
from textpare.training.search_results import SearchResults, signed_score

# A second look fits the leader and the default again, each time with another fold of the rows for validation.
_MAX_FOLDS = 4  # it takes at most this many folds
_MAX_FOLD_ROWS = 400  # and at most this many validation rows in all of them together
_SECOND_LOOK_COMPARISONS = 2  # its Bonferroni correction, since it is the leader's second chance to pass


@dataclass(frozen=True)
class Choice:
    """A search's winner, and the grounds for it.

    Attributes:
        winner: The recipe whose run the search's folder becomes.
        leader: The recipe with the best validation score.
        verdict: The leader's gain over the default. None if the leader is the default, or they cannot be compared.
    """

    winner: str
    leader: str
    verdict: Verdict | None


@dataclass(frozen=True)
class WinnerChooser:
    """Chooses the winner from a search's results, which may take further trials.

    Attributes:
        results: The results of the search's trials.
        study: Runs the trials of a second look.
        shared: The configs and flags that every trial has.
        dataset: The trials' rows.
    """

    results: SearchResults
    study: Study
    shared: SharedSettings
    dataset: Dataset

    def choose(self) -> Choice:
        """Return the leader as the winner, or the default if the leader's gain over it is within the noise."""
        default = self.results.default
        leader = self._leader()
        if leader == default or default not in self.results.scores:
            return Choice(winner=leader, leader=leader, verdict=None)
        verdict = self._compare_with_default(leader)
        within_noise = verdict is not None and not verdict.is_clear
        keeps_default = within_noise and not self.results.follows_paper
        return Choice(winner=default if keeps_default else leader, leader=leader, verdict=verdict)

    @cached_property
    def _groups(self) -> dict[bytes, bytes]:
        """Each row's group by its key. The training rows are there since a second look validates on them."""
        return {row.key: row.group_key for row in (*self.dataset.train, *self.dataset.validation)}

    def _leader(self) -> str:
        """Return the recipe with the best validation score. The default wins a tie."""
        results = self.results
        scores = results.scores
        if not scores:
            failures = [outcome.note for outcome in results.outcomes.values() if outcome.state == "failed"]
            first_failure = failures[0] if failures else "no message"
            raise TextpareError(f"No trial finished. The first failed with: {first_failure}")
        return max(scores, key=lambda recipe: (signed_score(results.task, scores[recipe]), recipe == results.default))

    def _compare_with_default(self, leader: str) -> Verdict | None:
        """Test the leader's gain on the validation rows. A gain that is promising but not clear gets a second look."""
        results = self.results
        leader_run = RunFolder(results.outcomes[leader].cell.folder)
        default_run = RunFolder(results.outcomes[results.default].cell.folder)
        challenger_count = len({*results.proxy_scores, *results.outcomes}) - 1
        verdict = Verdict.of(results.task, [leader_run], [default_run], challenger_count, self._groups)
        if verdict is None or verdict.is_clear or not verdict.is_promising or results.follows_paper:
            return verdict
        return self._second_look(leader, verdict)

    def _second_look(self, leader: str, first_verdict: Verdict) -> Verdict | None:
        """Test the leader's gain on other folds alone, since they had no part in picking it.

        The first verdict stands if there is no fold on which both recipes finish.
        """
        fold_rows = first_verdict.rows
        fold_count = min(_MAX_FOLDS, _MAX_FOLD_ROWS // fold_rows, len(self.dataset.train) // fold_rows - 1)
        cells = []
        for fold in range(1, fold_count + 1):
            cells.append(self._fold_cell(leader, fold))
            cells.append(self._fold_cell(self.results.default, fold))

        leader_runs = []
        default_runs = []
        for leader_outcome, default_outcome in chunks(self.study.run(cells), 2):
            if leader_outcome.metrics and default_outcome.metrics:
                leader_runs.append(RunFolder(leader_outcome.cell.folder))
                default_runs.append(RunFolder(default_outcome.cell.folder))
        if not leader_runs:
            return first_verdict
        return Verdict.of(self.results.task, leader_runs, default_runs, _SECOND_LOOK_COMPARISONS, self._groups)

    def _fold_cell(self, recipe: str, fold: int) -> Cell:
        """Return a fit of the recipe that validates on another fold, runs to its end, and scores no test rows."""
        settings = {"data.recipe": recipe, "data.validation_fold": str(fold)}
        cell = self.shared.cell(self.results.folder / "folds", settings, {"data.max_test_rows": "0"})
        return replace(cell, prunable=False)
