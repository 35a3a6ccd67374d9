"""Trying several ways of asking the LLM on labelled rows, within a budget of calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import OK
from textpare.data.streaming import chunks
from textpare.in_context.decomposition.method import Method
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.prompter import Prompter
from textpare.in_context.retrieval.retriever import Rows
from textpare.notices import progress, warn

FEWEST_ROWS = 10  # that a method is tried on
_SCREENING_SHARE = 0.3  # of the budget, spent on all the methods before the hopeless ones are dropped

# Each method's walks of the first rows. A method that was dropped has fewer.
WalksByMethod = dict[Method, list[Walk]]


def methods_to_try(base: Method, *, decomposed: bool = True) -> list[Method]:
    """Return the flat question and perhaps the decomposed one, each without demonstrations and with them."""
    flat_methods = [replace(base, policy="flat", shots=shots) for shots in dict.fromkeys((0, base.shots))]
    methods = []
    for flat in flat_methods:
        methods.append(flat)
        if decomposed:
            methods.append(replace(flat, policy="free"))
    return methods


@dataclass(frozen=True)
class Race:
    """Labelled rows to try methods on, in the order in which they are used.

    Attributes:
        prompter: Asks the LLM.
        examples: The rows.
        prepare: Returns the rows at some indices, ready for the prompter.
        earlier_scores: The cheaper stages' out-of-fold scores of the rows, for a shortlist.
    """

    prompter: Prompter
    examples: Sequence[Example]
    prepare: Callable[[Sequence[int]], Rows]
    earlier_scores: np.ndarray

    def run(self, methods: Sequence[Method], budget: int) -> WalksByMethod:
        """Try every method on a few rows, and spend about the rest of the budget on those that are still in the race.

        Decomposing costs two calls a row, so it stays in only while it is ahead of the flat question. If the budget is
        too small even for the first rows, nothing is asked.
        """
        screened_rows = max(FEWEST_ROWS, int(_SCREENING_SHARE * budget) // _calls_a_row(methods))
        screened_rows = min(screened_rows, len(self.examples))
        screening_calls = screened_rows * _calls_a_row(methods)
        if screened_rows < 2:
            warn("The LLM was not tried, for lack of held-out rows to try it on.")
            return {}
        if screening_calls > budget:
            warn(f"The LLM was not tried: that takes --data.selection_calls of {screening_calls} or more.")
            return {}
        walks = self._ask(methods, range(screened_rows))

        replies = sum(len(step["replies"]) for walk in _all_walks(walks) for step in walk.trace)
        calls_a_question = max(1.0, replies / screening_calls)  # a bad reply is asked for again
        questions_left = max(0, int(budget / calls_a_question) - screening_calls)
        still_in = [method for method in methods if method.policy == "flat" or self._beats_flat(method, walks)]
        row_count = min(len(self.examples), screened_rows + questions_left // _calls_a_row(still_in))
        for method, further_walks in self._ask(still_in, range(screened_rows, row_count)).items():
            walks[method] += further_walks

        _warn_of_failures(_all_walks(walks))
        return walks

    def _ask(self, methods: Sequence[Method], indices: range) -> WalksByMethod:
        walks: WalksByMethod = {method: [] for method in methods}
        with progress(None, "Trying methods", len(indices) * len(methods)) as bar:
            for batch in chunks(indices, self.prompter.batch_size):
                rows = self.prepare(batch)
                for method in methods:
                    walks[method] += self.prompter.ask(rows, method, self.earlier_scores[batch])
                    bar.update(len(batch))
        return walks

    def _beats_flat(self, method: Method, walks: WalksByMethod) -> bool:
        return self._total_loss(walks[method]) < self._total_loss(walks[replace(method, policy="flat")])

    def _total_loss(self, walks: Sequence[Walk]) -> float:
        root = self.prompter.asker.root
        return sum(root.loss(walk.best_guess(), row.label) for walk, row in zip(walks, self.examples, strict=False))


def _calls_a_row(methods: Sequence[Method]) -> int:
    return sum(1 if method.policy == "flat" else 2 for method in methods)


def _all_walks(walks: WalksByMethod) -> list[Walk]:
    return [walk for method_walks in walks.values() for walk in method_walks]


def _warn_of_failures(walks: Sequence[Walk]) -> None:
    failed = [walk for walk in walks if walk.status != OK]
    if not failed:
        return
    reply = next(step["replies"][-1] for step in failed[0].trace if step["status"] != OK)
    warn(
        f"{len(failed):,} of the LLM's {len(walks):,} tries failed, and it gains nothing on those rows. The first was "
        f"{failed[0].status}: {reply[:200]!r}"
    )
