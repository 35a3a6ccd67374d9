"""The classifier as it is saved and used: a linear first stage, and a network for the rows that it is unsure of."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from textpare.classifier.stored_network import Logits, StoredNetwork
from textpare.context.annotation import import_spacy_alone
from textpare.context.minimizer import Minimizer
from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction
from textpare.linear.blend import Blend
from textpare.linear.teacher import Teacher
from textpare.resources import Ledger
from textpare.runs.model_folder import MINIMIZER, NETWORK, TEACHER
from textpare.storage import read_json, write_json
from textpare.tasks.classes import Classification
from textpare.tasks.predictor import DEFAULTS, Options, Predictor
from textpare.tasks.task import Task
from textpare.text.cleaning import clean, one_line
from textpare.text.splitting import SplitTexts

LOCATIONS = ("spacy_pipeline",)
_PARED_AT_ONCE = 32

Scores = dict[str, np.ndarray]


@dataclass(frozen=True)
class SecondStage:
    """The network, what pares texts for it, and its blend with the teacher. Rows whose first-stage margin is below
    `threshold` come here; without one, all do."""

    minimizer: Minimizer
    network: Logits
    blend: Blend
    threshold: float | None = None

    def read(self, texts: SplitTexts) -> tuple[list[str], np.ndarray]:
        """The pared texts, and the network's scores of them."""
        pared: list[str] = []

        def ids() -> Iterator[list[int]]:
            """An export scores the first rows on the other cores while this one pares the rest."""
            for batch in texts.batches(len(texts) if self.minimizer.recipe.annotated else _PARED_AT_ONCE):
                pared.extend(some := self.minimizer.pare(batch))
                yield from self.minimizer.budget.encode(some)

        return pared, self.network.logits(ids())

    def pared(self, text: str) -> str:
        return self.minimizer.pare([text])[0]


@dataclass(eq=False, repr=False)
class MinimizedClassifier(Predictor):
    """The preset `fast` has no `second` stage."""

    task: Task
    teacher: Teacher
    second: SecondStage | None = None

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        texts = SplitTexts.of([row.text for row in rows])
        scores = self.teacher.scores(texts)
        sent = self.sent(texts, scores, cascade=options.cascade)
        read = self.second.read(texts.take(np.flatnonzero(sent))) if self.second and sent.any() else None
        return self._predictions(texts, scores, sent, read)

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        texts = SplitTexts.of([row.text for row in rows])
        return self.compared(texts, self.teacher.scores(texts), self.second.read(texts) if self.second else None)

    def compared(
        self, texts: SplitTexts, scores: Scores, read: tuple[list[str], np.ndarray] | None
    ) -> list[Prediction]:
        """The model's own answers, though the network has `read` every row: each has that one's answer beside it."""
        sent = self.sent(texts, scores)
        if self.second is None or read is None:
            return self._predictions(texts, scores, sent, None)
        (pared, logits), places = read, np.flatnonzero(sent)
        others = {"network": logits}
        if self.second.threshold is not None:
            others["full"] = self.second.blend.scores(scores | others)
        return self._predictions(texts, scores | others, sent, ([pared[at] for at in places], logits[places]), pared)

    def sent(self, texts: SplitTexts, scores: Scores, *, cascade: bool = True) -> np.ndarray:
        """Which rows go to the network. That follows from each row's own scores alone."""
        if self.second is None or self.second.threshold is None or not cascade:
            return np.full(len(texts), self.second is not None)
        return (self.task.margins(scores["teacher"]) < self.second.threshold) & ~_blank(texts)

    def _predictions(
        self,
        texts: SplitTexts,
        scores: Scores,
        sent: np.ndarray,
        read: tuple[list[str], np.ndarray] | None,
        pared: Sequence[str] = (),
    ) -> list[Prediction]:
        """`read` is what the network made of the rows that were `sent`."""
        final = scores.get("teacher", scores["linear"]).astype(np.float64)
        alone = zip(*map(self.task.answers, scores.values()), strict=True)
        baselines = [dict(zip(scores, answers, strict=True)) for answers in alone]
        shown: list[str | Callable[[], str]] = [*pared] or [
            partial(self.second.pared if self.second else clean, text) for text in texts.raw
        ]
        if self.second and read:
            final[sent] = self.second.blend.scores(
                {name: one[sent] for name, one in scores.items()} | {"network": read[1]}
            )
            for at, text, answer in zip(
                np.flatnonzero(sent).tolist(), read[0], self.task.answers(read[1]), strict=True
            ):
                shown[at], baselines[at]["network"] = text, answer
        rows = zip(self.task.predictions(final), _blank(texts).tolist(), shown, baselines, sent.tolist(), strict=True)
        return [
            Prediction(
                **found,
                status="empty_text" if blank else OK,
                text=text,
                baselines=others,
                stage="network" if asked else "linear",
            )  # type: ignore[arg-type]
            for found, blank, text, others, asked in rows
        ]

    def save(self, folder: Path) -> None:
        settings: dict[str, object] = {"labels": list(self.labels)}
        self.teacher.save(folder / TEACHER)
        if second := self.second:
            settings |= {"blend": second.blend.weights, "threshold": second.threshold}
            second.minimizer.save(folder / MINIMIZER)
            second.network.save(folder / NETWORK)
        write_json(folder / "classifier.json", settings)


def load(folder: Path, ledger: Ledger, spacy_pipeline: str | None = None) -> MinimizedClassifier:
    settings, teacher = read_json(folder / "classifier.json"), Teacher.load(folder / TEACHER)
    task = Classification(settings["labels"])
    if "blend" not in settings:
        return MinimizedClassifier(task, teacher)
    minimizer, network = (
        Minimizer.load(folder / MINIMIZER, teacher, spacy_pipeline),
        StoredNetwork(folder / NETWORK, task.width),
    )
    if network.is_onnx and minimizer.recipe.annotated:
        import_spacy_alone()
    if (threshold := settings.get("threshold")) is None:
        network.built()
    return MinimizedClassifier(task, teacher, SecondStage(minimizer, network, Blend(settings["blend"]), threshold))


def _blank(texts: SplitTexts) -> np.ndarray:
    blank = np.diff(texts.starts) == 0
    blank[blank] = [not one_line(texts.unmarked[at]) for at in np.flatnonzero(blank).tolist()]
    return blank
