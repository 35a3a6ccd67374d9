"""Long texts of three classes, and a linear trainer for any texts and labels."""

import numpy as np

from tests import tiny
from textpare.linear.trainer import LinearTrainer
from textpare.tasks.classes import Classification

ROWS = tiny.topic_rows(120, filler=60)
TEXTS = [row["text"] for row in ROWS]
LABELS = np.arange(120) % 3


def trainer_of(texts, labels):
    return LinearTrainer(texts, np.array(labels), Classification("abcdefgh"[: max(labels) + 1]))
