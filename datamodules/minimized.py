"""The classifier's data: labelled texts, shortened to a token budget for its network."""

from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from textpare.classifier.settings import has_too_few_rows_to_fine_tune
from textpare.classifier.training_inputs import MinimizedRows
from textpare.data.batch import Batch
from textpare.data.row_weights import or_ones, weights_of
from textpare.datamodules.batching import FILLER, Batches, loader
from textpare.datamodules.classifier_rows import ClassifierRows
from textpare.datamodules.labelled import LabelledData
from textpare.errors import require
from textpare.networks.encoder import pad

__all__ = ["MinimizedData"]

# Few rows need more epochs to make enough steps. A schedule is how many rows training should see, over all its epochs,
# and the most epochs that it may take for that.
_SCHEDULE_AFTER_PROBE = (1_800, 6)
_SCHEDULES_FROM_RANDOM_HEAD = ((30_000, 2), (3_500, 10))  # the one that gives more epochs applies


class MinimizedData(ClassifierRows, LabelledData):
    """Minimized documents for a classifier. `ClassifierRows` describes its arguments."""

    def check_scorable(self, split: str) -> None:
        require(getattr(self.dataset, split), f"There are no {split} rows.")

    def default_epochs(self) -> int:
        """A head that starts from the probe needs few steps, unless the encoder has yet to learn about pairs."""
        if has_too_few_rows_to_fine_tune(self.dataset):
            return 1
        has_head_start = self.settings.blend and self._head_starts_from_probe and not self.dataset.columns.pair
        schedules = [_SCHEDULE_AFTER_PROBE] if has_head_start else _SCHEDULES_FROM_RANDOM_HEAD
        row_count = len(self.dataset.train)
        epochs = [min(most_epochs, round(rows_to_see / row_count)) for rows_to_see, most_epochs in schedules]
        return max(1, *epochs)

    def train_dataloader(self) -> DataLoader:
        pile_rows = max(0, len(self.inputs.train) - len(self.inputs.labelled))
        return self._loader(self.inputs.train, self.inputs.for_network.train, self.seed, pile_rows)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        if not self.dataset.validation:
            return []
        return self._loader(self.inputs.validation, self.inputs.for_network.validation)

    def test_dataloader(self) -> DataLoader:
        rows = Batch.of(self.dataset.test)
        return self._loader(rows, MinimizedRows.of(rows, self.inputs.for_network.minimizer, self.tracker))

    def _loader(
        self, rows: Batch, minimized: MinimizedRows, shuffling_seed: int | None = None, pile_rows: int = 0
    ) -> DataLoader:
        """Return a loader of the encoder's two inputs, with `labels`, `weights`, `counted` and the `rows`' indices.

        `counted` marks the rows that metrics take in: those that are no filler, and whose label training has seen.
        The last `pile_rows` rows have made-up labels. Training sees each of those once, and the others in every epoch.
        """
        token_ids = minimized.token_ids
        targets = self.inputs.task.targets(rows.labels)
        if targets.dtype == np.float64:  # which Apple's GPUs lack
            targets = targets.astype(np.float32)
        weights = or_ones(weights_of(rows), len(rows))
        is_known = self.inputs.task.knows(rows.labels)
        fixed_length = self.inputs.for_network.minimizer.budget.max_tokens if self.padding == "fixed" else None
        module: Any = self.trainer.lightning_module if self.trainer else None
        pad_id = module.network.encoder.pad_id if module else 0

        def collate(indices: list[int]) -> dict[str, torch.Tensor]:
            return pad([token_ids[index] for index in indices], pad_id, fixed_length) | {
                "labels": torch.tensor(targets[indices]),
                "weights": torch.tensor(weights[indices]),
                "counted": torch.tensor([index != FILLER and bool(is_known[index]) for index in indices]),
                "rows": torch.tensor(indices),
            }

        lengths = [len(ids) for ids in token_ids]
        most_epochs = (self.trainer.max_epochs or 0) if self.trainer else 0
        batches = Batches(
            lengths,
            self.batch_size,
            self.trainer,
            seed=shuffling_seed,
            bucketing=fixed_length is None,
            spread_rows=pile_rows,
            epochs=max(1, most_epochs),
        )
        return loader(batches, collate)
