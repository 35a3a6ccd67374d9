"""`--data.weight_column` and `sample_weight`, in every stage."""

import numpy as np
import pytest
import torch
from scipy import sparse

import textpare
from tests import tiny
from textpare.classifier.neighbours import Neighbours, Voters
from textpare.data.row_weights import drawn_by_weight
from textpare.lightning_modules.classifier import _with_gradients_weighed
from textpare.linear.solvers import SOLVERS
from textpare.tasks.classes import Classification
from textpare.tasks.regression import Regression


def disputed_rows(count, right_weight):
    """Half of the rows have the wrong label, and a weight of 1."""
    rows = tiny.topic_rows(count, ("food", "sport"), filler=6)
    other = {"food": "sport", "sport": "food"}
    return [
        row | ({"weight": right_weight} if index % 4 < 2 else {"weight": 1, "label": other[row["label"]]})
        for index, row in enumerate(rows)
    ]


@pytest.mark.parametrize("name", ["svm", "tight_svm", "nbsvm", "bayes", "ridge", "logistic"])
def test_a_weight_of_two_is_a_row_that_comes_twice(name):
    generator = np.random.default_rng(0)
    features = sparse.random(60, 8, 0.5, "csr", np.float32, random_state=0)
    task = Regression() if name == "ridge" else Classification(tuple("abc"))
    targets = generator.random((60, 1)) if name == "ridge" else generator.integers(3, size=60)
    if name == "logistic":
        features = features.toarray()
    weights = generator.integers(1, 4, 60)
    repeated = np.repeat(np.arange(60), weights)
    weighed = SOLVERS[name](features, targets, task, weights.astype(float))
    assert weighed == pytest.approx(SOLVERS[name](features[repeated], targets[repeated], task, None), abs=0.03)


@pytest.mark.parametrize("name", ["discriminant", "by_loss", "centroids"])
def test_the_dense_solvers_side_with_the_heavier_rows(name):
    vectors = np.tile(np.eye(2, dtype=np.float32), (20, 1))
    targets = np.tile([0, 1, 1, 0], 10)
    weights = SOLVERS[name](vectors, targets, Classification(("a", "b")), np.tile([0.2, 0.2, 1.8, 1.8], 10))
    assert (np.eye(2) @ weights[:-1] + weights[-1]).argmax(axis=1).tolist() == [1, 0]


def test_the_networks_gradient_and_the_neighbours_votes_are_weighed():
    scores = torch.tensor([[1.0, 2.0], [3.0, 5.0]], requires_grad=True)
    weighed = _with_gradients_weighed(scores, torch.tensor([0.5, 2.0]))
    weighed.square().sum().backward()
    assert weighed.tolist() == scores.tolist() and scores.grad.tolist() == [[1, 2], [12, 20]]

    neighbours = Neighbours.of(Voters(np.ones((2, 3)), np.array([1, 0]), np.array([3.0, 1.0])), 2)
    assert np.exp(np.diff(neighbours.scores(np.ones((1, 3))))).item() == pytest.approx(3, rel=1e-3)


def test_rows_are_drawn_as_often_as_they_weigh():
    assert drawn_by_weight(np.array([2.0, 0.0, 1.0, 1.0]), 4).tolist() == [0, 0, 2, 3]


def test_a_fit_believes_the_heavier_rows_whatever_the_weights_unit(fit):
    new = tiny.topic_rows(40, ("food", "sport"), seed=1)
    rows = disputed_rows(240, right_weight=20)
    fit(f"--data.train={tiny.write_csv('rows.csv', rows)}", "--data.weight_column=weight")
    answers = textpare.load("run").predict_columns(new, cascade=False)["prediction"]
    assert np.mean(answers == [row["label"] for row in new]) > 0.9

    confidences = []
    for unit in (1, 64):
        train = tiny.write_csv(f"{unit}.csv", [row | {"weight": f"{unit * row['weight']:,}"} for row in rows])
        fit("--config=fast", f"--data.train={train}", "--data.weight_column=weight", f"--run={unit}")
        confidences.append(textpare.load(str(unit)).predict_columns(new)["confidence"])
    assert confidences[0] == pytest.approx(confidences[1])


@pytest.mark.parametrize("weight", ["", "heavy", -1])
def test_a_weight_that_is_no_number_of_0_or_more_is_refused_with_its_line(fit, weight):
    rows = disputed_rows(20, right_weight=2)
    rows[3]["weight"] = weight
    error = fit(f"--data.train={tiny.write_csv('rows.csv', rows)}", "--data.weight_column=weight", ok=False).error
    assert "line 5" in error and "'weight'" in error


def test_a_sample_weight_of_zero_leaves_the_row_out(backbone):
    rows = disputed_rows(120, right_weight=2)
    texts, labels = (np.array([row[name] for row in rows]) for name in ("text", "label"))
    is_right = np.array([row["weight"] == 2 for row in rows])
    estimator = textpare.Classifier("fast", {"model.backbone": backbone})
    weighed = estimator.fit(texts, labels, sample_weight=is_right).predict_proba(texts)
    assert weighed == pytest.approx(estimator.fit(texts[is_right], labels[is_right]).predict_proba(texts))
    with pytest.raises(ValueError, match="sample_weight"):
        estimator.fit(texts, labels, sample_weight=[1, 2])


def test_the_weights_are_described_and_later_files_may_lack_them(fit, cli):
    train = tiny.write_csv("rows.csv", disputed_rows(120, right_weight=20))
    first = fit("--config=fast", f"--data.train={train}", "--data.weight_column=weight")
    assert "from 1 to 20. So its 120 rows teach about as much as 66 of equal weight" in first.err
    for seed, (old, new) in enumerate([("run", "second"), ("second", "third")], 1):
        more = tiny.write_csv(f"{new}.csv", tiny.topic_rows(20, ("food", "sport"), seed=seed))
        update = cli("fit", f"--data.from_run={old}", f"--data.train={more}", f"--run={new}")
        assert "get the mean weight" in update.err
    assert (
        "'wait'"
        in cli("fit", "--data.from_run=run", f"--data.train={more}", "--data.weight_column=wait", ok=False).error
    )


def test_known_rows_keep_their_weights_in_an_update_without_any(fit, cli):
    rows = disputed_rows(160, right_weight=20)
    fit("--config=fast", f"--data.train={tiny.write_csv('rows.csv', rows)}", "--data.weight_column=weight")
    again = [{"text": row["text"], "label": row["label"]} for row in rows]
    more = tiny.write_csv("more.csv", again + tiny.topic_rows(2, ("food", "sport"), seed=2))
    cli("fit", "--data.from_run=run", f"--data.train={more}", "--run=updated")
    new = tiny.topic_rows(40, ("food", "sport"), seed=1)
    assert np.mean(textpare.load("updated").predict_columns(new)["prediction"] == [row["label"] for row in new]) > 0.9
