"""Labelled rows as a DataModule."""

from lightning import LightningDataModule

from textpare.datamodules.labelled_rows import LabelledRows
from textpare.errors import require


class LabelledData(LabelledRows, LightningDataModule):
    """Labelled rows, checked and split."""

    def check_scorable(self, split: str) -> None:
        """Refuse a split that a checkpoint's network cannot be scored on."""
        require(split != "test", "A score predictor is validated on its tuples. To test its model, use --run DIR.")

    def default_epochs(self) -> int:
        """Return how many epochs to train for, where the --trainer flags set no limit."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        assert self.trainer is not None
        self.prepare(str(self.trainer.lightning_module.backbone))
