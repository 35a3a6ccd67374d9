"""The model of the SICL paper: every row is answered by the LLM alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from textpare.cascade.model import as_one_text
from textpare.data.example import Example
from textpare.data.prediction import Prediction, with_baselines
from textpare.in_context.decomposition.method import Method
from textpare.in_context.llm_scorer import LLM_STAGE
from textpare.in_context.prompter import Prompter
from textpare.in_context.prompter_files import save_prompter
from textpare.in_context.retrieval.retriever import Rows
from textpare.linear.scorer import LINEAR_STAGE
from textpare.tasks.metrics import CONSTANT
from textpare.tasks.predictor import DEFAULTS, Options, Predictor
from textpare.tasks.task import Task

MODEL_KIND = "in_context"  # in the manifest of this model, and of `icl`'s


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LLMOnlyModel(Predictor):
    """Gives the LLM's own answer: a label, a score or a written text. It is no cascade, and blends nothing."""

    prompter: Prompter

    @property
    def task(self) -> Task:
        return self.prompter.scheme.task()

    @property
    def batch_size(self) -> int:
        return self.prompter.batch_size

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        self.check(options)
        return self._answer(self.prompter.rows(rows), self.prompter.method)

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        prompter = self.prompter
        prepared = prompter.rows(rows)
        predictions = self._answer(prepared, prompter.method)
        if prompter.asker.writes_candidates:  # whose baseline, the first candidate, comes with each prediction
            return predictions

        constant = self.task.best_constant([row.label for row in prompter.pool.examples])
        baselines = {CONSTANT: [constant] * len(rows)}
        if prompter.method.policy != "flat":
            with prompter.tracker.phase("baseline"):
                flat_predictions = self._answer(prepared, replace(prompter.method, policy="flat"))
            baselines["flat"] = [flat.prediction for flat in flat_predictions]
        return with_baselines(predictions, baselines)

    def plan(self, sample: Sequence[Example], count: int, options: Options = DEFAULTS) -> str:
        self.check(options)
        return self.prompter.plan(sample, count)

    def warm_up(self) -> None:
        self.prompter.warm_up()

    def raw_vectors(self, rows: Sequence[Example]) -> np.ndarray:
        return self.prompter.demonstrations.embedder.embed(rows)

    def write_files(self, folder: Path) -> None:
        save_prompter(self.prompter, folder)

    def _answer(self, rows: Rows, method: Method) -> list[Prediction]:
        """A blank row is not asked about, and gets the pool's most typical answer."""
        asker = self.prompter.asker
        asked = [index for index, row in enumerate(rows.examples) if not row.is_blank]
        walks = dict(zip(asked, self.prompter.ask(rows.take(asked), method), strict=True))
        blank_status = "bad_image" if self.prompter.settings.images else "empty_text"

        predictions = []
        for index, row in enumerate(rows.shown):
            text = as_one_text((row.text, row.text_pair))
            if index in walks:
                prediction = walks[index].prediction(expected=asker.uses_expected_score)
                predictions.append(replace(prediction, text=text, trace=walks[index].trace, stage=LLM_STAGE))
            else:
                predictions.append(Prediction(asker.typical[0], 0.0, blank_status, text=text, stage=LINEAR_STAGE))
        return predictions
