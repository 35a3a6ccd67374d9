"""textpare as scikit-learn estimators."""

import tempfile
from collections.abc import Iterable, Mapping
from itertools import chain, compress, zip_longest
from numbers import Number
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from textpare.data.answer_columns import PROBABILITY_MATRIX
from textpare.data.formats.cells import cell_text, is_missing
from textpare.data.formats.columns import IMAGES, plain
from textpare.data.formats.frames import frame_table, is_frame, lone_input
from textpare.data.label_values import label_key
from textpare.errors import TextpareError
from textpare.notices import counted
from textpare.tasks.predictor import DEFAULTS
from textpare.training.python_api import Config, fit_rows

_LABEL_COLUMN = "textpare_label"  # the column under which `y` is added to the rows of `X`
_WEIGHT_COLUMN = "textpare_weight"
_DEFAULT_OVERRIDES = {"data.test_share": 0, "trainer.logger": False, "trainer.enable_checkpointing": False}
_TEXTS_AS_THEY_ARE = (
    "Give the texts themselves, with no vectorizer before textpare. Numbers go beside them in a frame, and "
    "data.feature_columns in `overrides` names those."
)
_TAGS_AS_MATRIX = "Give tags as a matrix of 0 and 1, as scikit-learn's MultiLabelBinarizer makes it."


class _InputError(TextpareError, ValueError):
    """A wrong `X` or `y`. scikit-learn's users and its own checks expect a `ValueError` for that."""


def _require(condition: object, message: str) -> None:
    if not condition:
        raise _InputError(message)


class _Estimator(BaseEstimator):
    """What `Classifier` and `Regressor` share: fitting in a temporary run folder, and predicting."""

    def __init__(self, config: Config = "classifier", overrides: Mapping[str, Any] | None = None) -> None:
        self.config = config
        self.overrides = overrides

    def _fit(self, X: Any, labels: list[Any], task: str, sample_weight: Any) -> Self:
        records = _records(X, self.overrides)
        _require(records, "X has no rows.")
        _require(len(records) == len(labels), f"X has {counted(len(records), 'row')}, and y has {len(labels):,}.")
        rows = [record | {_LABEL_COLUMN: label} for record, label in zip(records, labels, strict=True)]
        user_overrides = self.overrides or {}
        overrides = {**_DEFAULT_OVERRIDES, **user_overrides, "data.task": task, "data.label_column": _LABEL_COLUMN}
        if sample_weight is not None:
            _require(
                not user_overrides.get("data.weight_column"), "Give sample_weight or data.weight_column, not both."
            )
            weights = _row_weights(sample_weight, len(rows))
            rows = [row | {_WEIGHT_COLUMN: weight} for row, weight in zip(rows, weights, strict=True)]
            overrides["data.weight_column"] = _WEIGHT_COLUMN
        config = None if self.config == "classifier" else self.config  # the default gives way to a `data.from_run`
        with tempfile.TemporaryDirectory() as run:
            self.model_ = fit_rows({"train": rows}, config, run, overrides)
        return self

    def _answer_column(self, X: Any, name: str) -> np.ndarray:
        check_is_fitted(self)
        are_texts = (isinstance(X, list) or getattr(X, "ndim", 0) == 1) and set(map(type, X)) == {str}
        reads_one_text = self.model_.columns.text == ("text",) and not self.model_.columns.pair
        inputs = list(X) if are_texts and reads_one_text else _records(X, self.overrides)
        return self.model_.answer_columns(self.model_.read(inputs), DEFAULTS, [name])[name]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.dict = True
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False  # which means a matrix of numbers, as for scikit-learn's own vectorizers
        tags.input_tags.allow_nan = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """A text classifier for scikit-learn's pipelines and searches. It leaves no run folder.

    `X` is texts, pairs of texts, or a frame whose columns are found as `textpare.fit` finds them. Any feature
    columns are named in `overrides`. For tags, `y` is a matrix of 0 and 1, and so are the predictions.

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        targets = _target_array(y, "labels")
        is_tagged = targets.ndim == 2 and targets.shape[1] > 1
        if is_tagged:
            _require(np.isin(targets, (0, 1)).all(), "A `y` of several columns is tags, and holds only 0 and 1.")
            classes = np.arange(targets.shape[1])
            names = _distinct_names(list(y.columns) if hasattr(y, "columns") else classes.tolist())
            self._fit(X, [list(compress(names, indicators)) for indicators in targets], "multi_label", sample_weight)
        else:
            classes, class_indices = _classes(column_or_1d(targets, warn=True))
            names = _distinct_names(classes.tolist())
            self._fit(X, [names[index] for index in class_indices], "classification", sample_weight)
        # These are set last, so that a fit that fails leaves the estimator as it was.
        self.classes_ = classes
        self._names = names
        self._tagged = is_tagged
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's label or, for tags, 0 and 1 in the shape (rows, tags)."""
        answers = self._answer_column(X, "prediction").tolist()
        if self._tagged:
            indicators = []
            for tags in answers:
                indicators.append([name in tags for name in self._names])
            return np.array(indicators, int).reshape(-1, len(self._names))
        index_by_name = {name: index for index, name in enumerate(self._names)}
        return self.classes_[[index_by_name[name] for name in answers]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities in the shape (rows, classes), with the columns in the order of `classes_`.

        For a method that gives only an answer and a confidence, 1 minus the confidence is spread evenly over all the
        classes, and the answer gets the confidence on top.
        """
        by_label = self._answer_column(X, PROBABILITY_MATRIX)
        probabilities = np.zeros((len(by_label), len(self._names)))  # a class that training never saw keeps 0
        probabilities[:, [self._names.index(label) for label in self.model_.labels]] = by_label
        return probabilities

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, _Estimator):
    """A text regressor for scikit-learn's pipelines and searches. Its predictions stay within the range of `y`.

    `X` is as for `Classifier`, and `y` has a score for each row.

    Args:
        config: A preset or a YAML file.
        overrides: As in `textpare.fit`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        scores = column_or_1d(_target_array(y, "scores"), warn=True)
        return self._fit(X, scores.tolist(), "regression", sample_weight)

    def predict(self, X: Any) -> np.ndarray:
        return self._answer_column(X, "prediction")


def _target_array(y: Any, noun: str) -> np.ndarray:
    """Return `y` as an array of its own type. scikit-learn's conversion makes floats of pandas' nullable integers."""
    _require(y is not None, "fit requires y to be passed, but the target y is None.")
    try:
        targets = np.asarray(y.toarray() if issparse(y) else y)
    except ValueError as error:  # its rows have unequal lengths
        raise _InputError(_TAGS_AS_MATRIX) from error
    cells = targets.ravel().tolist()
    _require(not any(isinstance(cell, list | tuple | set | np.ndarray) for cell in cells), _TAGS_AS_MATRIX)
    _require(not any(map(is_missing, cells)), f"y has missing {noun}. Drop those rows.")
    return targets


def _row_weights(sample_weight: Any, row_count: int) -> list[float]:
    weights = np.asarray(sample_weight, float)
    _require(
        weights.shape in ((), (row_count,)), f"sample_weight must have a number for each of the {row_count:,} rows."
    )
    is_valid = np.isfinite(weights).all() and weights.min() >= 0 and weights.any()
    _require(is_valid, "Each sample_weight must be a number, 0 or more, and not all can be zero.")
    return np.broadcast_to(weights, row_count).tolist()


def _classes(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each label's index among them."""
    try:
        classes, class_indices = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise _InputError("y mixes types, such as numbers and strings. Convert it to one.") from error
    fractions = [label for label in classes.tolist() if isinstance(label, float) and not label.is_integer()]
    if fractions:
        raise _InputError(
            f"Unknown label type: y is continuous, with values such as {fractions[0]:g}. Use textpare.Regressor or, if "
            "these are classes, convert them to strings."
        )
    return classes, class_indices


def _records(X: Any, overrides: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Return the rows of `X` as dicts of cells by column."""
    _require(not isinstance(X, str), "X is one text. Give a list of them.")
    _require(not issparse(X), f"X is a sparse matrix. {_TEXTS_AS_THEY_ARE}")
    if is_frame(X):
        return _frame_records(X, overrides)
    _require(isinstance(X, Iterable), f"X is {type(X).__name__}. {_TEXTS_AS_THEY_ARE}")
    items = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
    if items and isinstance(items[0], Mapping):
        return _frame_records(items, overrides)
    return _text_records(items)


def _frame_records(frame: Any, overrides: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Return a frame's rows. A lone column becomes `text`, unless `overrides` name a column or it holds images."""
    table = frame_table(frame, "X")
    rows = [row for _number, row in table]
    _refuse_numbers((cell for row in rows for cell in row.values()), "X")
    column = lone_input(frame, table, {"text"} | IMAGES)
    names_a_column = any(key.endswith(("text_column", "image_column")) for key in overrides or {})
    if column is None or names_a_column or plain(column) in IMAGES:
        return rows
    texts = [row.get(column) for row in rows]
    _refuse_numbers(texts, f"X's column {column!r}")
    return [{"text": text} for text in texts]


def _text_records(items: list[Any]) -> list[dict[str, Any]]:
    """Return the rows of a list in which each item is a text or a pair of texts."""
    rows = [list(item) if np.ndim(item) == 1 else [item] for item in items]
    _refuse_numbers(chain.from_iterable(rows), "X")
    _require(all(len(texts) <= 2 for texts in rows), "A row of X is a text or a pair of texts, and these are wider.")
    for position, column in enumerate(zip_longest(*rows)):
        _refuse_numbers(column, f"X's column {position}")
    return [dict(zip(("text", "text_pair"), texts, strict=False)) for texts in rows]


def _refuse_numbers(cells: Iterable[Any], name: str) -> None:
    """Refuse cells that are all numbers. A number among texts is a text that a spreadsheet has converted."""
    are_numbers = {isinstance(cell, Number | np.bool_) for cell in cells if not is_missing(cell)}
    _require(are_numbers != {True}, f"{name} holds numbers. {_TEXTS_AS_THEY_ARE}")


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
