"""Batches of rows of like length, shared among processes, that resume in mid-epoch."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lightning import Trainer
from torch.utils.data import DataLoader

from textpare.data.streaming import chunks

FILLER = -1
_BUCKET_BATCHES = 50


class Batches:
    """A batch sampler. Every process gets the same number of batches.

    In training the order follows from the seed and the epoch alone, so a resumed epoch skips exactly the batches that
    it has had. In evaluation a process that is one batch short gets `FILLER`, which no metric counts.
    """

    def __init__(
        self, lengths: Sequence[int], size: int, trainer: Trainer | None, *, seed: int | None, bucketing: bool = True
    ) -> None:
        self.lengths, self.size, self.trainer, self.seed, self.bucketing = lengths, size, trainer, seed, bucketing
        self.rank, self.processes = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)

    def __len__(self) -> int:
        return -(-len(self.lengths) // (self.size * self.processes))

    def __iter__(self) -> Iterator[list[int]]:
        rows, done = list(range(len(self.lengths))), 0
        if self.seed is None:
            batches = list(chunks(sorted(rows, key=self.lengths.__getitem__), self.size))
            spare = [FILLER]
        else:
            shuffler = random.Random(f"{self.seed} {self.trainer.current_epoch if self.trainer else 0}")
            shuffler.shuffle(rows)
            if self.bucketing:
                buckets = chunks(rows, self.size * _BUCKET_BATCHES)
                rows = [row for bucket in buckets for row in sorted(bucket, key=self.lengths.__getitem__)]
            batches = list(chunks(rows, self.size))
            shuffler.shuffle(batches)
            spare = batches[0]
            done = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready if self.trainer else 0
        batches += [spare] * (len(self) * self.processes - len(batches))
        yield from batches[self.rank :: self.processes][done:]


def loader(batches: Batches, collate: Callable[[list[int]], Any]) -> DataLoader:
    """A loader that hands `collate` the row numbers of each batch, `FILLER` among them."""
    numbers: Any = [*range(len(batches.lengths)), FILLER]
    return DataLoader(numbers, batch_sampler=batches, collate_fn=collate)
