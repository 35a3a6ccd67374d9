"""`model.embed` and `predict --vectors`."""

import json

import numpy as np
import pandas as pd
import pytest

import textpare
from tests import tiny
from textpare.errors import TextpareError

TEXTS = ["soup and bread", "bread and soup and butter", "the coach and the team"]


def test_the_vector_is_the_networks_and_an_export_has_it_too(trained, exported):
    model = textpare.load(trained)
    vectors = model.embed(TEXTS)
    _, expected = model.network.backend.outputs(model.network.minimizer.budget.encode([(text,) for text in TEXTS]))
    assert vectors == pytest.approx(expected / np.linalg.norm(expected, axis=1, keepdims=True), abs=1e-5)
    assert (vectors * textpare.load(exported).embed(TEXTS)).sum(axis=1) == pytest.approx(1, abs=0.02)
    assert model.embed([]).shape == (0, vectors.shape[1])


def test_fast_gives_static_vectors_in_every_format(rare_run, cli):
    model = textpare.load(rare_run)
    vectors = model.embed(TEXTS)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2]
    frame = pd.DataFrame({"text": TEXTS})
    assert np.stack(frame.assign(**model.predict_columns(frame, vectors=True)).vector) == pytest.approx(
        vectors, abs=1e-5
    )

    frame.to_csv("new.csv", index=False)
    for name in ("out.parquet", "out.jsonl", "out.csv"):
        cli("predict", "--run", rare_run, "--input=new.csv", "--output", name, "--vectors")
    written = [
        np.stack(pd.read_parquet("out.parquet").vector),
        [row["vector"] for row in tiny.read_jsonl("out.jsonl")],
        [json.loads(row["vector"]) for row in tiny.read_csv("out.csv")],
    ]
    assert np.array(written) == pytest.approx(np.stack([vectors] * 3), abs=1e-5)


def test_feature_columns_are_not_needed_and_a_model_without_vectors_says_so(table_run, fit):
    assert len(textpare.load(table_run).embed(TEXTS)) == 3
    fit("--config=fast", "--data.static_vectors=false")
    with pytest.raises(TextpareError, match="no vectors"):
        textpare.load("run").embed(TEXTS)
