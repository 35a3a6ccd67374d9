"""What an in-context fit will cost in LLM calls, said before any is made."""

from dataclasses import replace

import numpy as np

from textpare.data.provenance import fair_rows
from textpare.in_context import calibration
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.planning import RETRIEVAL, Cost, describe_plan, estimate_tuples, estimate_walks
from textpare.in_context.fitting import Draft
from textpare.in_context.prompter import PLANNED_ROWS
from textpare.in_context.race import FEWEST_ROWS, methods_to_try
from textpare.in_context.retrieval.retriever import Rows
from textpare.in_context.tuples import tuple_queries
from textpare.in_context.zero_shot import asks_llm

_PLANNED_TUPLE_TEXTS = 12  # fewer than for a walk, since each is walked under every policy
_MOST_CALLS_A_TEST_ROW = 3  # for `icl`: a decomposed method's two, and the flat baseline's


def plan_fit(draft: Draft, test_rows: int) -> str:
    options = draft.options
    prompter = draft.prompter
    budget = options.selection_calls
    if options.from_names and not asks_llm(prompter, options):
        return "No LLM calls: the embedder alone matches texts to these names."

    costs = {}
    query_count = test_rows
    flat_cost = _row_cost(draft, replace(prompter.method, policy="flat"))
    if options.tries_methods:
        cost_of_all = sum((_row_cost(draft, method) for method in methods_to_try(prompter.method)), Cost())
        if budget < FEWEST_ROWS * cost_of_all.most_calls:
            return "No LLM calls: --data.selection_calls is too small to try the LLM."
        choosing = cost_of_all * min(fair_rows(prompter.pool.examples).sum(), budget / cost_of_all.most_calls)
        costs["Choosing a method"] = replace(choosing, calls=choosing.most_calls)
        query_count += int(choosing.most_calls)
        test_row_cost = replace(flat_cost, most_calls=_MOST_CALLS_A_TEST_ROW)  # a flat question is likeliest to win
    else:
        test_row_cost = _row_cost(draft, prompter.method) + _flat_baseline_cost(draft, flat_cost)

    if options.studies_llm:
        costs["Calibration"] = flat_cost * calibration.most_calls(prompter, calibrate=options.calibrate)
    if options.from_names:
        costs["Unlabelled texts"] = test_row_cost * min(budget, len(draft.unlabelled))
    if prompter.method.policy == "driven":
        queries, _ = tuple_queries(prompter, options.max_texts, dry=True)
        text_cost = estimate_tuples(queries[:_PLANNED_TUPLE_TEXTS], prompter.method, prompter.asker)
        costs[f"Tuples from {len(queries):,} texts"] = text_cost * len(queries)
        query_count += len(queries)

    retrieval = prompter.retrieval_cost(prompter.queries(_sample(draft), prompter.method, dry=True), query_count)
    return describe_plan({RETRIEVAL: retrieval, **costs, "Test rows": test_row_cost * test_rows})


def _sample(draft: Draft) -> Rows:
    pool = draft.prompter.pool
    return pool.take(range(min(PLANNED_ROWS, len(pool))))


def _row_cost(draft: Draft, method: Method) -> Cost:
    prompter = draft.prompter
    sample = _sample(draft)
    any_scores = np.zeros((len(sample), len(prompter.scheme.labels)))  # so that the prompts have a shortlist's length
    return estimate_walks(prompter.queries(sample, method, any_scores, dry=True), method, prompter.asker)


def _flat_baseline_cost(draft: Draft, flat_cost: Cost) -> Cost:
    """Return what a test row's comparison with the flat question adds."""
    asker = draft.prompter.asker
    if draft.prompter.method.policy == "flat" or asker.writes_candidates:
        return Cost()
    if asker.wording.groups == "summed":  # whose first question is the flat one
        return replace(flat_cost, calls=0, tokens=0)
    return flat_cost
