"""The context-minimized classifier as it is saved and used: minimizer, network, teacher and their blend."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from textpare.context.minimizer import Minimizer
from textpare.data.streaming import chunks
from textpare.linear.blend import Blend
from textpare.linear.blend import softmax
from textpare.data.prediction import OK
from textpare.data.prediction import Input
from textpare.data.prediction import Prediction
from textpare.data.prediction import abstain
from textpare.data.prediction import as_pairs
from textpare.linear.teacher import Teacher
from textpare.resources import Ledger
from textpare.storage import read_json
from textpare.storage import write_json

LOCATIONS = ("spacy_pipeline",)
_PARED_AT_ONCE = 16


class Logits(Protocol):
    """The torch network, or its export. This module imports neither."""

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray: ...

    def save(self, folder: Path) -> None: ...


@dataclass
class MinimizedClassifier:
    labels: Sequence[str]
    minimizer: Minimizer
    network: Logits
    teacher: Teacher
    blend: Blend
    batch_size: int = 1024

    def predict(self, texts: Sequence[Input], *, min_confidence: float = 0.0) -> list[Prediction]:
        """Classify raw texts. Below `min_confidence` the model abstains."""
        raw = [text for text, _ in as_pairs(texts, paired=False)]
        if not raw:
            return []
        pared: list[str] = []
        taught: list[dict[str, np.ndarray]] = []

        def rows() -> Iterator[list[int]]:
            """An export scores the first rows on the other cores while this one does the rest of the work."""
            for chunk in chunks(raw, len(raw) if self.minimizer.annotates else _PARED_AT_ONCE):
                pared.extend(self.minimizer.pare(chunk))
                taught.append(self.teacher.scores(chunk))
                yield from self.minimizer.budget.encode(pared[-len(chunk) :])

        scores = {"network": self.network.logits(rows())}
        scores |= {name: np.vstack([some[name] for some in taught]) for name in taught[0]}
        return abstain(self.answers(pared, scores), min_confidence)

    def compare(self, texts: Sequence[Input]) -> list[Prediction]:
        return self.predict(texts)

    def answers(self, pared: Sequence[str], scores: dict[str, np.ndarray]) -> list[Prediction]:
        """Turn the members' rows-by-classes scores into predictions."""
        return [
            Prediction(
                prediction=self.labels[probabilities.argmax()],
                confidence=float(probabilities.max()),
                status=OK if text else "empty_text",
                probabilities=dict(zip(self.labels, probabilities.tolist(), strict=True)),
                text=text,
                baselines={name: self.labels[member[row].argmax()] for name, member in scores.items()},
            )
            for row, (text, probabilities) in enumerate(zip(pared, softmax(self.blend.scores(scores)), strict=True))
        ]

    def save(self, folder: Path) -> None:
        write_json(folder / "classifier.json", {"labels": list(self.labels), "blend": self.blend.weights})
        self.minimizer.save(folder / "minimizer")
        self.network.save(folder / "network")
        self.teacher.save(folder / "teacher")


def load(folder: Path, ledger: Ledger, spacy_pipeline: str | None = None) -> MinimizedClassifier:
    from textpare.networks.network import Network
    from textpare.networks.pretrained import best_device

    return assemble(folder, spacy_pipeline, lambda classes: Network.load(folder / "network", classes).to(best_device()))


def assemble(folder: Path, spacy_pipeline: str | None, network: Callable[[int], Logits]) -> MinimizedClassifier:
    settings = read_json(folder / "classifier.json")
    teacher = Teacher.load(folder / "teacher")
    return MinimizedClassifier(
        settings["labels"],
        Minimizer.load(folder / "minimizer", teacher, spacy_pipeline),
        network(len(settings["labels"])),
        teacher,
        Blend(settings["blend"]),
    )
