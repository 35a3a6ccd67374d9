"""The steps of `search`."""

import shutil
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from textpare.classifier.preparing import token_budget
from textpare.context.annotation import Annotator
from textpare.context.recipe import Recipe
from textpare.data.example import Example
from textpare.data.splits import subsample
from textpare.data.streaming import chunks
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import require
from textpare.networks.encoder import embedding_table
from textpare.notices import inform, warn
from textpare.reporting.summary import next_command, score_lines
from textpare.reporting.tables import Table
from textpare.runs.run_folder import RunFolder
from textpare.runs.run_lock import check_unfinished, data_name, numbered_runs
from textpare.storage import atomic, read_json, remove, write_json
from textpare.studies.greedy_search import grow
from textpare.studies.proxy import MAX_ROWS, Proxy
from textpare.studies.study import Outcome, Study
from textpare.studies.trial_queue import TrialQueue
from textpare.studies.trials import JOURNAL, SharedSettings
from textpare.studies.verdict import Verdict
from textpare.tasks.kinds import task_of
from textpare.training.lightning_cli import TextpareCLI

_MAX_TRIALS = {"halving": 7, "paper": 35, "exhaustive": 10**6}
_SCREENED_ROWS = 800
_ENOUGH_ROWS, _MOST_FOLDS = 400, 4  # for a second look at the leader
_PROXY_SHARE = 0.4  # of the time that is left


class Search:
    def __init__(self, shared: SharedSettings, flags: Namespace, deadline: float | None) -> None:
        self.shared, self.strategy, self.deadline = shared, flags.strategy, deadline
        self.max_trials: int = flags.max_trials or _MAX_TRIALS[flags.strategy]
        cli = TextpareCLI("search", list(shared.configs), list(shared.overrides))
        require(
            isinstance(cli.datamodule, MinimizedData),
            "`search` finds a classifier's recipe. For in-context methods, --config icl chooses by itself, and "
            "`compare` runs any grid.",
        )
        self.data: MinimizedData = cli.datamodule
        require(
            self.data.settings.network, "`fast` reads whole texts, and has no recipe to find. Use --config classifier."
        )
        self.backbone = cli.model.backbone
        require(
            self.data.dataset.validation,
            "A search ranks on validation rows, and there are none. With few labels, pass --data.few_labels false.",
        )
        self.task = task_of(self.data.dataset)
        self.metric, self.sign = f"val/{self.task.main_metric}", 1 if self.task.more_is_better else -1
        self.key = shared.key({})[:12]
        self.folder = Path(flags.run).expanduser() if flags.run else self._default_folder()
        if _saved(self.folder).get("settings") != self.key:  # else it is this search, and goes on
            check_unfinished(RunFolder(self.folder))
        require(not RunFolder(self.folder).checkpoints.exists(), f"{self.folder} holds a `fit`. Name another --run.")
        # The pruner compares a trial with all the others in its study, so other settings get another one.
        claims = TrialQueue(f"{self.strategy}-{self.key}", self.folder / JOURNAL)
        halving = self.strategy == "halving"
        self.study = Study(claims, self.folder.resolve().name, flags.workers, halving=halving, deadline=deadline)
        self.default = str(self.data.settings.recipe)
        self.proxy: dict[str, float | None] = {}
        self.outcomes: dict[str, Outcome] = {}

    def run(self, certain: Sequence[str], recipes: Sequence[str]) -> None:
        """The `certain` recipes are fine-tuned under any strategy."""
        inform(f"Run folder: {self.folder}")
        certain = list(dict.fromkeys([self.default, *certain]))
        others, room = [name for name in recipes if name not in certain], max(0, self.max_trials - len(certain))
        if self.strategy == "halving":
            self.proxy = self._rank(certain, others, room)
            survivors = {
                *certain,
                *[name for name in self.proxy if name in others and self.proxy[name] is not None][:room],
            }
            ranked = [name for name in self.proxy if name in survivors]
            # Best first lets halving stop the most. Under a deadline the controls come early, to be sure of their turn.
            self._fine_tune(
                [*ranked, *certain] if self.deadline is None else [self.default, ranked[0], *certain, *ranked]
            )
        elif self.strategy == "paper":
            self._fine_tune(certain)
            grow(self._score, room)
        else:
            self._fine_tune([*certain, *others[:room]])
        self._finish()

    def _default_folder(self) -> Path:
        """The first that holds no other finished search, so that the same command resumes."""
        name = f"{data_name(str(self.data.sources['train']))}-search"
        return next(
            run.path for run in numbered_runs(name) if not run.finished or _saved(run.path).get("settings") == self.key
        )

    def _rank(self, certain: Sequence[str], others: Sequence[str], room: int) -> dict[str, float | None]:
        """The proxy's scores, best first. With many recipes and rows, a quarter of the rows first rules out the worse
        half, which get no score. That can spare spaCy a pass that only they need."""
        data = self.data
        rows = [subsample(split, MAX_ROWS, data.seed) for split in (data.dataset.train, data.dataset.validation)]
        inform(f"Ranking {len(others)} recipes on {len(rows[0]):,} training and {len(rows[1]):,} validation rows.")
        budget = token_budget(self.backbone, Recipe.parse("head"), data.settings.max_tokens, data.dataset)
        embeddings = embedding_table(self.backbone)
        now = time.monotonic()
        deadline = None if self.deadline is None else now + _PROXY_SHARE * (self.deadline - now)

        def rank(recipes: Sequence[str], train: list[Example], validation: list[Example]) -> dict[str, float]:
            proxy = Proxy(
                train,
                validation,
                self.task,
                budget,
                embeddings,
                Annotator(data.settings.spacy_pipeline),
                data.settings.share_budget,
            )
            return proxy.rank(recipes, deadline)

        kept = others
        if len(others) >= 4 * max(1, room) and min(map(len, rows)) >= _SCREENED_ROWS:
            kept = list(rank(others, *(subsample(split, len(split) // 4, data.seed) for split in rows)))
            kept = kept[: len(kept) // 2]
        scores = rank([name for name in (*certain, *kept) if name != "full"], *rows)
        return {**scores, **{name: None for name in others if name not in scores}}

    def _fine_tune(self, recipes: Sequence[str]) -> None:
        recipes = list(dict.fromkeys(recipes))
        cells = [
            replace(self.shared.cell(self.folder, {"data.recipe": recipe}), spared=recipe == self.default)
            for recipe in recipes
        ]
        self.outcomes |= zip(recipes, self.study.run(cells), strict=True)

    def _score(self, recipe: str) -> float | None:
        self._fine_tune([recipe])
        if self.outcomes[recipe].state == "skipped":
            del self.outcomes[recipe]
            return None
        found = self.outcomes[recipe].metrics.get(self.metric)
        return None if found is None else self.sign * found

    def _judge(self, leader: str) -> Verdict | None:
        """A lead that few rows leave in doubt is put to the test on other folds, which had no part in picking it."""
        recipes = (leader, self.default)
        first, second = ([RunFolder(self.outcomes[recipe].cell.folder)] for recipe in recipes)
        verdict = Verdict.of(self.task, first, second, len({*self.proxy, *self.outcomes}) - 1)
        if not verdict or verdict.is_clear or not verdict.is_promising or self.strategy == "paper":
            return verdict
        folds = range(
            1, min(_MOST_FOLDS, _ENOUGH_ROWS // verdict.rows, len(self.data.dataset.train) // verdict.rows - 1) + 1
        )
        cells = [
            self.shared.cell(
                self.folder / "folds",
                {"data.recipe": recipe, "data.validation_fold": str(fold)},
                {"data.max_test_rows": "0"},
            )
            for fold in folds
            for recipe in recipes
        ]
        found = self.study.run([replace(cell, spared=True) for cell in cells])
        pairs = [
            [RunFolder(one.cell.folder) for one in pair]
            for pair in chunks(found, 2)
            if all(one.metrics for one in pair)
        ]
        return Verdict.of(self.task, [one for one, _ in pairs], [other for _, other in pairs], 2) if pairs else verdict

    def _finish(self) -> None:
        scores = {recipe: found[self.metric] for recipe, outcome in self.outcomes.items() if (found := outcome.metrics)}
        failures = [outcome.note for outcome in self.outcomes.values() if outcome.state == "failed"]
        require(scores, f"No trial finished. The first failed with: {next(iter(failures), 'no message')}")
        leader = max(scores, key=lambda name: (self.sign * scores[name], name == self.default))
        verdict = self._judge(leader) if leader != self.default and self.default in scores else None
        winner = self.default if verdict and not verdict.is_clear and self.strategy != "paper" else leader
        metrics = self.outcomes[winner].metrics
        scores["linear baseline"] = metrics[f"val/baseline/linear/{self.task.main_metric}"]
        ranking = []
        for recipe in dict.fromkeys(
            [*sorted(scores, key=lambda name: -self.sign * scores[name]), *self.outcomes, *self.proxy]
        ):
            outcome = self.outcomes.get(recipe)
            state = f"{outcome.state} {outcome.note}".strip() if outcome else "" if recipe in scores else "not tried"
            row = {"recipe": recipe, self.metric: scores.get(recipe), "proxy": self.proxy.get(recipe), "trial": state}
            ranking.append(
                row | {"folder": outcome.cell.folder.relative_to(self.folder).as_posix() if outcome else None}
            )
        chosen = {"winner": winner, "folder": next(row["folder"] for row in ranking if row["recipe"] == winner)}
        _publish(
            self.folder,
            {
                "strategy": self.strategy,
                "settings": self.key,
                **chosen,
                "leader": leader,
                "verdict": verdict and asdict(verdict),
                "ranking": ranking,
            },
        )

        columns = ["recipe", self.metric, *(["proxy"] if self.proxy else []), "trial"]
        shown = [[row[column] for column in columns] for row in ranking if row["trial"] != "not tried"]
        print(Table(columns, shown).as_text())
        if untried := len(ranking) - len(shown):
            print(f"The proxy ranked {untried} more recipes lower: see {self.folder / 'search.json'}.")
        print(f"\nThe winner on {metrics['val/rows']:,.0f} validation rows is {winner}.")
        if verdict:
            print(verdict.sentence(leader, self.default, by_the_paper=self.strategy == "paper"))
        if self.sign * (scores["linear baseline"] - scores[winner]) >= 0:
            print("No recipe beats the linear baseline there.")
        if any(outcome.state == "skipped" for outcome in self.outcomes.values()):
            warn("Some trials were skipped for lack of time. Raise --minutes to try them.")
        print("\n".join([*score_lines(metrics), f"Run folder: {self.folder}", next_command(self.folder)]))


def _saved(folder: Path) -> dict[str, Any]:
    try:
        return dict(read_json(folder / "search.json"))
    except (OSError, ValueError, TypeError):
        return {}


def _publish(folder: Path, search: dict[str, Any]) -> None:
    """Make the folder a copy of the winner's run. The config goes first and the metrics last: they mark it as ours,
    and as finished."""
    run = RunFolder(folder)
    order = {run.config.name: 0, run.metrics.name: 2}
    with FileLock(folder / ".lock"):
        earlier = _saved(folder).get("folder")
        if earlier != search["folder"]:
            remove(run.metrics)
            if earlier and (run.evals).is_dir():  # they are the earlier winner's
                shutil.copytree(run.evals, RunFolder(folder / earlier).evals, dirs_exist_ok=True)
                remove(run.evals)
        write_json(folder / "search.json", search)
        if run.finished:
            return
        for entry in sorted((folder / search["folder"]).iterdir(), key=lambda entry: order.get(entry.name, 1)):
            if not entry.name.startswith(".") and entry.name != "wandb":  # or `wandb sync` would upload it twice
                with atomic(folder / entry.name) as scratch:
                    (shutil.copytree if entry.is_dir() else shutil.copyfile)(entry, scratch)
                    remove(folder / entry.name)
