"""The example of a new scorer in docs/development.md."""

import re

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit

from tests import tiny
from textpare.cascade.fitting import StageSpec, fit_cascade
from textpare.cascade.model import CascadeModel
from textpare.cascade.out_of_fold import OutOfFoldScores
from textpare.cascade.scorer import Scorer, ScorerOutput
from textpare.cascade.threshold import LossBudget
from textpare.data.batch import Batch
from textpare.data.example import Example


@pytest.fixture
def example():
    """The names that the page's code defines, once it has run."""
    page = (tiny.CLI.parent / "docs/development.md").read_text("utf-8")
    section = page.split("## A new scorer\n")[1].split("\n## ")[0]
    (code,) = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    names = {}
    exec(code, names)
    return names


def test_the_example_answers_as_the_page_says(example):
    predictions = example["predictions"]
    assert [prediction.prediction for prediction in predictions] == ["food", "sport"]
    assert [prediction.stage for prediction in predictions] == ["keywords", "keywords"]


def test_its_confidences_are_fitted_on_the_held_out_rows(example):
    # The right class leads by 2, 1 and 1 keywords in those rows, and the weight has a unit Gaussian prior around 1.
    leads = np.array([2, 1, 1])
    weight = brentq(lambda weight: weight - 1 - leads @ expit(-weight * leads), 0, 10)
    predictions = example["model"].predict(["fresh bread", "the coach saw a goal", "no keyword"])
    confidences = [prediction.confidence for prediction in predictions]
    assert confidences == pytest.approx([expit(weight), expit(2 * weight), 0.5], abs=1e-3)


class MenuScorer(Scorer):
    """Is sure of the texts that mention a menu or a match, and knows nothing of the rest."""

    def score(self, batch, earlier):
        return ScorerOutput(
            {"menu": np.array([[8.0 * ("menu" in row.text), 8.0 * ("match" in row.text)] for row in batch])}
        )


def test_as_a_later_stage_it_gets_only_the_unsure_rows(example):
    labels = {"the menu": "food", "the match": "sport", "soup": "food", "a goal": "sport"}
    rows = [Example(f"{text} {number}", label) for number in range(100) for text, label in labels.items()]
    first = MenuScorer()
    second = example["scorer"]
    table = OutOfFoldScores(rows, tuple(scorer.score(Batch.of(rows), None) for scorer in (first, second)))
    specs = [
        StageSpec(name="menu", scorer=first, members=("menu",), blend_name="menu_blend"),
        StageSpec(
            name="keywords",
            scorer=second,
            members=("keywords", "menu_blend"),
            blend_name="keyword_blend",
            entry_threshold=LossBudget(0.3),
        ),
    ]
    model = CascadeModel(cascade=fit_cascade(specs, table, example["model"].task))
    predictions = model.predict(["a long match", "fresh bread", "what a goal"])
    answers = [(prediction.prediction, prediction.stage) for prediction in predictions]
    assert answers == [("sport", "menu"), ("food", "keywords"), ("sport", "keywords")]
