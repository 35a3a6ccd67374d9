"""Long texts of three classes, and a linear trainer for any texts and labels."""

import numpy as np

from tests import tiny
from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.classes import Classification

ROWS = tiny.topic_rows(120, filler=60)
TEXTS = [row["text"] for row in ROWS]
LABELS = np.arange(120) % 3


def batch_of(texts):
    return Batch.of([Example(text) for text in texts])


def trainer_of(texts, labels):
    """`labels` are the classes' indices."""
    classes = "abcdefgh"[: max(labels) + 1]
    rows = [Example(text, classes[label]) for text, label in zip(texts, labels, strict=True)]
    return LinearTrainer(Batch.of(rows), Classification(classes))
