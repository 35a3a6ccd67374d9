"""The score predictor's tuples, in batches."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch.utils.data import DataLoader

from textpare.datamodules.batching import FILLER, Batches, loader
from textpare.in_context.decomposition.candidates import Proposed
from textpare.in_context.decomposition.tuples import Explored
from textpare.in_context.tuples import ScoreTuples


def tuple_loader(
    tuples: ScoreTuples,
    texts: Sequence[Explored | Proposed],
    batch_size: int,
    trainer: Trainer | None,
    shuffling_seed: int | None = None,
) -> DataLoader:
    """Return a loader of the tuples of `texts`, which are the training or the validation part of `tuples`.

    A batch holds whole texts, with about `batch_size` tuples in all. Its `scores` are the LLM's losses, standardized
    by those of the training tuples.
    """
    training_losses = [loss for text in tuples.train for loss in text.tuples().values()]
    mean = np.mean(training_losses)
    spread = np.std(training_losses) or 1.0
    losses_by_text = [text.tuples() for text in texts]

    def collate(indices: list[int]) -> dict[str, Any]:
        questions = []
        scores = []
        is_counted = []
        for index in indices:
            for parts, loss in losses_by_text[index].items():
                questions.append((texts[index].query, parts))
                scores.append((loss - mean) / spread)
                is_counted.append(index != FILLER)
        return {
            "questions": questions,
            "scores": torch.tensor(scores, dtype=torch.float32),
            "counted": torch.tensor(is_counted),
        }

    texts_a_batch = max(1, round(batch_size * len(tuples.train) / len(training_losses)))
    return loader(Batches([0] * len(texts), texts_a_batch, trainer, seed=shuffling_seed), collate)
