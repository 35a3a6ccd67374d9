"""textpare as scikit-learn estimators."""

import tempfile
from collections.abc import Mapping
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from textpare.data.formats.cells import cell_text, is_missing
from textpare.data.formats.columns import IMAGES, plain
from textpare.data.formats.frames import frame_table, is_frame
from textpare.data.label_values import label_key
from textpare.data.prediction import Prediction
from textpare.errors import require
from textpare.training.python_api import Config, fit_rows

_LABEL = "textpare_label"
_DEFAULTS = {"data.test_share": 0, "trainer.logger": False, "trainer.enable_checkpointing": False}


class _Estimator(BaseEstimator):
    def __init__(self, config: Config = "classifier", overrides: Mapping[str, Any] | None = None) -> None:
        self.config, self.overrides = config, overrides

    def _fit(self, X: Any, labels: list[Any], task: str) -> Self:
        records = _records(X, self.overrides)
        require(len(records) == len(labels), f"X has {len(records):,} rows, and y has {len(labels):,}.")
        rows = [record | {_LABEL: label} for record, label in zip(records, labels, strict=True)]
        overrides = {**_DEFAULTS, **(self.overrides or {}), "data.task": task, "data.label_column": _LABEL}
        with tempfile.TemporaryDirectory() as run:
            self.model_ = fit_rows({"train": rows}, self.config, run, overrides)
        return self

    def _answers(self, X: Any) -> list[Prediction]:
        check_is_fitted(self)
        return self.model_.predict(_records(X, self.overrides))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """A text classifier for scikit-learn's pipelines and searches. It leaves no run folder.

    `X` is texts, pairs of texts, or a frame whose columns are found as `textpare.fit` finds them. For tags,
    `y` is a matrix of 0 and 1, and so are the predictions.

    Args:
        config: A preset or a YAML file.
        overrides: As in `textpare.fit`. No rows are set aside for a test unless `data.test_share` says so.

    Attributes:
        classes_: The labels, sorted, in the type that `y` had.
        model_: The model, as `textpare.fit` returns it.
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = y.toarray() if issparse(y) else y
        require(
            hasattr(y, "columns") or len({np.shape(one) for one in y}) < 2,
            "Give tags as a matrix of 0 and 1, as scikit-learn's MultiLabelBinarizer makes it.",
        )
        self._tagged = np.ndim(y) == 2 and np.shape(y)[1] > 1
        if self._tagged:
            require(np.isin(y, (0, 1)).all(), "A `y` of several columns is tags, and holds only 0 and 1.")
            self.classes_ = np.arange(np.shape(y)[1])
            self._names = _distinct_names(list(getattr(y, "columns", self.classes_.tolist())))
            return self._fit(X, [list(compress(self._names, row)) for row in np.asarray(y)], "multi_label")
        y = column_or_1d(y, warn=True)
        require(not any(map(is_missing, y.tolist())), "y has missing labels. Drop those rows.")
        self.classes_, places = np.unique(y, return_inverse=True)
        self._names = _distinct_names(self.classes_.tolist())
        return self._fit(X, [self._names[place] for place in places], "classification")

    def predict(self, X: Any) -> np.ndarray:
        answers = self._answers(X)
        if self._tagged:
            tags: list[Any] = [row.prediction for row in answers]
            return np.array([[name in own for name in self._names] for own in tags], int).reshape(-1, len(self._names))
        return self.classes_[[self._names.index(str(row.prediction)) for row in answers]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by `classes_`. A method that gives only an answer shares what its confidence leaves among the rest."""
        answers = self._answers(X)
        return np.array(list(map(self._chances, answers))).reshape(len(answers), len(self._names))

    def _chances(self, row: Prediction) -> list[float]:
        if row.probabilities:
            return [row.probabilities.get(name, 0.0) for name in self._names]
        rest = (1 - (1 if row.confidence is None else row.confidence)) / len(self._names)
        return [1 - rest * (len(self._names) - 1) if name == row.prediction else rest for name in self._names]


class Regressor(RegressorMixin, _Estimator):
    """As `Classifier`, for a score. Its predictions stay within the range of `y`.

    Args:
        config: A preset or a YAML file.
        overrides: As in `textpare.fit`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        require(not any(map(is_missing, y.tolist())), "y has missing scores. Drop those rows.")
        return self._fit(X, y.tolist(), "regression")

    def predict(self, X: Any) -> np.ndarray:
        return np.array([row.prediction for row in self._answers(X)], float)


def _records(X: Any, overrides: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """A lone column is the text, whatever its name, unless it is named or holds images."""
    require(not isinstance(X, str), "X is one text. Give a list of them.")
    items = X if is_frame(X) else list(X)
    if is_frame(X) or (items and isinstance(items[0], Mapping)):
        table = frame_table(items, "X")
        named = any(key.endswith(("text_column", "image_column")) for key in overrides or {})
        lone = len(table.columns) == 1 and not named and plain(table.columns[0]) not in IMAGES
        return [{"text": row.get(table.columns[0])} if lone else row for _, row in table]
    parts = [list(item) if np.ndim(item) == 1 else [item] for item in items]
    require(all(len(row) <= 2 for row in parts), "A row of X is a text or a pair of texts, and these are wider.")
    return [dict(zip(("text", "text_pair"), row, strict=False)) for row in parts]


def _distinct_names(classes: list[Any]) -> list[str]:
    """An LLM reads a label's name, so it is kept; but a reader would take `Spam` and `spam` for one label."""
    names: dict[str, str] = {}
    for label in classes:
        name = cell_text(label).strip() or "(empty)"
        while label_key(name) in names:
            name += "'"
        names[label_key(name)] = name
    return list(names.values())
