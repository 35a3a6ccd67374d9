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

_LABEL_COLUMN = "textpare_label"  # the column under which `y` is added to the rows of `X`
_DEFAULT_OVERRIDES = {"data.test_share": 0, "trainer.logger": False, "trainer.enable_checkpointing": False}


class _Estimator(BaseEstimator):
    """What `Classifier` and `Regressor` share: fitting in a temporary run folder, and predicting."""

    def __init__(self, config: Config = "classifier", overrides: Mapping[str, Any] | None = None) -> None:
        self.config = config
        self.overrides = overrides

    def _fit(self, X: Any, labels: list[Any], task: str) -> Self:
        records = _records(X, self.overrides)
        require(len(records) == len(labels), f"X has {len(records):,} rows, and y has {len(labels):,}.")
        rows = [record | {_LABEL_COLUMN: label} for record, label in zip(records, labels, strict=True)]
        user_overrides = self.overrides or {}
        overrides = {**_DEFAULT_OVERRIDES, **user_overrides, "data.task": task, "data.label_column": _LABEL_COLUMN}
        with tempfile.TemporaryDirectory() as run:
            self.model_ = fit_rows({"train": rows}, self.config, run, overrides)
        return self

    def _predictions(self, X: Any) -> list[Prediction]:
        check_is_fitted(self)
        return self.model_.predict(_records(X, self.overrides))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.one_d_array = True
        tags.input_tags.allow_nan = True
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

    # `fit` sets two more attributes. Pickled estimators store them under these names.
    _tagged: bool  # whether `y` was a matrix of tags
    _names: list[str]  # the model's name for each of `classes_`

    def fit(self, X: Any, y: Any) -> Self:
        if issparse(y):
            y = y.toarray()
        if not hasattr(y, "columns"):
            row_shapes = {np.shape(row) for row in y}
            require(
                len(row_shapes) < 2, "Give tags as a matrix of 0 and 1, as scikit-learn's MultiLabelBinarizer makes it."
            )
        self._tagged = np.ndim(y) == 2 and np.shape(y)[1] > 1
        return self._fit_tags(X, y) if self._tagged else self._fit_classes(X, y)

    def _fit_tags(self, X: Any, y: Any) -> Self:
        """Fit on a `y` of the shape (rows, tags). The tags are named for a frame's columns, or else numbered."""
        require(np.isin(y, (0, 1)).all(), "A `y` of several columns is tags, and holds only 0 and 1.")
        self.classes_ = np.arange(np.shape(y)[1])
        tags = list(y.columns) if hasattr(y, "columns") else self.classes_.tolist()
        self._names = _distinct_names(tags)
        tags_by_row = [list(compress(self._names, indicators)) for indicators in np.asarray(y)]
        return self._fit(X, tags_by_row, "multi_label")

    def _fit_classes(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        require(not any(map(is_missing, y.tolist())), "y has missing labels. Drop those rows.")
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        self._names = _distinct_names(self.classes_.tolist())
        labels = [self._names[index] for index in class_indices]
        return self._fit(X, labels, "classification")

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label or, for tags, 0 and 1 in the shape (rows, tags)."""
        answers: list[Any] = [prediction.prediction for prediction in self._predictions(X)]
        if self._tagged:
            indicators = []
            for tags in answers:
                indicators.append([name in tags for name in self._names])
            return np.array(indicators, int).reshape(-1, len(self._names))
        class_indices = [self._names.index(str(label)) for label in answers]
        return self.classes_[class_indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities in the shape (rows, classes), with the columns in the order of `classes_`.

        For a method that gives only an answer and a confidence, 1 minus the confidence is spread evenly over all the
        classes, and the answer gets the confidence on top.
        """
        probabilities = [self._probabilities(prediction) for prediction in self._predictions(X)]
        return np.array(probabilities).reshape(len(probabilities), len(self._names))

    def _probabilities(self, prediction: Prediction) -> list[float]:
        if prediction.probabilities:
            return [prediction.probabilities.get(name, 0.0) for name in self._names]
        confidence = 1 if prediction.confidence is None else prediction.confidence
        class_count = len(self._names)
        other_probability = (1 - confidence) / class_count
        answer_probability = 1 - other_probability * (class_count - 1)
        return [answer_probability if name == prediction.prediction else other_probability for name in self._names]


class Regressor(RegressorMixin, _Estimator):
    """A text regressor for scikit-learn's pipelines and searches. Its predictions stay within the range of `y`.

    `X` is as for `Classifier`, and `y` has a score for each row.

    Args:
        config: A preset or a YAML file.
        overrides: As in `textpare.fit`.
    """

    def fit(self, X: Any, y: Any) -> Self:
        y = column_or_1d(y, warn=True)
        require(not any(map(is_missing, y.tolist())), "y has missing scores. Drop those rows.")
        return self._fit(X, y.tolist(), "regression")

    def predict(self, X: Any) -> np.ndarray:
        return np.array([prediction.prediction for prediction in self._predictions(X)], float)


def _records(X: Any, overrides: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Return the rows of `X` as dicts of cells by column."""
    require(not isinstance(X, str), "X is one text. Give a list of them.")
    if is_frame(X):
        return _frame_records(X, overrides)
    items = list(X)
    if items and isinstance(items[0], Mapping):
        return _frame_records(items, overrides)
    return _text_records(items)


def _frame_records(frame: Any, overrides: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Return a frame's rows. A lone column becomes `text`, unless `overrides` name a column or it holds images."""
    table = frame_table(frame, "X")
    names_a_column = any(key.endswith(("text_column", "image_column")) for key in overrides or {})
    if len(table.columns) == 1 and not names_a_column:
        column = table.columns[0]
        if plain(column) not in IMAGES:
            return [{"text": row.get(column)} for _number, row in table]
    return [row for _number, row in table]


def _text_records(items: list[Any]) -> list[dict[str, Any]]:
    """Return the rows of a list in which each item is a text or a pair of texts."""
    rows = [list(item) if np.ndim(item) == 1 else [item] for item in items]
    require(all(len(texts) <= 2 for texts in rows), "A row of X is a text or a pair of texts, and these are wider.")
    return [dict(zip(("text", "text_pair"), texts, strict=False)) for texts in rows]


def _distinct_names(classes: list[Any]) -> list[str]:
    """Return a name for each class that textpare can tell from the others.

    A class keeps its own text where it can, since an LLM reads it. But textpare takes `Spam` and `spam` for one label,
    so the later of such names gets an apostrophe.
    """
    name_by_key: dict[str, str] = {}
    for label in classes:
        name = cell_text(label).strip() or "(empty)"
        while label_key(name) in name_by_key:
            name += "'"
        name_by_key[label_key(name)] = name
    return list(name_by_key.values())
