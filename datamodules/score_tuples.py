"""The score predictor's tuples, in batches."""

from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch.utils.data import DataLoader

from textpare.datamodules.batching import FILLER, Batches, loader
from textpare.in_context.tuples import ScoreTuples


def tuple_loader(
    tuples: ScoreTuples, split: str, batch_size: int, trainer: Trainer | None, seed: int | None
) -> DataLoader:
    """Whole texts in a batch, about `batch_size` tuples in all. Scores are standardised by the training tuples'."""
    texts = [(text.query, text.tuples()) for text in getattr(tuples, split)]
    seen = [loss for text in tuples.train for loss in text.tuples().values()]
    mean, spread = np.mean(seen), np.std(seen) or 1.0

    def collate(rows: list[int]) -> dict[str, Any]:
        chosen = [(texts[row][0], parts, loss, row != FILLER) for row in rows for parts, loss in texts[row][1].items()]
        return {
            "questions": [(query, parts) for query, parts, _, _ in chosen],
            "scores": torch.tensor([(loss - mean) / spread for _, _, loss, _ in chosen], dtype=torch.float32),
            "counted": torch.tensor([counted for _, _, _, counted in chosen]),
        }

    size = max(1, round(batch_size * len(tuples.train) / len(seen)))
    return loader(Batches([0] * len(texts), size, trainer, seed=seed), collate)
