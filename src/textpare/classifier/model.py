"""The classifier as it is saved and used: a linear first stage, and a network for the rows that it is unsure of."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from textpare.classifier.neighbours import Neighbours
from textpare.classifier.scope import OutOfScopeDetector
from textpare.classifier.stored_network import NetworkBackend, StoredNetwork
from textpare.context.annotation import import_spacy_alone
from textpare.context.minimizer import Minimizer
from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction, changed, withheld
from textpare.data.streaming import chunks
from textpare.errors import require
from textpare.linear.blend import Blend
from textpare.linear.ensemble import LinearEnsemble
from textpare.linear.explanation import explanations
from textpare.linear.features import LIKENESS, Batch
from textpare.resources import ResourceTracker
from textpare.runs.model_folder import MINIMIZER, NETWORK, TEACHER
from textpare.storage import read_json, write_json
from textpare.tasks.kinds import TASKS
from textpare.tasks.predictor import DEFAULTS, NO_EXPLANATION, NO_SCOPE, Options, Predictor
from textpare.tasks.task import Task
from textpare.text.cleaning import clean, one_line

LOCATIONS = ("spacy_pipeline",)
_MINIMIZED_AT_ONCE = 32

Scores = dict[str, np.ndarray]


@dataclass(frozen=True)
class Reading:
    """What the network made of some rows."""

    minimized: list[str]
    logits: np.ndarray
    vectors: np.ndarray | None = None
    votes: np.ndarray | None = None

    @property
    def scores(self) -> Scores:
        return {"network": self.logits} | ({} if self.votes is None else {"neighbours": self.votes})

    def among(self, neighbours: Neighbours | None) -> "Reading":
        return (
            self if neighbours is None or self.vectors is None else replace(self, votes=neighbours.scores(self.vectors))
        )

    def take(self, rows: np.ndarray) -> "Reading":
        arrays = (None if one is None else one[rows] for one in (self.vectors, self.votes))
        return Reading([self.minimized[at] for at in rows], self.logits[rows], *arrays)


@dataclass(frozen=True)
class SecondStage:
    """The network, what minimizes texts for it, and its blend with the teacher and the neighbours' vote. Rows whose
    first-stage margin is below `threshold` come here; without one, all do."""

    minimizer: Minimizer
    network: NetworkBackend
    blend: Blend
    threshold: float | None = None
    neighbours: Neighbours | None = None

    def read(self, batch: Batch) -> Reading:
        minimized: list[str] = []

        def ids() -> Iterator[list[int]]:
            """An export scores the first rows on the other cores while this one minimizes the rest."""
            for rows in chunks(
                range(len(batch)), len(batch) if self.minimizer.recipe.annotated else _MINIMIZED_AT_ONCE
            ):
                minimized.extend(map(shown, some := self.minimizer.minimize_rows(batch.take(rows))))
                yield from self.minimizer.budget.encode(some)

        return Reading(minimized, *self.network.outputs(ids())).among(self.neighbours)


@dataclass
class _TextsOnDemand:
    """What the network would have read of each row. Asking for one minimizes a few, since that costs little more."""

    batch: Batch
    minimizer: Minimizer | None
    minimized: dict[int, str] = field(default_factory=dict)

    def __call__(self, row: int) -> str:
        if self.minimizer is None:
            return shown([clean(text) for text in self.batch.take([row]).texts])
        if row not in self.minimized:
            rows = range(row, min(row + 2 * _MINIMIZED_AT_ONCE, len(self.batch)))
            self.minimized |= zip(rows, map(shown, self.minimizer.minimize_rows(self.batch.take(rows))), strict=True)
        return self.minimized[row]


@dataclass(eq=False, repr=False)
class MinimizedClassifier(Predictor):
    """The preset `fast` has no `second` stage. `task` is as it was fitted to the teacher's scores, and `deciders` has
    it as fitted to those of `linear`, `network` and `full`, the blend."""

    task: Task
    teacher: LinearEnsemble
    second: SecondStage | None = None
    deciders: dict[str, Task] = field(default_factory=dict)
    scope: OutOfScopeDetector | None = None

    def answer(self, rows: Sequence[Example], options: Options = DEFAULTS) -> list[Prediction]:
        require(self._explains or not options.explain, NO_EXPLANATION)
        batch, strange = Batch.of(rows), []
        if options.out_of_scope:
            found, familiarity = self.familiarity(batch, cascade=options.cascade)
            assert self.scope is not None
            strange = np.flatnonzero(familiarity < self.scope.threshold).tolist()
        else:
            scores = self.teacher.scores(batch)
            sent = self.sent(batch, scores, cascade=options.cascade)
            reading = self.second.read(batch.take(np.flatnonzero(sent))) if self.second and sent.any() else None
            found = self._predictions(batch, scores, sent, reading)
        found = self.explained(rows, found) if options.explain else found
        for at in strange:
            found[at] = withheld(found[at], "out_of_scope")
        return found

    @property
    def _explains(self) -> bool:
        return len(self.teacher.members) > 1 and LIKENESS not in self.teacher.members

    def explained(self, rows: Sequence[Example], found: list[Prediction]) -> list[Prediction]:
        if not self._explains or not rows:
            return found
        words = explanations(self.teacher, Batch.of(rows).texts, np.array([self.task.direction(one) for one in found]))
        return [changed(one, explanation=own) for one, own in zip(found, words, strict=True)]

    def compare(self, rows: Sequence[Example]) -> list[Prediction]:
        batch = Batch.of(rows)
        return self.compared(batch, self.teacher.scores(batch), self.second.read(batch) if self.second else None)

    def compared(
        self, batch: Batch, scores: Scores, reading: Reading | None, *, cascade: bool = True
    ) -> list[Prediction]:
        """The model's own answers, though the network has read every row: each has that one's answer beside it."""
        sent = self.sent(batch, scores, cascade=cascade)
        if self.second is None or reading is None:
            return self._predictions(batch, scores, sent, None)
        others = {"network": reading.logits}
        if self.second.threshold is not None:
            others["full"] = self.second.blend.scores(scores | reading.scores)
        return self._predictions(batch, scores | others, sent, reading.take(np.flatnonzero(sent)), reading.minimized)

    def familiarity(self, batch: Batch, *, cascade: bool = True) -> tuple[list[Prediction], np.ndarray]:
        """The answers, and how like the training rows each row is. That takes the network's vector of every row."""
        require(self.scope, NO_SCOPE)
        assert self.scope is not None
        reading = self.second.read(batch) if self.second else None
        found = self.compared(batch, self.teacher.scores(batch), reading, cascade=cascade)
        return found, self.scope.familiarity(np.array([one.confidence for one in found]), self.vectors(batch, reading))

    def vectors(self, batch: Batch, reading: Reading | None) -> dict[str, np.ndarray]:
        found = {} if reading is None or reading.vectors is None else {"network": reading.vectors}
        if static := self.teacher.static:
            found["static"] = static.transform(batch.texts).reshape(len(batch), batch.sides, -1).sum(axis=1)
        return found

    def sent(self, batch: Batch, scores: Scores, *, cascade: bool = True) -> np.ndarray:
        """Which rows go to the network. That follows from each row's own scores alone."""
        if self.second is None or self.second.threshold is None or not cascade:
            return np.full(len(batch), self.second is not None)
        return self.is_unsure(scores["teacher"]) & ~_blank(batch)

    def is_unsure(self, scores: np.ndarray) -> np.ndarray:
        if self.second is None or self.second.threshold is None:
            return np.full(len(scores), self.second is not None)
        return self.task.margins(scores) < self.second.threshold

    def _predictions(
        self, batch: Batch, scores: Scores, sent: np.ndarray, reading: Reading | None, minimized: Sequence[str] = ()
    ) -> list[Prediction]:
        """`reading` is of the rows that were `sent`."""
        found = self.task.predictions(scores.get("teacher", scores["linear"]))
        alone = zip(*(self._decider(name).answers(one) for name, one in scores.items()), strict=True)
        on_demand = _TextsOnDemand(batch, self.second.minimizer if self.second else None)
        texts: Sequence[Any] = minimized or [partial(on_demand, row) for row in range(len(batch))]
        for one, answers, text, blank in zip(found, alone, texts, _blank(batch).tolist(), strict=True):
            one.update(
                status="empty_text" if blank else OK,
                text=text,
                baselines=dict(zip(scores, answers, strict=True)),
                stage="linear",
            )
        if "full" in scores:
            for one, margin in zip(found, self.task.margins(scores["teacher"]).tolist(), strict=True):
                one["margin"] = margin
        if self.second and reading:
            blended = self.second.blend.scores({name: one[sent] for name, one in scores.items()} | reading.scores)
            own = zip(
                self._decider("full").predictions(blended),
                reading.minimized,
                self._decider("network").answers(reading.logits),
                strict=True,
            )
            for at, (fields, text, answer) in zip(np.flatnonzero(sent).tolist(), own, strict=True):
                found[at].update(fields, text=text, stage="network")
                found[at]["baselines"]["network"] = answer
        return [Prediction(**fields) for fields in found]

    def _decider(self, name: str) -> Task:
        return self.deciders.get(name, self.task)

    def warm_up(self) -> None:
        self.answer([Example("A text.", None, "Another." if self.columns.pair else None)], Options(cascade=False))

    def save(self, folder: Path) -> None:
        deciders = {name: asdict(task) for name, task in ({"teacher": self.task} | self.deciders).items()}
        settings: dict[str, Any] = {"labels": list(self.labels), "task": self.task.name}
        settings["deciders"] = {
            name: {key: one[key] for key in one if key != "labels"} for name, one in deciders.items()
        }
        self.teacher.save(folder / TEACHER)
        if second := self.second:
            settings |= {"blend": second.blend.weights, "offsets": second.blend.offsets, "threshold": second.threshold}
            second.minimizer.save(folder / MINIMIZER)
            second.network.save(folder / NETWORK)
            if second.neighbours:
                second.neighbours.save(folder)
        if self.scope:
            self.scope.save(folder)
        write_json(folder / "classifier.json", settings)


def load(folder: Path, tracker: ResourceTracker, spacy_pipeline: str | None = None) -> MinimizedClassifier:
    first_format: dict[str, Any] = {
        "task": "classification",
        "deciders": {"teacher": {}},
        "offsets": (0.0,),
        "threshold": None,
    }
    saved, teacher = first_format | read_json(folder / "classifier.json"), LinearEnsemble.load(folder / TEACHER)
    deciders = {name: TASKS[saved["task"]](saved["labels"], **one) for name, one in saved["deciders"].items()}
    model = MinimizedClassifier(deciders.pop("teacher"), teacher, None, deciders, OutOfScopeDetector.load(folder))
    if "blend" in saved:
        minimizer = Minimizer.load(folder / MINIMIZER, teacher, spacy_pipeline)
        network = StoredNetwork(folder / NETWORK, model.task.width)
        if network.is_onnx and minimizer.recipe.annotated:
            import_spacy_alone()
        if saved["threshold"] is None:
            network.built()
        model.second = SecondStage(
            minimizer, network, Blend(saved["blend"], saved["offsets"]), saved["threshold"], Neighbours.load(folder)
        )
    return model


def shown(texts: Sequence[str]) -> str:
    return " | ".join(filter(None, texts))


def _blank(batch: Batch) -> np.ndarray:
    blank = np.diff(batch.texts.starts) == 0
    blank[blank] = [not one_line(batch.texts.unmarked[at]) for at in np.flatnonzero(blank).tolist()]
    return blank.reshape(-1, batch.sides).any(axis=1)
