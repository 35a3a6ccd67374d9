"""The stages of `icl` that need no LLM."""

import numpy as np
import pytest

from tests.tiny import FOUR_TOPICS
from textpare.data.example import Example
from textpare.in_context.first_stages import train_first_stages
from textpare.in_context.retrieval.retriever import Rows
from textpare.linear.features import linear_scores
from textpare.networks.embedder import Embedder
from textpare.tasks.classes import Classification
from textpare.vectors import unit


def test_with_few_rows_the_centroids_are_accurate_and_calibrated():
    chance = np.random.default_rng(0)
    labels = np.arange(440) % 4
    vectors = unit(3 + chance.normal(size=(4, 64))[labels] + 2 * chance.normal(size=(440, 64))).astype(np.float32)
    rows = [Example(f"row {index}", FOUR_TOPICS[label]) for index, label in enumerate(labels)]
    task = Classification(FOUR_TOPICS)
    pool = Rows(rows, vectors, rows).take(range(40))

    stage, _ = train_first_stages(pool, task, Embedder("unused"), None, None).fitted_last_stage()
    scores = stage.blend.scores({"embedding": linear_scores(vectors[40:], stage.scorer.weights)})

    accuracy = np.mean(scores.argmax(axis=1) == labels[40:])
    assert accuracy > 0.9 and task.confidences(scores).mean() == pytest.approx(accuracy, abs=0.1)
