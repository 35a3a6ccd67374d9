"""Raw rows in batches, for a saved model to answer."""

from collections.abc import Iterable, Iterator
from typing import Any

from lightning import LightningDataModule

from textpare.data.example import Example
from textpare.data.streaming import chunks


class Queries(LightningDataModule):
    """The rows are read as they are asked for, so a file of any length fits in memory."""

    def __init__(self, rows: Iterable[Example], length: int, batch_size: int) -> None:
        super().__init__()
        self.rows, self.length, self.batch_size = rows, length, batch_size

    def __iter__(self) -> Iterator[list[Example]]:
        return chunks(self.rows, self.batch_size)

    def __len__(self) -> int:
        return -(-self.length // self.batch_size)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # texts; the predictor places its own tensors

    def test_dataloader(self) -> "Queries":
        return self

    predict_dataloader = test_dataloader
