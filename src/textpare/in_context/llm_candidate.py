"""An LLM as a classifier's last stage, for the rows that its own stages are unsure of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from textpare.cascade.fitting import StageTrial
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
from textpare.in_context.options import LLMOptions, ResolvedOptions
from textpare.in_context.prompter import PLANNED_ROWS, Prompter
from textpare.in_context.race import FEWEST_ROWS, Race, methods_to_try
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.selection import MethodSelector, report_trials
from textpare.resources import ResourceTracker
from textpare.tasks.task import Task

_MOST_DEMONSTRATIONS = 2_000  # which are embedded, and stored with the model


@dataclass(frozen=True)
class LLMCandidate:
    """Tries an LLM on a classifier's held-out rows. It is a `StageCandidate`."""

    prompter: Prompter
    options: LLMOptions
    task: Task

    @classmethod
    def of(
        cls, resolved: ResolvedOptions, dataset: Dataset, task: Task, tracker: ResourceTracker, seed: int
    ) -> "LLMCandidate":
        """Embed a sample of the training rows as demonstrations. No LLM is asked yet."""
        embedder, pool = embed_pool(resolved, subsample(dataset.train, _MOST_DEMONSTRATIONS, seed), tracker)
        demonstrations = Demonstrations(pool, embedder, resolved.options.retriever, None, seed)
        return cls(make_prompter(resolved, demonstrations, tracker), resolved.options, task)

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
        costs = {"Trying the LLM": sum(row_costs, Cost()) * tried_rows}
        if test_rows:
            costs["Test rows, if all were sent on"] = row_costs[-1] * test_rows
        return describe_plan(costs)

    def __call__(self, held_out: Batch, previous_stage: Stage, previous_result: StageResult) -> StageTrial:
        """Try the LLM on as many of the rows as the budget allows, and offer it as a stage if it helps there."""
        prompter = self.prompter
        confidences = previous_stage.decision_rule.confidences(previous_result.blended)
        order = self._rows_to_try(held_out, confidences)
        examples = held_out.take(order)
        previous_result = previous_result.take(order)

        def prepare(indices: Sequence[int]) -> Rows:
            batch = examples.take(indices)
            return replace(prompter.rows(batch), examples=batch)  # with their groups, which no prompt may draw on

        with prompter.tracker.phase("selection"):
            race = Race(prompter, examples, prepare, previous_result.blended)
            walks = race.run(methods_to_try(prompter.method, decomposed=False), self.options.selection_calls)
        left_out = {share_key(LLM_STAGE): 0.0}
        if not walks:
            return StageTrial(None, left_out)

        selector = MethodSelector(
            prompter=prompter,
            task=self.task,
            examples=examples,
            previous_stage=previous_stage,
            previous_result=previous_result,
            ask_below=self.options.ask_below,
        )
        selection = selector.select(walks)
        metrics, table_lines = report_trials(selection, examples, self.task)
        are_least_sure = self.task.confidence_varies and selection.row_count < len(held_out)
        which_rows = "of the least sure held-out rows" if are_least_sure else "held-out rows"
        notes = [f"The LLM on {selection.row_count:,} {which_rows}:", *table_lines]
        if selection.stage is None:
            return StageTrial(None, metrics | left_out, [*notes, ""])

        spec, output = selection.stage
        if self.task.confidence_varies:
            if selection.row_count < len(order):
                notes.append(self._budget_note(float(confidences[order[selection.row_count - 1]])))
            output = _for_every_row(output, order, held_out)
        return StageTrial((spec, output), metrics, [*notes, ""])

    def _rows_to_try(self, held_out: Batch, confidences: np.ndarray) -> np.ndarray:
        """Return the indices of the rows that the LLM might be sent, the least sure first.

        Numeric labels all have one confidence, so their rows stay in random order, and the first are a fair sample.
        """
        order = np.argsort(confidences, kind="stable")
        order = order[self.task.knows(held_out.labels)[order]]
        if self.options.ask_below is None:
            return order
        unsure_count = int((confidences[order] < self.options.ask_below).sum())
        return order[: max(FEWEST_ROWS, unsure_count)]

    def _budget_note(self, surest_tried: float) -> str:
        """Say what follows from the budget's having run out at a row of this confidence."""
        consequence = "Its threshold can be no higher"
        if self.options.ask_below is not None:
            consequence = "The surer held-out rows are scored without it"
        return (
            f"--data.selection_calls ran out, so the LLM saw no row with a confidence over {surest_tried:.2f}. "
            f"{consequence}."
        )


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
