"""What a fit will cost in LLM calls, said before any is made."""

from dataclasses import replace

from textpare.in_context.calibration import calls
from textpare.in_context.cheap import NO_LLM
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.planning import RETRIEVAL, Cost, describe_plan, estimate_tuples, estimate_walks
from textpare.in_context.fitting import Draft
from textpare.in_context.model import PLANNED_ROWS
from textpare.in_context.selection import FEWEST_ROWS, views
from textpare.in_context.tuples import tuple_texts
from textpare.in_context.zero_shot import asks_llm


def plan_fit(draft: Draft, test_rows: int) -> str:
    model, budget = draft.model, draft.options.selection_calls
    if draft.options.from_names and not asks_llm(model, budget):
        return "No LLM calls: the embedder alone matches texts to these names."
    sample = model.pool.take(range(min(PLANNED_ROWS, len(model.pool))))
    scores = draft.held_out_scores[NO_LLM][: len(sample)] if draft.held_out_scores else None

    def row_cost(method: Method) -> Cost:
        return estimate_walks(model.queries(sample, method, scores, dry=True), method, model.asker)

    costs, queries = {}, test_rows
    if draft.options.tries_methods:
        by_view = [row_cost(view) for view in views(model.method)]
        each = sum(by_view, Cost())
        if budget < FEWEST_ROWS * each.most_calls:
            return "No LLM calls: --data.selection_calls is too small to try the LLM."
        choosing = each * min(len(model.pool), budget / each.most_calls)
        costs["Choosing a method"] = replace(choosing, calls=choosing.most_calls)
        queries = int(choosing.most_calls + test_rows)
        # The winner is not known yet: a flat prompt is likely, and at most it is decomposed, beside the flat one.
        testing = replace(by_view[-2], most_calls=3)
    else:
        testing = row_cost(model.method)
        if model.method.policy != "flat" and not model.proposes:  # summed groups have asked the flat question already
            flat = row_cost(replace(model.method, policy="flat"))
            testing += replace(flat, calls=0, tokens=0) if model.asker.wording.groups == "summed" else flat
    if draft.options.studies_llm:
        count = calls(model, calibrate=draft.options.calibrate)
        costs["Calibration"] = row_cost(replace(model.method, policy="flat")) * count
    if draft.options.from_names:
        costs["Unlabelled texts"] = testing * min(budget, len(draft.unlabelled))
    if model.method.policy == "driven":
        texts, _ = tuple_texts(model, draft.options.max_texts, dry=True)
        costs[f"Tuples from {len(texts):,} texts"] = estimate_tuples(texts[:12], model.method, model.asker) * len(texts)
        queries += len(texts)
    retrieval = model.retrieval_cost(model.queries(sample, model.method, dry=True), queries)
    return describe_plan({RETRIEVAL: retrieval, **costs, "Test rows": testing * test_rows})
