"""Documents minimized to a token budget."""

from typing import Any, Literal

import torch
from torch.utils.data import DataLoader

from textpare.classifier import preparing
from textpare.context.pipeline import DEFAULT_PIPELINE
from textpare.context.recipe import EVIDENCE, Recipe
from textpare.data.dataset import Dataset
from textpare.datamodules.batching import FILLER, Batches, loader
from textpare.datamodules.labelled import LabelledData
from textpare.errors import require
from textpare.networks.encoder import pad

__all__ = ["MinimizedData"]


class MinimizedData(LabelledData):
    """Minimized documents for a classifier.

    Args:
        recipe: What to keep of each document, such as `evidence`, `first+rake:10` or `head`.
        max_tokens: The budget, special tokens included. Default: 64, 128 for a pair, or up to 512 for `full`.
        share_budget: Give every part of the recipe some tokens. Otherwise cut at the end, as the paper does.
        evidence_mode: Default: windows if bigrams help the teacher on held-out rows, else words; if it is at chance
            there, the start of each text.
        blend: Blend the network with the linear teacher, which reads the whole text.
        refit: Once the blend is fitted, let the teacher and the baseline learn from the validation rows too.
        network: False ships the teacher alone, as the preset `fast` does.
        static_vectors: Let the teacher use the backbone's embedding table too, with a fitted weight.
        cascade_loss: The points of accuracy (for tags macro-F1, for scores R²) that the model may expect to lose by
            sending only unsure rows to the network. Null sends every row.
        stop_early: End the network's training after a third of its steps if the cascade would have no use for it.
        descriptions: What each label means. A description counts as a training row, as a name does with few labels.
        few_labels: Set no rows aside, and cross-validate instead. Default: with up to 12 rows a label, in a blend.
        batch_size: Rows in a step, for each process.
        padding: `dynamic` batches rows of like length and pads to the longest; `fixed` pads all to `max_tokens`.
        spacy_pipeline: The name or folder of the pipeline that finds parts of speech and entities.
    """

    def __init__(
        self,
        *,
        recipe: str = EVIDENCE,
        max_tokens: int | None = None,
        share_budget: bool = True,
        evidence_mode: Literal["windows", "words"] | None = None,
        blend: bool = True,
        refit: bool = True,
        network: bool = True,
        static_vectors: bool = True,
        cascade_loss: float | None = 0.3,
        stop_early: bool = True,
        descriptions: dict[Any, str] | None = None,
        few_labels: bool | None = None,
        batch_size: int = 32,
        padding: Literal["dynamic", "fixed"] = "dynamic",
        spacy_pipeline: str = DEFAULT_PIPELINE,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(batch_size > 0, "--data.batch_size must be 1 or more.")
        self.settings = preparing.Settings(
            recipe=Recipe.parse(recipe),
            max_tokens=max_tokens,
            share_budget=share_budget,
            evidence_mode=evidence_mode,
            blend=blend,
            refit=refit,
            spacy_pipeline=spacy_pipeline,
            network=network,
            static_vectors=static_vectors,
            cascade_loss=cascade_loss,
            stop_early=stop_early,
            descriptions=descriptions,
        )
        self.few_labels = few_labels if blend else False
        self.batch_size, self.padding = batch_size, padding
        self.prepared: preparing.Prepared
        self.head_has_start = True
        self.pad_id = 0  # the module knows the encoder's

    def expect_head(self, *, has_start: bool) -> None:
        """Without the probe's frozen vectors, a network cannot be cross-validated."""
        self.head_has_start = has_start
        if self.settings.network and not has_start and self.few_labels is None:
            self.few_labels = False

    def check(self, dataset: Dataset) -> None:
        preparing.check_dataset(dataset, self.settings)

    def check_scorable(self, split: str) -> None:
        require(getattr(self.dataset, split), f"There are no {split} rows.")

    def default_epochs(self) -> int:
        """Few rows need more passes to make enough steps; many need only one. So does a head that has a start,
        unless the encoder has yet to learn about pairs."""
        rows = len(self.dataset.train)
        if self.settings.blend and self.head_has_start and not self.dataset.columns.pair:
            return max(1, min(6, round(1_800 / rows)))
        return max(1, min(2, round(30_000 / rows)), min(10, round(3_500 / rows)))

    def prepare(self, backbone: str) -> bool:
        if not hasattr(self, "prepared"):
            self.prepared = preparing.prepare(self.dataset, self.settings, backbone, self.tracker)
        return self.settings.network

    def train_dataloader(self) -> DataLoader:
        return self._loader("train", self.seed)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._loader("validation", None) if self.dataset.validation else []

    def test_dataloader(self) -> DataLoader:
        self.prepared.minimize("test")
        return self._loader("test", None)

    def _loader(self, split: str, seed: int | None) -> DataLoader:
        ids, (targets, known) = self.prepared.ids[split], self.prepared.targets(split)
        length = self.prepared.minimizer.budget.max_tokens if self.padding == "fixed" else None

        def collate(rows: list[int]) -> dict[str, torch.Tensor]:
            counted = torch.tensor([row != FILLER and bool(known[row]) for row in rows])
            batch = pad([ids[row] for row in rows], self.pad_id, length)
            return batch | {"labels": torch.tensor(targets[rows]), "counted": counted, "rows": torch.tensor(rows)}

        batches = Batches(list(map(len, ids)), self.batch_size, self.trainer, seed=seed, bucketing=length is None)
        return loader(batches, collate)
