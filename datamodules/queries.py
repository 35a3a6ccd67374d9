"""Raw rows in batches, for a trained model to answer."""

from typing import Any

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from textpare.data.batch import Batch


class Queries(LightningDataModule):
    """Gives the test loop the rows in order, as batches whose texts are split into words already."""

    def __init__(self, rows: Batch, batch_size: int) -> None:
        super().__init__()
        self.rows = rows
        self.batch_size = batch_size

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch  # texts; the model places its own tensors

    def test_dataloader(self) -> DataLoader:
        indices: Any = range(len(self.rows))
        return DataLoader(indices, self.batch_size, collate_fn=self.rows.take)
