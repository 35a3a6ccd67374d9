"""Batches of rows of like length, shared among processes, that resume in mid-epoch."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lightning import Trainer
from torch.utils.data import DataLoader

from textpare.data.streaming import chunks

FILLER = -1  # the index of a row that only fills a place
_BATCHES_A_BUCKET = 50  # so many batches' rows are sorted by length together


class Batches:
    """A batch sampler that gives every process the same number of batches.

    With a `seed` it is for training. The order then follows from the seed and the epoch alone, so a resumed epoch skips
    exactly the batches that it has had. Without one it is for evaluation, where a process that is one batch short gets
    `FILLER`, which no metric counts.

    Training can spread the last `spread_rows` rows over `epochs` epochs, so that each comes once in all.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        size: int,
        trainer: Trainer | None,
        *,
        seed: int | None,
        bucketing: bool = True,
        spread_rows: int = 0,
        epochs: int = 1,
    ) -> None:
        self.lengths = lengths
        self.size = size
        self.trainer = trainer
        self.seed = seed
        self.bucketing = bucketing
        self.spread_rows = spread_rows
        self.epochs = epochs
        self.rank = trainer.global_rank if trainer else 0
        self.processes = trainer.world_size if trainer else 1

    def __len__(self) -> int:
        return math.ceil(len(self._rows_of(epoch=0)) / (self.size * self.processes))

    def __iter__(self) -> Iterator[list[int]]:
        batches_done = 0
        if self.seed is None:
            batches = list(chunks(self._by_length(range(len(self.lengths))), self.size))
            spare_batch = [FILLER]
        else:
            batches = self._shuffled_batches()
            spare_batch = batches[0]
            if self.trainer:
                batches_done = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
        batches += [spare_batch] * (len(self) * self.processes - len(batches))
        yield from batches[self.rank :: self.processes][batches_done:]

    def _shuffled_batches(self) -> list[list[int]]:
        epoch = self.trainer.current_epoch if self.trainer else 0
        shuffler = random.Random(f"{self.seed} {epoch}")
        rows = self._rows_of(epoch)
        shuffler.shuffle(rows)
        if self.bucketing:
            buckets = chunks(rows, self.size * _BATCHES_A_BUCKET)
            rows = [row for bucket in buckets for row in self._by_length(bucket)]
        batches = list(chunks(rows, self.size))
        shuffler.shuffle(batches)
        return batches

    def _rows_of(self, epoch: int) -> list[int]:
        first_spread = len(self.lengths) - self.spread_rows
        spread_an_epoch = math.ceil(self.spread_rows / self.epochs)
        offsets = range(epoch * spread_an_epoch, (epoch + 1) * spread_an_epoch)
        return [*range(first_spread), *(first_spread + offset % self.spread_rows for offset in offsets)]

    def _by_length(self, rows: Sequence[int]) -> list[int]:
        return sorted(rows, key=self.lengths.__getitem__)


def loader(batches: Batches, collate: Callable[[list[int]], Any]) -> DataLoader:
    """Return a loader that hands `collate` the indices of each batch's rows, which may include `FILLER`."""
    indices: Any = [*range(len(batches.lengths)), FILLER]
    return DataLoader(indices, batch_sampler=batches, collate_fn=collate)
