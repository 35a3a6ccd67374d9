"""The column model: its trees, its gaps, its explanations and its warnings."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from textpare.data.example import Example
from textpare.data.feature_encoding import ColumnEncoder
from textpare.data.feature_kinds import report_kinds
from textpare.linear.columns.suspects import suspect_column_warnings
from textpare.linear.columns.trainer import ColumnTrainer
from textpare.linear.columns.trees import Trees
from textpare.tasks.classes import Classification
from textpare.tasks.regression import Regression

YES_NO = Classification(("no", "yes"))


def rows_of(labels, **columns):
    cells = zip(*columns.values(), strict=True)
    features = [tuple(zip(columns, map(str, row), strict=True)) for row in cells]
    return [Example("", label, features=row) for label, row in zip(labels, features, strict=True)]


def fitted(is_yes, **columns):
    rows = rows_of(np.where(is_yes, "yes", "no").tolist(), **columns)
    indices = np.arange(len(rows))
    return ColumnTrainer(rows, report_kinds(rows, list(columns)), YES_NO).fit(indices % 5, indices)


def chances(trained, **columns):
    rows = rows_of([None] * len(next(iter(columns.values()))), **columns)
    return YES_NO.probabilities(trained.model.scores(rows))[:, 1]


def test_the_arrays_give_what_scikit_learns_trees_do(monkeypatch):
    grown = []
    grow = DecisionTreeRegressor.fit
    monkeypatch.setattr(DecisionTreeRegressor, "fit", lambda tree, *data: grown.append(grow(tree, *data)))
    features = np.random.default_rng(0).random((300, 5), np.float32)
    targets = (features[:, :1] > 0.5) * features[:, 1:2]
    trees = Trees.fit(features, targets, Regression(), np.zeros(1), None)
    expected = sum(tree.predict(features) for tree in grown)
    assert trees.scores(features)[:, 0] == pytest.approx(expected, abs=1e-5)


def test_trees_learn_what_no_sum_of_columns_can():
    first, second = np.random.default_rng(0).random((2, 800))
    trained = fitted((first > 0.5) != (second > 0.5), first=first, second=second)
    assert chances(trained, first=[0.1, 0.1, 0.9, 0.9], second=[0.1, 0.9, 0.1, 0.9]).round().tolist() == [0, 1, 1, 0]


def test_noise_leaves_the_labels_shares():
    generator = np.random.default_rng(0)
    trained = fitted(
        generator.random(1000) < 0.2, number=generator.random(1000), name=generator.choice(list("abc"), 1000)
    )
    assert chances(trained, number=[0.1, 0.5, 0.9], name="abc") == pytest.approx(0.2, abs=0.06)


def test_a_gap_or_a_value_that_training_never_saw_favours_no_side():
    stars = np.arange(400) % 4
    assert chances(fitted(stars > 1, stars=stars), stars=["", "many"]) == pytest.approx(0.5, abs=0.2)
    shops = np.array(list("abcd"))[stars]
    new, known = chances(fitted(stars > 1, shop=shops), shop=["z", " C "])
    assert 0.1 < new < 0.9 < known


def test_a_gap_that_goes_with_a_label_is_learned():
    is_yes = np.arange(200) % 2 == 0
    trained = fitted(is_yes, age=np.where(is_yes, "", (np.arange(200) % 50).astype(str)))
    assert chances(trained, age=["", 1, 999]).round().tolist() == [1, 0, 0]


def test_a_date_is_read_by_its_weekday_even_after_the_training_rows():
    days = np.datetime64("2024-01-01") + np.arange(420)  # a Monday
    trained = fitted(np.arange(420) % 7 > 4, opened=days)
    assert chances(trained, opened=["2026-12-30", "2027-01-02"]).round().tolist() == [0, 1]


def test_the_columns_contributions_add_up_to_the_scores():
    generator = np.random.default_rng(0)
    columns = {"price": generator.random(300), "shop": generator.choice(list("abc"), 300)}
    trained = fitted((columns["price"] > 0.5) | (columns["shop"] == "a"), **columns)
    rows = rows_of([None] * 300, **columns)
    direction = np.array([-1.0, 1.0])
    parts = trained.model.contributions(rows, np.tile(direction, (300, 1)))
    assert np.ptp(trained.model.scores(rows) @ direction - parts.sum(axis=1)) < 1e-3
    assert parts[columns["shop"] == "a", 1].mean() > 0


def test_ids_texts_and_giveaways_are_warned_of_and_prices_are_not():
    generator = np.random.default_rng(0)
    labels = generator.choice(["bug", "praise", "refund"], 200).tolist()
    columns = {
        "serial": generator.permutation(200) + 7000,
        "customer": [f"ORD {number}" for number in range(200)],
        "subject": [f"about the order number {number}" for number in range(200)],
        "team": [f"team {label}" for label in labels],
        "refunded": [generator.integers(5, 90) if label == "refund" else "" for label in labels],
        "price": generator.permutation(100_000)[:200],
        "load": [f"{number % 40}kg" for number in range(200)],
        "fee": [f"EUR {number}.50" for number in range(200)],
    }
    rows = rows_of(labels, **columns)
    encoder = ColumnEncoder.fit(report_kinds(rows, list(columns)), rows)
    warnings = suspect_column_warnings(encoder, rows, Classification(sorted(set(labels))))
    expected = [
        "'serial' looks like an id",
        "'customer' looks like an id",
        "'subject' holds texts",
        "'team' gives the label away",
        "'refunded' gives 'refund' away",
        "'load' is read as a category",
        "'fee' is read as a category",
    ]
    assert [phrase in warning for phrase, warning in zip(expected, warnings, strict=True)] == [True] * 7
