"""The (text, in-context, label space, score) tuples that the score predictor trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning import Trainer
from torch.utils.data import DataLoader

from textpare.data.streaming import chunks
from textpare.datamodules.batching import FILLER
from textpare.datamodules.batching import Batches
from textpare.datamodules.batching import loader
from textpare.in_context.decomposition.asking import Answer
from textpare.in_context.decomposition.asking import Query
from textpare.in_context.decomposition.asking import Question
from textpare.in_context.decomposition.candidates import Proposed
from textpare.in_context.decomposition.policies import FLAT
from textpare.in_context.decomposition.tuples import Explored
from textpare.in_context.decomposition.tuples import explore
from textpare.errors import require
from textpare.in_context.labels.space import Label
from textpare.in_context.labels.space import Texts
from textpare.in_context.model import InContextModel
from textpare.notices import progress

VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class ScoreTuples:
    """Validation tuples come from other texts than training tuples. `answers` holds every reply that was given."""

    train: Sequence[Explored | Proposed]
    validation: Sequence[Explored | Proposed]
    answers: dict[Question, Answer]

    @classmethod
    def build(cls, model: InContextModel, max_texts: int | None, seed: int) -> "ScoreTuples":
        queries, truths = tuple_texts(model, max_texts, seed)
        batch_size = model.batch_size if model.settings.base_url else model.settings.concurrency
        explored: Sequence[Explored | Proposed]
        answers: dict[Question, Answer] = {}
        if isinstance(model.root, Texts):
            batches = chunks(progress(queries, "Building tuples"), model.batch_size)
            explored = list(map(Proposed, (one for batch in batches for one in model.walk(batch, FLAT)), truths))
        else:
            explored, answers = explore(
                queries, truths, model.asker, model.method.width, model.method.depth, batch_size
            )
        explored = [text for text in explored if text.tuples()]
        require(len(explored) > 1, "The LLM failed on nearly every question, so there are no tuples to train on.")
        held = max(1, round(VALIDATION_SHARE * len(explored)))
        return cls(explored[held:], explored[:held], answers)

    def loader(self, split: str, batch_size: int, trainer: Trainer | None, seed: int | None) -> DataLoader:
        """Whole texts in a batch, about `batch_size` tuples in all. Scores are standardised by the training tuples'."""
        texts = [(text.query, text.tuples()) for text in getattr(self, split)]
        seen = [loss for text in self.train for loss in text.tuples().values()]
        mean, spread = np.mean(seen), np.std(seen) or 1.0

        def collate(rows: list[int]) -> dict[str, Any]:
            chosen = [
                (texts[row][0], parts, loss, row != FILLER) for row in rows for parts, loss in texts[row][1].items()
            ]
            return {
                "questions": [(query, parts) for query, parts, _, _ in chosen],
                "scores": torch.tensor([(loss - mean) / spread for _, _, loss, _ in chosen], dtype=torch.float32),
                "counted": torch.tensor([counted for _, _, _, counted in chosen]),
            }

        size = max(1, round(batch_size * len(self.train) / len(seen)))
        return loader(Batches([0] * len(texts), size, trainer, seed=seed), collate)


def tuple_texts(
    model: InContextModel, max_texts: int | None, seed: int, *, dry: bool = False
) -> tuple[list[Query], list[Label]]:
    """A fifth of the pool's distinct texts, each with demonstrations from the other four fifths."""
    held, rest = model.pool.held_out(seed)
    texts, context = model.pool.take(held[:max_texts]), model.pool.take(rest)
    return model.queries(texts, model.method, pool=context, dry=dry), [
        row.label for row in texts.examples if row.label is not None
    ]
