"""An LLM as a classifier's last stage, for the rows that its own stages are unsure of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textpare.cascade.fitting import Tryout
from textpare.cascade.model import as_one_text, share_key
from textpare.cascade.scorer import ScorerOutput, StageResult
from textpare.cascade.stage import Stage
from textpare.data.batch import Batch
from textpare.data.dataset import Dataset
from textpare.data.prediction import OK
from textpare.data.splits import subsample
from textpare.in_context.decomposition.planning import Cost, describe_plan, estimate_walks
from textpare.in_context.demonstrations import Demonstrations
from textpare.in_context.fitting import embed_pool, make_prompter
from textpare.in_context.llm_scorer import LLM_SCORES, LLM_STAGE
from textpare.in_context.options import Options, Settled
from textpare.in_context.prompter import PLANNED_ROWS, Prompter
from textpare.in_context.race import FEWEST_ROWS, Race, methods_to_try
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.selection import Judge, report_trials
from textpare.resources import ResourceTracker
from textpare.tasks.task import Task

_MOST_DEMONSTRATIONS = 2_000  # which are embedded, and stored with the model


@dataclass(frozen=True)
class LLMCandidate:
    """Tries an LLM on a classifier's held-out rows. It is a `StageCandidate`."""

    prompter: Prompter
    options: Options
    task: Task

    @classmethod
    def of(cls, settled: Settled, dataset: Dataset, task: Task, tracker: ResourceTracker, seed: int) -> "LLMCandidate":
        """Embed a sample of the training rows as demonstrations. No LLM is asked yet."""
        embedder, pool = embed_pool(settled, subsample(dataset.train, _MOST_DEMONSTRATIONS, seed), tracker)
        demonstrations = Demonstrations(pool, embedder, settled.options.retriever, None, seed)
        return cls(make_prompter(settled, demonstrations, tracker), settled.options, task)

    def plan(self, held_out_rows: int, test_rows: int) -> str:
        """Say what the fit will cost in LLM calls."""
        prompter = self.prompter
        methods = methods_to_try(prompter.method, decomposed=False)
        tried_rows = min(held_out_rows, self.options.selection_calls // len(methods))
        if tried_rows < min(FEWEST_ROWS, held_out_rows):
            return "No LLM calls: --data.selection_calls is too small to try the LLM."
        sample = prompter.pool.take(range(min(PLANNED_ROWS, len(prompter.pool))))
        any_scores = np.zeros((len(sample), self.task.width))  # so that the prompts have a shortlist's length
        row_costs = [
            estimate_walks(prompter.queries(sample, method, any_scores, dry=True), method, prompter.asker)
            for method in methods
        ]
        costs = {
            "Trying the LLM": sum(row_costs, Cost()) * tried_rows,
            "Test rows, if all were sent on": row_costs[-1] * test_rows,
        }
        return describe_plan(costs)

    def __call__(self, held_out: Batch, previous_stage: Stage, previous_result: StageResult) -> Tryout:
        """Try the LLM on as many rows as the budget allows, and offer it as a stage if it helps there.

        The least sure rows come first, since those are the ones that it would see. That needs a threshold which is
        fitted to those rows. Otherwise the rows stay in their random order.
        """
        prompter = self.prompter
        fits_threshold = self.task.confidence_varies and self.options.ask_below is None
        order = np.arange(len(held_out))
        if fits_threshold:
            order = np.argsort(previous_stage.decision_rule.confidences(previous_result.blended), kind="stable")
        examples = held_out.take(order)
        previous_result = previous_result.take(order)

        def prepare(indices: Sequence[int]) -> Rows:
            return prompter.rows(examples.take(indices))

        with prompter.tracker.phase("selection"):
            race = Race(prompter, examples, prepare, previous_result.blended)
            walks = race.run(methods_to_try(prompter.method, decomposed=False), self.options.selection_calls)
        left_out = {share_key(LLM_STAGE): 0.0}
        if not walks:
            return Tryout(None, left_out)

        judge = Judge(
            prompter=prompter,
            task=self.task,
            examples=examples,
            previous_stage=previous_stage,
            previous_result=previous_result,
            ask_below=self.options.ask_below,
        )
        selection = judge.select(walks)
        metrics, table_lines = report_trials(selection, examples, self.task)
        are_least_sure = fits_threshold and selection.row_count < len(held_out)
        which_rows = "of the least sure held-out rows" if are_least_sure else "held-out rows"
        notes = [f"The LLM on {selection.row_count:,} {which_rows}:", *table_lines, ""]
        if selection.stage is None:
            return Tryout(None, metrics | left_out, notes)

        spec, output = selection.stage
        if fits_threshold:
            output = _for_every_row(output, order, held_out)
        return Tryout((spec, output), metrics, notes)


def _for_every_row(output: ScorerOutput, order: np.ndarray, held_out: Batch) -> ScorerOutput:
    """Put the output, which is for the first rows of `order`, in the rows' own order. The rest are unanswered."""
    tried = order[: len(output)]
    scores = np.zeros((len(held_out), output.scores[LLM_SCORES].shape[1]))
    scores[tried] = output.scores[LLM_SCORES]
    unanswered = np.ones(len(held_out), bool)
    unanswered[tried] = ~output.answered

    fields: dict[str, list[Any]] = {
        "text": [as_one_text((row.text, row.text_pair)) for row in held_out],
        "status": [OK for _ in held_out],
        "trace": [[] for _ in held_out],
    }
    for name, values in output.fields.items():
        for index, value in zip(tried.tolist(), values, strict=True):
            fields[name][index] = value
    return ScorerOutput({LLM_SCORES: scores}, fields=fields, unanswered=unanswered)
