"""The context-minimized classifier as it is saved and used: minimizer, network, teacher and their blend."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from textpare.classifier.onnx_network import FILE, OnnxNetwork
from textpare.context.annotation import import_spacy_alone
from textpare.context.minimizer import Minimizer
from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction
from textpare.data.streaming import chunks
from textpare.linear.blend import Blend
from textpare.linear.teacher import Teacher
from textpare.resources import Ledger
from textpare.runs.model_folder import MINIMIZER, NETWORK, TEACHER
from textpare.storage import read_json, write_json
from textpare.tasks.classes import Classification
from textpare.tasks.predictor import Predictor
from textpare.tasks.task import Task

LOCATIONS = ("spacy_pipeline",)
_PARED_AT_ONCE = 16


class Logits(Protocol):
    """The torch network, or its export."""

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray: ...

    def save(self, folder: Path) -> None: ...


@dataclass
class MinimizedClassifier(Predictor):
    task: Task
    minimizer: Minimizer
    network: Logits
    teacher: Teacher
    blend: Blend

    def answer(self, rows: Sequence[Example]) -> list[Prediction]:
        pared: list[str] = []
        taught: list[dict[str, np.ndarray]] = []

        def ids() -> Iterator[list[int]]:
            """An export scores the first rows on the other cores while this one does the rest of the work."""
            for chunk in chunks(
                (row.text for row in rows), len(rows) if self.minimizer.recipe.annotated else _PARED_AT_ONCE
            ):
                pared.extend(self.minimizer.pare(chunk))
                taught.append(self.teacher.scores(chunk))
                yield from self.minimizer.budget.encode(pared[-len(chunk) :])

        scores = {"network": self.network.logits(ids())}
        return self.predictions(
            pared, scores | {name: np.vstack([some[name] for some in taught]) for name in taught[0]}
        )

    def predictions(self, pared: Sequence[str], scores: dict[str, np.ndarray]) -> list[Prediction]:
        """From each member's scores."""
        alone = zip(*map(self.task.answers, scores.values()), strict=True)
        return [
            Prediction(
                **found, status=OK if text else "empty_text", text=text, baselines=dict(zip(scores, own, strict=True))
            )
            for text, found, own in zip(pared, self.task.predictions(self.blend.scores(scores)), alone, strict=True)
        ]

    def save(self, folder: Path) -> None:
        write_json(folder / "classifier.json", {"labels": list(self.labels), "blend": self.blend.weights})
        self.minimizer.save(folder / MINIMIZER)
        self.network.save(folder / NETWORK)
        self.teacher.save(folder / TEACHER)


def load(folder: Path, ledger: Ledger, spacy_pipeline: str | None = None) -> MinimizedClassifier:
    settings, teacher = read_json(folder / "classifier.json"), Teacher.load(folder / TEACHER)
    task, minimizer = Classification(settings["labels"]), Minimizer.load(folder / MINIMIZER, teacher, spacy_pipeline)
    network: Logits
    if (folder / NETWORK / FILE).is_file():
        network = OnnxNetwork.load(folder / NETWORK)
        if minimizer.recipe.annotated:
            import_spacy_alone()
    else:
        from textpare.networks.network import Network

        network = Network.load(folder / NETWORK, task.width)
    return MinimizedClassifier(task, minimizer, network, teacher, Blend(settings["blend"]))
