"""Running `search`: which recipes are fine-tuned under each strategy, and in what order."""

import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from textpare.classifier.settings import token_budget
from textpare.context.annotation import Annotator
from textpare.context.recipe import Recipe
from textpare.data.example import Example
from textpare.data.splits import subsample
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import require
from textpare.networks.encoder import embedding_table
from textpare.notices import inform
from textpare.studies.greedy_search import grow
from textpare.studies.proxy import MAX_ROWS, Proxy
from textpare.studies.study import Outcome, Study
from textpare.studies.trial_queue import TrialQueue
from textpare.studies.trials import JOURNAL, SharedSettings
from textpare.tasks.kinds import task_of
from textpare.training.lightning_cli import TextpareCLI
from textpare.training.search_folder import check_search_folder, default_search_folder, publish
from textpare.training.search_results import SearchResults, signed_score, validation_metric
from textpare.training.search_summary import print_summary
from textpare.training.search_winner import WinnerChooser

# Halving fine-tunes the three recipes that always take part and the proxy's best four. The context minimization paper
# lists 35 recipes for each dataset.
_DEFAULT_MAX_TRIALS = {"halving": 7, "paper": 35, "exhaustive": 10**6}
_KEY_LENGTH = 12  # characters of the settings' hash that name a search
_PROXY_TIME_SHARE = 0.4  # under a deadline, the share of the time left that the proxy may take

# Screening is a first pass of the proxy on a sample of the rows, which rules out the worse half of the recipes.
_SCREENED_ROWS = 800  # it needs this many training rows, and as many validation rows
_SCREENED_RECIPES_PER_TRIAL = 4  # and this many recipes for each trial that is free
_SCREENING_SAMPLE_DIVISOR = 4  # its sample is a quarter of the rows


class Search:
    """A search for the classifier's best recipe, which leaves its folder as the winner's run.

    Args:
        shared: The configs and flags that every trial has.
        flags: `search`'s own flags: `strategy`, `max_trials`, `run` and `workers`.
        deadline: When the search should end, on the monotonic clock.

    Attributes:
        default: The recipe that `fit` would use. It is always trained to its end.
        key: A hash of the shared settings, by which the same command finds its search again.
        proxy_scores: The proxy's score by recipe, best first, under the strategy `halving`. See `_rank`.
        outcomes: How each recipe's trial ended.
    """

    def __init__(self, shared: SharedSettings, flags: Namespace, deadline: float | None) -> None:
        self.shared = shared
        self.strategy: str = flags.strategy
        self.deadline = deadline
        self.max_trials: int = flags.max_trials or _DEFAULT_MAX_TRIALS[self.strategy]

        cli = TextpareCLI("search", list(shared.configs), list(shared.overrides))
        self.data = _searchable_data(cli)
        self.backbone = cli.model.backbone
        self.task = task_of(self.data.dataset)
        self.default = str(self.data.settings.recipe)

        self.key = shared.key({})[:_KEY_LENGTH]
        if flags.run:
            self.folder = Path(flags.run).expanduser()
        else:
            self.folder = default_search_folder(str(self.data.sources["train"]), self.key)
        check_search_folder(self.folder, self.key)

        # The pruner compares a trial with all the others in its study, so other settings get another study.
        queue = TrialQueue(f"{self.strategy}-{self.key}", self.folder / JOURNAL)
        halving = self.strategy == "halving"
        self.study = Study(queue, self.folder.resolve().name, flags.workers, halving=halving, deadline=deadline)
        self.proxy_scores: dict[str, float | None] = {}
        self.outcomes: dict[str, Outcome] = {}

    def run(self, required: Sequence[str], recipes: Sequence[str]) -> None:
        """Run the trials, publish the winner, and print the results.

        The default and the `required` recipes are fine-tuned under any strategy. The other `recipes` compete for the
        trials that are left.
        """
        inform(f"Run folder: {self.folder}")
        required = list(dict.fromkeys([self.default, *required]))
        others = [recipe for recipe in recipes if recipe not in required]
        free_trials = max(0, self.max_trials - len(required))
        if self.strategy == "halving":
            self._run_halving(required, others, free_trials)
        elif self.strategy == "paper":
            self._fine_tune(required)
            grow(self._fine_tune_and_score, free_trials)
        else:
            self._fine_tune([*required, *others[:free_trials]])
        self._finish()

    def _run_halving(self, required: Sequence[str], others: Sequence[str], free_trials: int) -> None:
        """Fine-tune the `required` recipes, and those of the `others` that the proxy ranks highest."""
        self.proxy_scores = self._rank(required, others, free_trials)
        scored_others = [
            recipe for recipe, score in self.proxy_scores.items() if recipe in others and score is not None
        ]
        selected = {*required, *scored_others[:free_trials]}
        best_first = [recipe for recipe in self.proxy_scores if recipe in selected]
        if self.deadline is None:
            # With the best first, halving can stop the most trials.
            self._fine_tune([*best_first, *required])
        else:
            # The required recipes come early, to be sure of their turn.
            self._fine_tune([self.default, best_first[0], *required, *best_first])

    def _rank(self, required: Sequence[str], others: Sequence[str], free_trials: int) -> dict[str, float | None]:
        """Return the proxy's score by recipe, best first, and then None for each of the `others` that was ruled out.

        `free_trials` is how many of the `others` can be fine-tuned. If there are many more, and many rows, they are
        screened first. That can spare spaCy a pass that only the worse half need.
        """
        data = self.data
        train = subsample(data.dataset.train, MAX_ROWS, data.seed)
        validation = subsample(data.dataset.validation, MAX_ROWS, data.seed)
        inform(f"Ranking {len(others)} recipes on {len(train):,} training and {len(validation):,} validation rows.")
        budget = token_budget(self.backbone, Recipe.parse("head"), data.settings.max_tokens, data.dataset)
        embeddings = embedding_table(self.backbone)
        deadline = self._proxy_deadline()

        def proxy_on(train_rows: list[Example], validation_rows: list[Example]) -> Proxy:
            annotator = Annotator(data.settings.spacy_pipeline)
            share_budget = data.settings.share_budget
            return Proxy(train_rows, validation_rows, self.task, budget, embeddings, annotator, share_budget)

        has_many_recipes = len(others) >= _SCREENED_RECIPES_PER_TRIAL * max(1, free_trials)
        has_many_rows = min(len(train), len(validation)) >= _SCREENED_ROWS
        candidates = others
        if has_many_recipes and has_many_rows:
            train_sample = subsample(train, len(train) // _SCREENING_SAMPLE_DIVISOR, data.seed)
            validation_sample = subsample(validation, len(validation) // _SCREENING_SAMPLE_DIVISOR, data.seed)
            best_first = list(proxy_on(train_sample, validation_sample).rank(others, deadline))
            candidates = best_first[: len(best_first) // 2]

        # The proxy cannot score `full`, which has a token budget of its own.
        recipes = [recipe for recipe in (*required, *candidates) if recipe != "full"]
        scores: dict[str, float | None] = dict(proxy_on(train, validation).rank(recipes, deadline))
        for recipe in others:
            scores.setdefault(recipe, None)
        return scores

    def _proxy_deadline(self) -> float | None:
        if self.deadline is None:
            return None
        now = time.monotonic()
        return now + _PROXY_TIME_SHARE * (self.deadline - now)

    def _fine_tune(self, recipes: Sequence[str]) -> None:
        """Run a trial of each distinct recipe, in order, and add it to `outcomes`."""
        recipes = list(dict.fromkeys(recipes))
        cells = []
        for recipe in recipes:
            cell = self.shared.cell(self.folder, {"data.recipe": recipe})
            cells.append(replace(cell, prunable=recipe != self.default))
        outcomes = self.study.run(cells)
        self.outcomes.update(zip(recipes, outcomes, strict=True))

    def _fine_tune_and_score(self, recipe: str) -> float | None:
        """Return a recipe's validation score, signed so that higher is better, or None if its trial has no result.

        A recipe for which there was no time is left out of `outcomes`.
        """
        self._fine_tune([recipe])
        outcome = self.outcomes[recipe]
        if outcome.state == "skipped":
            del self.outcomes[recipe]
            return None
        score = outcome.metrics.get(validation_metric(self.task))
        return None if score is None else signed_score(self.task, score)

    def _finish(self) -> None:
        """Choose the winner, make the folder a copy of its run, and print the results."""
        results = SearchResults(self.task, self.strategy, self.folder, self.default, self.outcomes, self.proxy_scores)
        choice = WinnerChooser(results, self.study, self.shared, self.data.dataset).choose()
        publish(results, choice, self.key)
        print_summary(results, choice)


def _searchable_data(cli: TextpareCLI) -> MinimizedData:
    """Return the settings' data module, or raise if it has no recipe to find or no rows to rank on."""
    data = cli.datamodule
    require(
        isinstance(data, MinimizedData),
        "`search` finds a classifier's recipe. For in-context methods, --config icl chooses by itself, and "
        "`compare` runs any grid.",
    )
    require(data.settings.network, "`fast` reads whole texts, and has no recipe to find. Use --config classifier.")
    require(
        data.llm_options is None,
        "A search would try the LLM again for every recipe. Leave out --data.llm, and add it to the winner's config.",
    )
    require(
        data.dataset.validation,
        "A search ranks on validation rows, and there are none. With few labels, pass --data.few_labels false.",
    )
    return data
