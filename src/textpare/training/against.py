"""Two models on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textpare.data.example import Example
from textpare.data.formats.writer import open_writer
from textpare.data.label_values import label_key
from textpare.data.prediction import Prediction
from textpare.data.streaming import chunks
from textpare.notices import progress
from textpare.runs.run_folder import RunFolder
from textpare.tasks.counts import f1_by_label
from textpare.tasks.metrics import resample, with_interval
from textpare.tasks.predictor import Predictor
from textpare.tasks.task import Task

AGAINST = "against"


@dataclass(frozen=True)
class Rival:
    """Another model's answers, in this one's spelling of the labels."""

    answers: list[object]

    @classmethod
    def of(cls, other: Predictor, rows: Sequence[Example], labels: Sequence[str]) -> "Rival":
        own = {label_key(label): label for label in labels}
        names = {label: own.get(label_key(label), label) for label in other.labels}
        found = (
            one.prediction
            for batch in chunks(progress(rows, "The other model"), other.batch_size)
            for one in other.answer(batch)
        )
        return cls(
            [
                [names[tag] for tag in one]
                if isinstance(one, list)
                else names.get(one, one)
                if isinstance(one, str)
                else one
                for one in found
            ]
        )

    def compared(
        self, task: Task, rows: Sequence[Example], predictions: Sequence[Prediction], results: RunFolder
    ) -> dict[str, float]:
        """Each label's difference in F1, and the rows that only one model has right, which are written down."""
        labels, own = [row.label for row in rows], [one.prediction for one in predictions]
        right, other_right = task.is_right(labels, own), task.is_right(labels, self.answers)
        columns = dict.fromkeys(("text", "text_pair", "label", "prediction", AGAINST, "right"))
        with open_writer(results.disagreements, columns) as write:
            for at in np.flatnonzero(right != other_right).tolist():
                cells = (
                    rows[at].text,
                    rows[at].text_pair,
                    labels[at],
                    own[at],
                    self.answers[at],
                    "prediction" if right[at] else AGAINST,
                )
                write([dict(zip(columns, cells, strict=True))])
        metrics = {
            f"{AGAINST}/only_this_right": float((right & ~other_right).sum()),
            f"{AGAINST}/only_other_right": float((other_right & ~right).sum()),
        }
        if task.labels:
            ours, theirs = (f1_by_label(task.labels, labels, answers) for answers in (own, self.answers))
            gains = resample(
                {"": lambda places: ours(places) - theirs(places)}, len(rows), [row.group_key for row in rows]
            )[""]
            for name, gain, resampled in zip(
                task.labels, (ours(every := np.arange(len(rows))) - theirs(every)).tolist(), gains, strict=True
            ):
                metrics |= with_interval(f"{AGAINST}/class/{name}/f1", gain, resampled)
        return metrics
