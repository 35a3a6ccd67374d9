"""The side of an in-context model that needs no LLM: linear models on the embeddings and, for classes, on TF-IDF."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.data.example import Example
from textpare.in_context.retrieval.retriever import Rows
from textpare.linear.blend import Blend
from textpare.linear.ensemble import FOLDS, LinearEnsemble, fold_of
from textpare.linear.features import NGRAMS, overlap
from textpare.linear.trainer import LinearTrainer
from textpare.linear.vectors import unit
from textpare.storage import read_json, write_json
from textpare.tasks.task import Task

Scores = dict[str, np.ndarray]
NO_LLM = "no_llm"
SHARPNESS = 20.0  # from cosines to log-odds
_FEW_ROWS = 80


@dataclass(frozen=True)
class CheapModel:
    """Gives `embedding`, `no_llm` (the best mix) and, with a teacher, `linear`: rows by classes, or a score a row."""

    weights: np.ndarray
    teacher: LinearEnsemble | None = None
    mix: Blend | None = None

    def scores(self, rows: Rows) -> Scores:
        if self.mix is None:
            return dict.fromkeys(("embedding", NO_LLM), _apply(self.weights, _features(rows)))
        found = {"embedding": _apply(self.weights, rows.vectors)}
        return _mixed(found | (self.teacher.scores(joined(rows.examples)) if self.teacher else {}), self.mix)

    def save(self, folder: Path) -> None:
        save_file({"weights": np.ascontiguousarray(self.weights)}, folder / "embedding.safetensors")
        write_json(folder / "embedding.json", {"mix": self.mix.weights if self.mix else None})

    @classmethod
    def load(cls, folder: Path, teacher: LinearEnsemble | None) -> "CheapModel":
        mix = read_json(folder / "embedding.json")["mix"]
        return cls(load_file(folder / "embedding.safetensors")["weights"], teacher, Blend(mix) if mix else None)


def joined(examples: Sequence[Example]) -> list[str]:
    return [row.whole for row in examples]


def fit_classes(
    pool: Rows, task: Task, trainer: LinearTrainer | None, teacher: LinearEnsemble | None
) -> tuple[CheapModel, Scores]:
    """The model, and each pool row's scores from models that did not see it. Images have no teacher.

    With few rows the classes' centres answer alone: so few can fit neither a regression nor a mix.
    """
    labels, classes = task.targets([row.label for row in pool.examples]), task.width
    names, folds = ("embedding", "linear", "teacher") if teacher else ("embedding",), _folds(pool)
    few = len(pool) <= _FEW_ROWS
    fit, members = _centres if few else _logistic, ["embedding", "teacher"] if teacher and not few else ["embedding"]
    held_out = {name: np.zeros((len(pool), classes), np.float32) for name in names}
    for fold in range(FOLDS):
        held, seen = folds == fold, folds != fold
        held_out["embedding"][held] = _apply(fit(pool.vectors[seen], labels[seen], classes), pool.vectors[held])
        if trainer and teacher:
            unseen = LinearEnsemble(trainer.vocabulary, trainer.fit(list(teacher.members), seen), teacher.mix)
            for name, scores in unseen.scores_of({NGRAMS: trainer.rows[held]}).items():
                held_out[name][held] = scores
    mix = Blend.fit({name: held_out[name] for name in members}, labels, task)
    return CheapModel(fit(pool.vectors, labels, classes), teacher, mix), _mixed(held_out, mix)


def fit_scores(pool: Rows) -> tuple[CheapModel, Scores]:
    """As `fit_classes`, with ridge regression."""
    features, truth = _features(pool), np.array([row.label for row in pool.examples], dtype=float)
    folds, held_out = _folds(pool), np.full(len(pool), truth.mean())
    for fold in range(FOLDS):
        if (folds != fold).sum() > 1:
            held_out[folds == fold] = _apply(
                _ridge(features[folds != fold], truth[folds != fold]), features[folds == fold]
            )
    return CheapModel(_ridge(features, truth)), dict.fromkeys(("embedding", NO_LLM), held_out)


def _folds(pool: Rows) -> np.ndarray:
    texts = zip(pool.examples, joined(pool.examples), strict=True)
    return np.array([fold_of(row.key.hex() if row.image else text, row.group) for row, text in texts])


def _mixed(scores: Scores, mix: Blend) -> Scores:
    return {name: found for name, found in scores.items() if name != "teacher"} | {NO_LLM: mix.scores(scores)}


def _apply(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    return features @ weights[:-1] + weights[-1]


def _centres(vectors: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """Each class's direction from the middle of all rows, with the log of its share."""
    members, middle = np.eye(classes)[labels], vectors.sum(axis=0) / max(1, len(vectors))
    directions = SHARPNESS * unit(members.T @ (vectors - middle))
    return np.vstack([directions.T, np.log(members.sum(axis=0) + 1) - directions @ middle]).astype(np.float32)


def _logistic(vectors: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    weights, present = np.zeros((vectors.shape[1] + 1, classes), np.float32), np.unique(labels)
    weights[-1] = -10  # for a class that these rows lack
    weights[-1, present] = 0
    if len(present) > 1:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of slow convergence, and of many classes for few rows
            model = LogisticRegression(C=20, max_iter=300).fit(vectors, labels)
        weights[:, present[-len(model.coef_) :]] = np.vstack([model.coef_.T, model.intercept_])
    return weights


def _ridge(features: np.ndarray, truth: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(alphas=np.logspace(-1, 3, 9)).fit(features.astype(np.float64), truth)
    return np.append(model.coef_, model.intercept_)


def _features(rows: Rows) -> np.ndarray:
    """A text's vector. For a pair: where the two vectors differ, and a few measures of likeness, scaled up so that
    the ridge penalty hardly touches them."""
    if rows.examples[0].text_pair is None:
        return rows.vectors
    first, second = np.hsplit(rows.vectors * np.sqrt(2), 2)
    cosine = (first * second).sum(axis=1)
    likeness = np.column_stack([cosine, cosine**2, [overlap(row.text, row.text_pair or "") for row in rows.examples]])
    return np.hstack([np.abs(first - second), first * second, (first + second) / 2, 10 * likeness])
