"""Raw rows in batches, for a trained model to answer."""

from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from textpare.data.example import Example


class Queries(LightningDataModule):
    def __init__(self, rows: list[Example], batch_size: int) -> None:
        super().__init__()
        self.rows: Any = rows
        self.batch_size = batch_size

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # texts; the model places its own tensors

    def test_dataloader(self) -> DataLoader:
        return DataLoader(self.rows, self.batch_size, collate_fn=list)
