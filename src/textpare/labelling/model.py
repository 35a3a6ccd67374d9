"""The labelling loop's model: kernel ridge regression, for classes, tags and scores alike.

One solve gives the model and, exactly, the score that each labelled row would get had it been left out. So every label
both teaches and can be judged, and learning anew takes a fraction of a second.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import inv

from textpare.cascade.blend import Blend
from textpare.data.prediction import Prediction
from textpare.data.provenance import fair_rows
from textpare.labelling.features import STATIC_WEIGHT, FeatureSpace, RowFeatures
from textpare.labelling.plan import Guess
from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.explanation import explanations
from textpare.linear.features import NGRAMS, STATIC
from textpare.tasks.task import Task
from textpare.text.stop_words import is_telling

_PENALTIES = (0.2, 1.0, 5.0)  # the noisier the labels, the higher the best one
_LOGITS_AN_INDICATOR = 6.0  # ridge's outputs lie from 0 to 1, and the calibration's prior expects logits
_MEMBER = "ridge"
_RUNNERS_UP = 9


@dataclass(frozen=True)
class KernelModel:
    """A fitted model.

    Attributes:
        rows: What it learned from: first any rows that are only a label's name, and then the labelled ones.
        task: The kind of label, with the labels that those rows have.
        penalty: The ridge penalty.
        coefficients: Of shape (rows, the task's width).
        calibration: Turns the regression's outputs into the task's scores.
        rule: Turns those into answers.
        left_out_scores: Each labelled row's scores, from the model of all the other rows.
    """

    rows: RowFeatures
    task: Task
    penalty: float
    coefficients: np.ndarray
    calibration: Blend
    rule: Task
    left_out_scores: np.ndarray

    @classmethod
    def fit(cls, rows: RowFeatures, task: Task, name_rows: int, penalty: float | None = None) -> "KernelModel":
        """Fit it. Without a `penalty`, the one with the least leave-one-out error is taken."""
        targets = task.targets(rows.batch.labels)
        indicators = task.indicators(targets).toarray()
        kernel = rows.kernel(rows).astype(np.float64)
        penalties = _PENALTIES if penalty is None else (penalty,)
        solutions = {value: _solve(kernel, indicators, value) for value in penalties}
        penalty = min(penalties, key=lambda value: np.square(solutions[value][1] - indicators)[name_rows:].sum())
        coefficients, left_out = solutions[penalty]

        scale = _LOGITS_AN_INDICATOR if task.has_named_labels else 1.0
        members = {_MEMBER: scale * left_out[name_rows:]}
        targets = targets[name_rows:]
        calibration = Blend.fit_fairly(members, targets, task, fair_rows(rows.batch.rows[name_rows:]))
        left_out_scores = calibration.scores(members)
        rule = task.fitted_on_few(left_out_scores, targets)
        coefficients = (scale * coefficients).astype(np.float32)
        return cls(rows, task, penalty, coefficients, calibration, rule, left_out_scores)

    def scores(self, rows: RowFeatures) -> np.ndarray:
        return self.calibration.scores({_MEMBER: rows.kernel(self.rows) @ self.coefficients})

    def guesses(self, rows: RowFeatures, space: FeatureSpace) -> list[Guess]:
        predictions = [Prediction(**fields) for fields in self.rule.prediction_fields(self.scores(rows))]
        words: list[dict[str, Any]] = [{} for _ in predictions]
        if not space.has_pairs:
            directions = np.array([self.rule.explanation_direction(prediction) for prediction in predictions])
            words = list(explanations(self._word_model(space), rows.batch.texts, directions))

        guesses = []
        for prediction, row_words in zip(predictions, words, strict=True):
            probabilities = prediction.probabilities
            ranking = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[: 1 + _RUNNERS_UP]
            shown_words = {side: list(filter(is_telling, side_words)) for side, side_words in row_words.items()}
            guesses.append(Guess(rounded(prediction.prediction), ranking, shown_words))
        return guesses

    def _word_model(self, space: FeatureSpace) -> LinearEnsemble:
        """Return the part of the model that is linear in a text's words. The encoder's part cannot be told by word."""
        no_bias = np.zeros((1, self.rule.width), np.float32)
        members = {
            NGRAMS: np.vstack([self.rows.ngrams.T @ self.coefficients, no_bias]),
            STATIC: np.vstack([np.sqrt(STATIC_WEIGHT) * self.rows.dense.T @ self.coefficients, no_bias]),
        }
        return LinearEnsemble(space.vocabulary, members, Blend(dict.fromkeys(members, 1.0)), space.static)


def rounded(answer: Any) -> Any:
    """Return an answer as a person would give it: a score has three digits."""
    return float(f"{answer:.3g}") if isinstance(answer, float) else answer


def _solve(kernel: np.ndarray, indicators: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, and the leave-one-out outputs."""
    inverse = inv(kernel + penalty * np.eye(len(kernel)), overwrite_a=True, check_finite=False)
    coefficients = inverse @ indicators
    return coefficients, indicators - coefficients / np.diag(inverse)[:, None]
