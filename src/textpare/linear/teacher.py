"""The linear teacher, which reads whole texts. It is the baseline, the source of evidence and half of the blend."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse

from textpare.data.example import same_text_key
from textpare.linear import solvers
from textpare.linear.blend import Blend, blended_loss
from textpare.linear.ngrams import Vocabulary
from textpare.notices import progress
from textpare.storage import read_json, write_json
from textpare.tasks.task import Task

FOLDS = 5
_MEMBERS = {"svm": solvers.fit_svm, "nbsvm": solvers.fit_nbsvm, "bayes": solvers.fit_bayes}
_MAX_FEATURES = 1_000_000
_MAX_WEIGHTS = 12_000_000  # features times classes, for each member
_MIX_ROWS = 8_000
_ABOVE_CHANCE = 3.0  # standard errors


def fold_of(text: str) -> int:
    """A row's fold comes from its text alone, so copies of a text share a fold and no label moves a row."""
    return zlib.crc32(same_text_key(text)) % FOLDS


def _beats_chance(scores: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the rows' own classes score higher than they would with the labels dealt out at random."""
    shares = np.bincount(labels, minlength=scores.shape[1]) / len(labels)
    centred = scores - scores.mean(axis=0)
    centred -= (centred @ shares)[:, None]
    spread = np.sqrt((np.square(centred) @ shares).sum())
    return bool(centred[np.arange(len(labels)), labels].sum() > _ABOVE_CHANCE * spread)


@dataclass(frozen=True)
class CrossFit:
    """For each text, the evidence weights of a teacher that never saw it."""

    weights: list[np.ndarray]

    def evidence_weights(self, text: str) -> np.ndarray:
        return self.weights[fold_of(text)]


@dataclass(frozen=True)
class Teacher:
    """A mix of linear members. The member `svm` alone is the linear baseline."""

    vocabulary: Vocabulary
    members: dict[str, np.ndarray]
    mix: Blend

    @property
    def evidence_weights(self) -> np.ndarray:
        return self.members["nbsvm"]

    def scores(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Rows-by-classes scores of `linear` and, unless this is the baseline only, of `teacher`."""
        return self.scores_of(self.vocabulary.transform(texts))

    def scores_of(self, rows: sparse.csr_matrix) -> dict[str, np.ndarray]:
        scores = {name: solvers.scores(rows, weights) for name, weights in self.members.items()}
        return {"linear": scores["svm"]} | ({"teacher": self.mix.scores(scores)} if len(scores) > 1 else {})

    def refit(self, texts: Sequence[str], labels: np.ndarray, task: Task) -> "Teacher":
        """The same members and mix, fitted on other rows."""
        trainer = TeacherTrainer(texts, labels, task)
        return replace(self, vocabulary=trainer.vocabulary, members=trainer.fit(list(self.members)))

    def save(self, folder: Path) -> None:
        folder.mkdir()
        arrays = {"keys": self.vocabulary.keys, "idf": self.vocabulary.idf} | self.members
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / "teacher.safetensors")
        write_json(folder / "teacher.json", {"mix": self.mix.weights})

    @classmethod
    def load(cls, folder: Path) -> "Teacher":
        arrays = load_file(folder / "teacher.safetensors")
        vocabulary = Vocabulary(arrays.pop("keys"), arrays.pop("idf"))
        return cls(vocabulary, arrays, Blend(read_json(folder / "teacher.json")["mix"]))


class TeacherTrainer:
    """Fits teachers on training rows, which it holds as TF-IDF."""

    def __init__(self, texts: Sequence[str], labels: np.ndarray, task: Task) -> None:
        features = min(_MAX_FEATURES, max(20_000, _MAX_WEIGHTS // task.width))
        self.vocabulary, self.rows = Vocabulary.fit(texts, features)
        self.labels, self.task = labels, task
        self.folds = np.array([fold_of(text) for text in texts])

    def fit(self, names: Sequence[str], chosen: np.ndarray | None = None) -> dict[str, np.ndarray]:
        rows, labels = (self.rows, self.labels) if chosen is None else (self.rows[chosen], self.labels[chosen])
        return {name: _MEMBERS[name](rows, labels, self.task.width) for name in names}

    def baseline(self) -> Teacher:
        return Teacher(self.vocabulary, self.fit(["svm"]), Blend({"svm": 1.0}))

    def teacher(self) -> Teacher:
        """All three members, mixed by how they score rows that they did not see."""
        held_out, labels = self._svm_held_out
        held_out = held_out | self._held_out_scores(self.rows, [name for name in _MEMBERS if name != "svm"])[0]
        return Teacher(self.vocabulary, self.fit(list(_MEMBERS)), Blend.fit(held_out, labels, self.task))

    def cross_fit(self) -> CrossFit:
        folds = progress(range(FOLDS), "Cross-fitting the teacher")
        return CrossFit([self.fit(["nbsvm"], self.folds != fold)["nbsvm"] for fold in folds])

    def evidence_mode(self) -> Literal["windows", "words", "head"]:
        """Windows where word order carries signal, which shows as bigrams helping on held-out rows; else words.

        A teacher that is at chance on those rows has only noise for evidence, and the head of a text is then kept.
        """
        from sklearn.preprocessing import normalize

        losses, informed = [], False
        unigrams = normalize(self.rows[:, self.vocabulary.is_unigram])
        for held_out, labels in (self._svm_held_out, self._held_out_scores(unigrams, ["svm"])):
            losses.append(blended_loss(held_out, labels, self.task, pull=0.01))
            informed |= _beats_chance(held_out["svm"], labels)
        if not informed:
            return "head"
        return "windows" if losses[0] < losses[1] else "words"

    @cached_property
    def _svm_held_out(self) -> tuple[dict[str, np.ndarray], np.ndarray]:
        return self._held_out_scores(self.rows, ["svm"])

    def _held_out_scores(
        self, rows: sparse.csr_matrix, names: Sequence[str]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Score fold after fold, until there are enough rows to fit a few weights."""
        scores: dict[str, list[np.ndarray]] = {name: [] for name in names}
        labels: list[int] = []
        for fold in range(FOLDS):
            if len(labels) < _MIX_ROWS:
                seen, held = self.folds != fold, np.flatnonzero(self.folds == fold)[:_MIX_ROWS]
                training = rows[seen]
                for name in names:
                    weights = _MEMBERS[name](training, self.labels[seen], self.task.width)
                    scores[name].append(solvers.scores(rows[held], weights))
                labels += self.labels[held].tolist()
        return {name: np.concatenate(parts) for name, parts in scores.items()}, np.array(labels)
