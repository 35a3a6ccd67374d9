"""textpare as scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

import textpare
from tests.data.frames import ROWS
from tests.tiny import TAG_ROWS, score_rows


def test_the_classifier_works_in_scikit_learn_and_leaves_no_file(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    frame = pd.DataFrame({"Body": [row["text"] for row in ROWS], "n": 1})
    y = np.array([10, 2, -1] * 30, np.int8)
    estimator = textpare.Classifier(overrides=quick)
    with pytest.raises(NotFittedError):
        estimator.predict(["soup"])
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["Body"])), clone(estimator))
    assert min(cross_val_score(pipeline, frame, y, cv=2, error_score="raise")) > 0.9
    grid = {"overrides": [quick, quick | {"data.recipe": "head"}]}
    best = GridSearchCV(estimator, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(frame.Body, y)
    answers = best.predict(["soup", "team", "robot"])
    chances = best.predict_proba(["soup", "team", "robot"])
    assert answers.tolist() == [10, 2, -1] and answers.dtype == np.int8
    assert best.classes_[chances.argmax(axis=1)].tolist() == [10, 2, -1] and chances.sum(axis=1) == pytest.approx(1)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("classes", [["Spam", "spam", " "], [True, False, False], [1.0, 2.0, 3.0]])
def test_labels_come_back_as_the_caller_gave_them(classes, quick):
    fitted = textpare.Classifier(overrides=quick).fit([row["text"] for row in ROWS], classes * 30)
    assert pickle.loads(pickle.dumps(fitted)).predict(["soup", "team", "robot"]).tolist() == classes


def test_the_estimators_take_scores_and_tags(backbone):
    overrides = {"model.backbone": backbone}
    stars = pd.DataFrame(score_rows(200))
    assert (
        min(cross_val_score(textpare.Regressor("fast", overrides), stars.text, stars.label, cv=2, error_score="raise"))
        > 0.7
    )
    y = MultiLabelBinarizer().fit_transform([row["label"] for row in TAG_ROWS])
    texts = [row["text"] for row in TAG_ROWS]
    fitted = textpare.Classifier("fast", overrides).fit(texts, y)
    assert f1_score(y, fitted.predict(texts), average="micro") > 0.9 and fitted.predict_proba(texts).shape == y.shape
