"""`predict_columns`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import textpare
from tests import tiny
from textpare.cascade import model as cascade_model
from textpare.data.answer_columns import as_list

TEXTS = ["soup", "", "<p> </p>", "The coach. Then a goal!", "a new chip " * 90, "足球 \x00", "half \ud83d bread"]
SCORE_ROWS = [row | {"label": row["label"] + index / 100} for index, row in enumerate(tiny.score_rows(60))]


def fitted(backbone, rows, **overrides):
    settings = {"model.backbone": backbone, "trainer.logger": False, **overrides}
    return textpare.fit(pd.DataFrame(rows), config="fast", run="run", overrides=settings)


@pytest.mark.parametrize("run", ["trained", "exported"])
@pytest.mark.parametrize("options", [{}, {"cascade": False}, {"min_confidence": 0.8}, {"explain": True}])
def test_the_columns_are_those_of_predict(request, run, options):
    model = textpare.load(request.getfixturevalue(run))
    predictions = model.predict(TEXTS, **options)
    columns = model.predict_columns(TEXTS, show_stage=True, probabilities=True, **options)
    explanation = ["explanation"] if options.get("explain") else []
    assert list(columns) == ["prediction", "confidence", "status", "stage", *explanation, "probabilities"]
    for name, column in columns.items():
        assert column.tolist() == [getattr(prediction, name) for prediction in predictions]
    assert model.predict_columns(TEXTS, show_text=True, **options)["pared_text"][3] == predictions[3].text
    assert [len(column) for column in model.predict_columns([], **options).values()] == [0] * (3 + len(explanation))


def test_threads_change_no_answer(exported, monkeypatch):
    model = textpare.load(exported)
    texts = [row["text"] for row in tiny.topic_rows(300, filler=30)]
    alone = model.predict_columns(texts, cascade=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr(cascade_model, "_MOST_SLICE_WORK", 20_000)
    for same_model in (model, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(same_model.predict_columns(texts, cascade=False)["confidence"], alone["confidence"])


def test_any_frame_is_read_and_takes_the_columns(trained):
    model = textpare.load(trained)
    cells = {"id": [7, 8, 9], "text": ["soup", None, "goal"]}
    for frame in (pd.DataFrame(cells, index=[5, 3, 1]), pl.DataFrame(cells), pa.table(cells), cells):
        assert model.predict_columns(frame)["status"].tolist() == ["ok", "empty_text", "ok"]
    frame = pd.DataFrame(cells)
    assert frame.assign(**model.predict_columns(frame, probabilities=True))["prediction"][2] == "sport"


@pytest.mark.parametrize("values", [(3, 10), (True, False), (0.5, 2.0), ("3", "007")])
def test_labels_keep_their_type(backbone, values):
    labels = dict(zip(("food", "sport"), values, strict=True))
    fitted(backbone, [row | {"label": labels[row["label"]]} for row in tiny.topic_rows(40, list(labels))])
    model = textpare.load("run")
    columns = model.predict_columns(["soup bread", "goal team"], probabilities=True)
    assert [(type(label), label) for label in columns["prediction"].tolist()] == [(type(v), v) for v in values]
    assert set(columns["probabilities"][0]) == set(values)
    assert model.predict_columns(["the"], min_confidence=1)["prediction"].tolist() == [None]
    assert isinstance(model.predict(["soup"])[0].prediction, str)


@pytest.mark.parametrize("rows", [tiny.TAG_ROWS, SCORE_ROWS, tiny.pair_rows(60)])
def test_tags_scores_and_pairs_have_columns_too(backbone, rows):
    model = fitted(backbone, rows)
    for options in ({}, {"out_of_scope": bool(model.detector)}):
        predictions = model.predict(rows[:5], **options)
        for name, column in model.predict_columns(rows[:5], probabilities=True, **options).items():
            assert as_list(column) == [getattr(prediction, name) for prediction in predictions]
