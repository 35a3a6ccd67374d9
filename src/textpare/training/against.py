"""Comparing two models on the same rows, for `--against`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.data.formats.writer import open_writer
from textpare.data.label_values import label_key
from textpare.data.prediction import Prediction
from textpare.data.queries import with_only_features
from textpare.data.streaming import chunks
from textpare.notices import progress
from textpare.runs.run_folder import RunFolder
from textpare.tasks.counts import f1_by_label
from textpare.tasks.metrics import resample, with_interval
from textpare.tasks.predictor import Predictor
from textpare.tasks.task import Task

AGAINST = "against"  # names the other model in metric keys and in the file of disagreements
_DISAGREEMENT_COLUMNS = ("text", "text_pair", "label", "prediction", AGAINST, "right")


@dataclass(frozen=True)
class Rival:
    """The other model in a comparison.

    Attributes:
        answers: Its answer for each row, with the labels spelled as the evaluated model spells them.
    """

    answers: list[object]

    @classmethod
    def of(
        cls, other: Predictor, rows: Sequence[Example], labels: Sequence[str], known: Mapping[bytes, Any] | None = None
    ) -> "Rival":
        """Have the `other` model answer the rows, unless `known` has that by their keys. `labels` are the model's."""
        label_by_key = {label_key(label): label for label in labels}
        spellings = {label: label_by_key.get(label_key(label), label) for label in other.labels}
        if known is None or other.columns.features:  # a key is of the text alone
            known = {}
        rows = with_only_features(rows, other.columns)
        keys = [row.key for row in rows]
        unanswered = [row for row, key in zip(rows, keys, strict=True) if key not in known]
        batches = chunks(progress(unanswered, "The other model"), other.batch_size)
        fresh_answers = (prediction.prediction for batch in batches for prediction in other.answer(batch))
        answers = [known[key] if key in known else next(fresh_answers) for key in keys]
        return cls([_respell(answer, spellings) for answer in answers])

    def compared(
        self, task: Task, rows: Sequence[Example], predictions: Sequence[Prediction], results: RunFolder
    ) -> dict[str, float]:
        """Compare the evaluated model's `predictions` with the rival's answers.

        The rows that only one model has right are written into `results`. The metrics that are returned count those
        rows, and give each label's difference in F1.
        """
        labels = [row.label for row in rows]
        model_answers = [prediction.prediction for prediction in predictions]
        model_right = task.is_right(labels, model_answers)
        rival_right = task.is_right(labels, self.answers)
        self._write_disagreements(results.disagreements, rows, model_answers, model_right, rival_right)
        metrics = {
            f"{AGAINST}/only_this_right": float((model_right & ~rival_right).sum()),
            f"{AGAINST}/only_other_right": float((rival_right & ~model_right).sum()),
        }
        if task.has_named_labels:
            metrics |= self._f1_gains(task.labels, rows, model_answers)
        return metrics

    def _write_disagreements(
        self,
        path: Path,
        rows: Sequence[Example],
        model_answers: Sequence[object],
        model_right: np.ndarray,
        rival_right: np.ndarray,
    ) -> None:
        """Write the rows that only one model has right. Both masks have the shape (rows,)."""
        with open_writer(path, dict.fromkeys(_DISAGREEMENT_COLUMNS)) as write:
            for index in np.flatnonzero(model_right != rival_right).tolist():
                row = rows[index]
                cells = {
                    "text": row.text,
                    "text_pair": row.text_pair,
                    "label": row.label,
                    "prediction": model_answers[index],
                    AGAINST: self.answers[index],
                    "right": "prediction" if model_right[index] else AGAINST,
                }
                write([cells])

    def _f1_gains(
        self, label_names: Sequence[str], rows: Sequence[Example], model_answers: Sequence[object]
    ) -> dict[str, float]:
        """Return, for each label, the evaluated model's F1 minus the rival's, with a bootstrap interval."""
        labels = [row.label for row in rows]
        model_f1 = f1_by_label(label_names, labels, model_answers)
        rival_f1 = f1_by_label(label_names, labels, self.answers)

        def gains_on(row_indices: np.ndarray) -> Any:  # an array of the shape (labels,), which `resample` takes too
            return model_f1(row_indices) - rival_f1(row_indices)

        group_keys = [row.group_key for row in rows]
        resampled_gains = resample({"gains": gains_on}, len(rows), group_keys)["gains"]  # (labels, resamples)
        gains = gains_on(np.arange(len(rows))).tolist()
        metrics: dict[str, float] = {}
        for name, gain, resampled in zip(label_names, gains, resampled_gains, strict=True):
            metrics |= with_interval(f"{AGAINST}/class/{name}/f1", gain, resampled)
        return metrics


def _respell(answer: object, spellings: Mapping[str, str]) -> object:
    """Return a label or a list of tags in its other spelling. Any other answer is returned as it is."""
    if isinstance(answer, list):
        return [spellings[tag] for tag in answer]
    if isinstance(answer, str):
        return spellings.get(answer, answer)
    return answer
