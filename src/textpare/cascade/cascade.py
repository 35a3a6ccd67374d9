"""Running rows through the stages of a cascade."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from textpare.cascade.recall import RecallRule
from textpare.cascade.scorer import Scorer, ScorerOutput, StageResult
from textpare.cascade.stage import Stage
from textpare.cascade.threshold import SENDS_NO_ROW
from textpare.data.answer_columns import PROBABILITY_MATRIX, USUAL_COLUMNS, AnswerColumns, object_array
from textpare.data.batch import Batch
from textpare.data.prediction import OK, Prediction

# The columns that follow from the scores alone.
SCORE_COLUMNS = {*USUAL_COLUMNS, "stage", "probabilities", PROBABILITY_MATRIX}


@dataclass(frozen=True)
class Cascade:
    """Stages in order of cost. A row is answered by the first stage that is sure of it, or else by the last.

    Whether a row goes on follows from its own scores alone, so its answer never depends on the rows beside it.

    Attributes:
        stages: The stages.
        recall_rules: Each gives some rows a label, whatever the stages answer.
    """

    stages: tuple[Stage, ...]
    recall_rules: tuple[RecallRule, ...] = ()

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

    def up_to(self, index: int) -> "Cascade":
        """Return the stages up to this one, with every row sent through them all."""
        return Cascade(tuple(replace(stage, threshold=None) for stage in self.stages[: index + 1]))

    def adds_to_answers(self, index: int) -> bool:
        """Say whether a stage has a part in the answers: it is not only a baseline, nor one that no row reaches."""
        earlier_thresholds = [stage.threshold for stage in self.stages[:index]]
        if any(threshold and threshold.value == SENDS_NO_ROW for threshold in earlier_thresholds):
            return False
        stage, *later = self.stages[index:]
        if not later or stage.threshold is not None:
            return True
        return not later[0].blend.weights.keys().isdisjoint([stage.blend_name, *stage.blend.weights])

    def quick(self) -> "Cascade":
        """Return the fewest stages that give calibrated scores, which is usually the linear model alone."""
        local = self.without_external_stages()
        return local.up_to(next(filter(local.adds_to_answers, range(len(local.stages)))))

    def with_recall(self, rules: Sequence[RecallRule]) -> "Cascade":
        """Return the cascade under these rules. No row is spared a stage that one of them reads."""
        if not rules:
            return self
        last_read = max(rule.stage_index for rule in rules)
        return Cascade((*self.up_to(last_read).stages[:-1], *self.stages[last_read:]), tuple(rules))

    def claimed_rows(self, rule: RecallRule, results: Sequence[StageResult]) -> np.ndarray:
        """Return the indices of the rows that a rule gives its label, from the results of `run`."""
        if rule.stage_index >= len(results):
            return np.zeros(0, int)
        result = results[rule.stage_index]
        probabilities = self.stages[0].decision_rule.probabilities(result.blended)
        return result.rows[probabilities[:, rule.column] >= rule.least_probability]

    def without_baselines(self) -> "Cascade":
        """Return a cascade with the same answers, whose scorers work out only what its blends need."""
        needed = {name for stage in self.stages for name in stage.blend.weights}
        stages = [
            replace(stage, scorer=stage.scorer.giving_only(needed), baselines={}, text_blend=None)
            for stage in self.stages
        ]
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
        task = self.stages[0].decision_rule
        for rule in self.recall_rules:
            name = task.labels[rule.column]
            for index in self.claimed_rows(rule, results).tolist():
                row = rows[index]
                answer = task.including(row["prediction"], row["confidence"], name, row["probabilities"][name])
                row["prediction"], row["confidence"] = answer
        for index in np.flatnonzero(batch.is_blank).tolist():
            rows[index]["status"] = "empty_text" if batch[index].image is None else "bad_image"
        return [Prediction(**fields) for fields in rows]

    def columns(self, batch: Batch, results: Sequence[StageResult], names: Collection[str]) -> AnswerColumns:
        """Return those of `SCORE_COLUMNS` that are named, from the results of `run` with no LLM."""
        needed = {*names, "prediction", "confidence", PROBABILITY_MATRIX} if self.recall_rules else names
        columns = _stage_columns(self.stages[0], results[0], needed)
        for stage, result in zip(self.stages[1:], results[1:], strict=False):
            for name, values in _stage_columns(stage, result, needed).items():
                columns[name][result.rows] = values
        for rule in self.recall_rules:
            self._include_label(rule, results, columns)
        if "status" in names:
            columns["status"][batch.is_blank] = "empty_text"
        return {name: columns[name] for name in names}

    def _include_label(self, rule: RecallRule, results: Sequence[StageResult], columns: AnswerColumns) -> None:
        task = self.stages[0].decision_rule
        answers = columns["prediction"]
        confidences = columns["confidence"]
        name = task.labels[rule.column]
        for row in self.claimed_rows(rule, results).tolist():
            probability = columns[PROBABILITY_MATRIX][row, rule.column]
            answers[row], confidences[row] = task.including(answers[row], confidences[row], name, probability)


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
