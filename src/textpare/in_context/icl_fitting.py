"""Fitting `icl`'s cascade on labelled rows: try the LLM after the first stages, and ship the best candidate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from textpare.cascade.cascade import Cascade
from textpare.cascade.fitting import cross_validated_predictions, fit_cascade
from textpare.cascade.outcomes import held_out_quick_scores, recall_evidence
from textpare.cascade.scorer import ScorerOutput
from textpare.data.batch import Batch
from textpare.data.prediction import Prediction, with_baselines
from textpare.in_context.decomposition.method import Method
from textpare.in_context.first_stages import FirstStages
from textpare.in_context.icl_cascade import ICLCascade
from textpare.in_context.llm_scorer import LLMScorer
from textpare.in_context.model import MODEL_KIND
from textpare.in_context.options import LLMOptions
from textpare.in_context.prompter import Prompter
from textpare.in_context.race import Race, methods_to_try
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.selection import MethodSelector, Selection, report_trials
from textpare.runs.fit_result import FitResult


def fit_icl(
    prompter: Prompter, first_stages: FirstStages, options: LLMOptions, pool_batch: Batch, usable: Sequence[int]
) -> FitResult[ICLCascade]:
    """`usable` has the indices of the pool's rows that the LLM may be tried on, in the order in which to use them."""
    task = first_stages.task
    others = np.setdiff1d(np.arange(len(prompter.pool)), usable)
    first_stages = replace(first_stages, table=first_stages.table.take(np.concatenate([usable, others])))
    previous_stage, previous_result = first_stages.fitted_last_stage()
    examples = first_stages.table.rows[: len(usable)]

    def pool_rows(indices: Sequence[int]) -> Rows:
        return prompter.pool.take([usable[index] for index in indices])

    methods = methods_to_try(prompter.method, decomposed=len(prompter.asker.root.split(2)) > 1)
    walks = Race(prompter, examples, pool_rows, previous_result.blended).run(methods, options.selection_calls)
    selector = MethodSelector(
        prompter=prompter,
        task=task,
        examples=examples,
        previous_stage=previous_stage,
        previous_result=previous_result,
        ask_below=options.ask_below,
    )
    selection = selector.select(walks)

    flat_baseline = _best_plain_prompt(selection)
    prompter = replace(selection.prompter, flat_baseline=flat_baseline)
    specs = list(first_stages.specs)
    table = first_stages.table
    if selection.stage:
        spec, output = selection.stage
        specs.append(replace(spec, scorer=LLMScorer(prompter, task)))
        table = table.with_output(output)
    else:
        prompter = replace(prompter, method=flat_baseline or replace(prompter.method, shots=0))

    def predict(cascade: Cascade, batch: Batch, outputs: Sequence[ScorerOutput]) -> list[Prediction]:
        return ICLCascade(cascade=cascade, prompter=prompter).run(batch, known=outputs)

    held_out = pool_batch.take(usable[: selection.row_count])
    predictions = cross_validated_predictions(specs, table, task, held_out, predict)
    if flat_baseline:
        predictions = with_baselines(predictions, {"flat": [walk.best_guess() for walk in walks[flat_baseline]]})

    metrics, table_lines = report_trials(selection, examples, task)
    cascade = fit_cascade(specs, table, task)
    evidence = recall_evidence(cascade, table)
    return FitResult(
        kind=MODEL_KIND,
        model=ICLCascade(cascade=cascade, recall_evidence=evidence, prompter=prompter),
        held_out=held_out,
        predictions=predictions,
        held_out_from_training=True,
        learned_from_validation=True,
        metrics=metrics,
        notes=[*first_stages.notes, "Methods on held-out training rows:", *table_lines, ""],
        quick_scores=held_out_quick_scores(cascade, table),
    )


def _best_plain_prompt(selection: Selection) -> Method | None:
    """Return the better of the flat questions, with demonstrations or without, if the LLM was tried."""
    plain = [
        trial for trial in selection.trials if trial.method and trial.method.policy == "flat" and not trial.is_blended
    ]
    return min(plain, key=lambda trial: trial.losses.mean()).method if plain else None
