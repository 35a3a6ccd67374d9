"""What a search's trials scored, and the ranking of its recipes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from textpare.studies.study import Outcome
from textpare.tasks.task import Task

# `search.json` stores both of these strings.
BASELINE = "linear baseline"  # the `recipe` of the TF-IDF baseline's row in the ranking
NOT_TRIED = "not tried"  # the `trial` of a recipe that was never fine-tuned


def validation_metric(task: Task) -> str:
    """Return the key of the metric by which recipes are compared."""
    return f"val/{task.main_metric}"


def signed_score(task: Task, score: float) -> float:
    """Return a value of the task's main metric, signed so that higher is better."""
    return score if task.more_is_better else -score


@dataclass(frozen=True)
class SearchResults:
    """The results of a search whose trials have ended.

    Attributes:
        task: The task that the recipes were scored on.
        strategy: `halving`, `paper` or `exhaustive`.
        folder: The search's folder, which holds the trials' folders.
        default: The recipe that `fit` would use.
        outcomes: How each recipe's trial ended.
        proxy_scores: The proxy's score by recipe, or None for one that it ruled out. Empty if no proxy was used.
    """

    task: Task
    strategy: str
    folder: Path
    default: str
    outcomes: Mapping[str, Outcome]
    proxy_scores: Mapping[str, float | None]

    @property
    def metric(self) -> str:
        return validation_metric(self.task)

    @property
    def follows_paper(self) -> bool:
        """Whether the highest score wins, as in the paper, even if its lead is within the noise."""
        return self.strategy == "paper"

    @cached_property
    def scores(self) -> dict[str, float]:
        """The validation score of each recipe whose trial finished."""
        scores = {}
        for recipe, outcome in self.outcomes.items():
            metrics = outcome.metrics
            if metrics:
                scores[recipe] = metrics[self.metric]
        return scores

    def baseline_score(self, recipe: str) -> float:
        """Return the TF-IDF baseline's validation score, as a finished recipe's trial measured it."""
        return self.outcomes[recipe].metrics[f"val/baseline/linear/{self.task.main_metric}"]

    def trial_folder(self, recipe: str) -> str | None:
        """Return the folder of a recipe's trial, relative to the search's, or None if it had no trial."""
        if recipe not in self.outcomes:
            return None
        return self.outcomes[recipe].cell.folder.relative_to(self.folder).as_posix()

    def ranking(self, winner: str) -> list[dict[str, Any]]:
        """Return a row for each recipe, and one for the TF-IDF baseline of the winner's trial.

        Rows with a validation score come first, from the best down. Then come the trials that did not finish, and last
        the recipes that only the proxy saw.
        """
        scores = self.scores | {BASELINE: self.baseline_score(winner)}
        best_first = sorted(scores, key=lambda recipe: -signed_score(self.task, scores[recipe]))
        recipes = dict.fromkeys([*best_first, *self.outcomes, *self.proxy_scores])
        return [
            {
                "recipe": recipe,
                self.metric: scores.get(recipe),
                "proxy": self.proxy_scores.get(recipe),
                "trial": self._describe_trial(recipe),
                "folder": self.trial_folder(recipe),
            }
            for recipe in recipes
        ]

    def _describe_trial(self, recipe: str) -> str:
        if recipe == BASELINE:
            return ""
        if recipe not in self.outcomes:
            return NOT_TRIED
        outcome = self.outcomes[recipe]
        return f"{outcome.state} {outcome.note}".strip()
