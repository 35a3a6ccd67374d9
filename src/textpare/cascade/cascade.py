"""Running rows through the stages of a cascade."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from textpare.cascade.scorer import Scorer, ScorerOutput, StageResult
from textpare.cascade.stage import Stage
from textpare.data.answer_columns import PROBABILITY_MATRIX, USUAL_COLUMNS, AnswerColumns, object_array
from textpare.data.batch import Batch
from textpare.data.prediction import OK, Prediction

# The columns that follow from the scores alone.
SCORE_COLUMNS = {*USUAL_COLUMNS, "stage", "probabilities", PROBABILITY_MATRIX}


@dataclass(frozen=True)
class Cascade:
    """Stages in order of cost. A row is answered by the first stage that is sure of it, or else by the last.

    Whether a row goes on follows from its own scores alone, so its answer never depends on the rows beside it.
    """

    stages: tuple[Stage, ...]

    @property
    def scorers(self) -> list[Scorer]:
        return [stage.scorer for stage in self.stages]

    def with_scorer(self, index: int, scorer: Scorer) -> "Cascade":
        stages = list(self.stages)
        stages[index] = replace(stages[index], scorer=scorer)
        return Cascade(tuple(stages))

    def without_external_stages(self) -> "Cascade":
        """Return the stages before the first that calls on a model outside the model folder, such as an LLM."""
        *earlier, last = takewhile(lambda stage: stage.scorer.is_self_contained, self.stages)
        return Cascade((*earlier, replace(last, threshold=None)))

    def without_baselines(self) -> "Cascade":
        """Return a cascade with the same answers, whose scorers work out only what its blends need."""
        needed = {name for stage in self.stages for name in stage.blend.weights}
        stages = [replace(stage, scorer=stage.scorer.giving_only(needed), baselines={}) for stage in self.stages]
        return Cascade(tuple(stages))

    def run(self, batch: Batch, *, send_all: bool = False, known: Sequence[ScorerOutput] = ()) -> list[StageResult]:
        """Return the result of each stage that some row reaches.

        Args:
            batch: The rows.
            send_all: Ignore the thresholds, and send every row through every stage.
            known: The first scorers' outputs for the whole batch, where those have been worked out already.
        """
        results: list[StageResult] = []
        for index, stage in enumerate(self.stages):
            earlier = self.passed_on(index - 1, results[-1], batch, send_all=send_all) if results else None
            rows = earlier.rows if earlier else np.arange(len(batch))
            if not len(rows):
                break
            if index < len(known):
                output = known[index].take(rows)
            else:
                output = stage.scorer.score(batch if len(rows) == len(batch) else batch.take(rows), earlier)
            results.append(stage.apply(output, earlier))
        return results

    def passed_on(self, index: int, result: StageResult, batch: Batch, *, send_all: bool = False) -> StageResult:
        """Return the part of a stage's result whose rows go on to the next stage."""
        stage = self.stages[index]
        is_selective = stage.threshold is not None and not send_all
        goes_on = stage.is_unsure(result.blended) if is_selective else np.ones(len(result.rows), bool)
        if is_selective or not self.stages[index + 1].scorer.reads_blank_rows:
            goes_on &= ~batch.is_blank[result.rows]
        return result.take(np.flatnonzero(goes_on))

    def blend_all(self, outputs: Sequence[ScorerOutput]) -> list[StageResult]:
        """Return the first stages' results from their scorers' outputs, with no threshold applied.

        An output may be shorter than the one before. It is then of the first rows.
        """
        results: list[StageResult] = []
        for stage, output in zip(self.stages, outputs, strict=False):
            earlier = results[-1].take(np.arange(len(output))) if results else None
            results.append(stage.apply(output, earlier))
        return results

    def predictions(self, batch: Batch, results: Sequence[StageResult], texts: Sequence[Any]) -> list[Prediction]:
        """Build each row's prediction from the results of `run`.

        `texts` are for `Prediction.text`, where no scorer says what it read. Each may be a function that gives it.
        """
        rows: list[dict[str, Any]] = [{"text": text, "baselines": {}} for text in texts]
        for stage, result in zip(self.stages, results, strict=False):
            _record(stage, result, [rows[index] for index in result.rows.tolist()])
        for index in np.flatnonzero(batch.is_blank).tolist():
            rows[index]["status"] = "empty_text" if batch[index].image is None else "bad_image"
        return [Prediction(**fields) for fields in rows]

    def columns(self, batch: Batch, results: Sequence[StageResult], names: Collection[str]) -> AnswerColumns:
        """Return those of `SCORE_COLUMNS` that are named, from the results of `run` with no LLM."""
        columns = _stage_columns(self.stages[0], results[0], names)
        for stage, result in zip(self.stages[1:], results[1:], strict=False):
            for name, values in _stage_columns(stage, result, names).items():
                columns[name][result.rows] = values
        if "status" in names:
            columns["status"][batch.is_blank] = "empty_text"
        return columns


def _stage_columns(stage: Stage, result: StageResult, names: Collection[str]) -> AnswerColumns:
    rule = stage.decision_rule
    scores = result.blended

    def probabilities_by_label() -> np.ndarray:
        return object_array([dict(zip(rule.labels, row, strict=True)) for row in rule.probabilities(scores).tolist()])

    makers = {
        "prediction": lambda: rule.answer_column(scores),
        "confidence": lambda: rule.confidences(scores).astype(np.float64),
        "status": lambda: object_array([OK]).repeat(len(scores)),
        "stage": lambda: object_array([stage.name]).repeat(len(scores)),
        "probabilities": probabilities_by_label,
        PROBABILITY_MATRIX: lambda: rule.probabilities(scores),
    }
    return {name: makers[name]() for name in names}


def _record(stage: Stage, result: StageResult, rows: list[dict[str, Any]]) -> None:
    """Write a stage's result over what earlier stages said of its rows. Each row is the fields of a `Prediction`."""
    answers = stage.decision_rule.prediction_fields(result.blended)
    for row, answer, is_answered in zip(rows, answers, result.output.answered.tolist(), strict=True):
        row["stage"] = stage.name
        row["status"] = OK
        if is_answered:
            row.update(answer)
    for name, values in result.output.fields.items():
        for row, value in zip(rows, values, strict=True):
            row[name] = value
    for name, rule in stage.baselines.items():
        for row, baseline_answer in zip(rows, rule.answers(result.scores[name]), strict=True):
            row["baselines"][name] = baseline_answer
