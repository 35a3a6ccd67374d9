"""Documents pared to a token budget."""

from typing import Any, Literal

import numpy as np
import torch
from torch.utils.data import DataLoader
from transformers import AutoConfig

from textpare.context.annotation import Annotator
from textpare.text.budget import Budget
from textpare.context.minimizer import Minimizer
from textpare.context.pipeline import DEFAULT_PIPELINE
from textpare.context.recipe import EVIDENCE
from textpare.context.recipe import Recipe
from textpare.data.dataset import Dataset
from textpare.datamodules.batching import FILLER
from textpare.datamodules.batching import Batches
from textpare.datamodules.batching import loader
from textpare.datamodules.labelled import LabelledData
from textpare.errors import require
from textpare.networks.encoder import pad
from textpare.networks.pretrained import from_pretrained
from textpare.networks.pretrained import load_tokenizer
from textpare.networks.pretrained import position_limit
from textpare.networks.pretrained import warn_of_unknown_tokens
from textpare.linear.teacher import CrossFit
from textpare.linear.teacher import Lesson
from textpare.linear.teacher import Teacher
from textpare.notices import inform
from textpare.notices import warn

__all__ = ["MinimizedData"]

IGNORED = -100


class MinimizedData(LabelledData):
    """Minimized documents for a classifier.

    Args:
        recipe: What to keep of each document, such as `evidence`, `first+rake:10` or `head`.
        max_tokens: The budget, special tokens included. Default: 64, or up to 512 for the recipe `full`.
        share_budget: Give every part of the recipe some tokens. Otherwise cut at the end, as the paper does.
        evidence_mode: Default: windows if bigrams help the teacher on held-out rows, else words; if it is at chance
            there, the start of each text.
        blend: Blend the network with the linear teacher, which reads the whole text.
        refit: Once the blend is fitted, let the teacher and the baseline learn from the validation rows too.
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
        batch_size: int = 32,
        padding: Literal["dynamic", "fixed"] = "dynamic",
        spacy_pipeline: str = DEFAULT_PIPELINE,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(batch_size > 0, "--data.batch_size must be 1 or more.")
        self.recipe = Recipe.parse(recipe)
        self.max_tokens, self.share_budget, self.evidence_mode = max_tokens, share_budget, evidence_mode
        self.blend, self.refit = blend, refit
        self.batch_size, self.padding, self.spacy_pipeline = batch_size, padding, spacy_pipeline
        self.pared: dict[str, list[str]] = {}
        self.ids: dict[str, list[list[int]]] = {}
        self.metrics: dict[str, float] = {}

    def check(self, dataset: Dataset) -> None:
        require(dataset.columns.image is None, "The rows are images, and this preset reads texts. Use --config icl.")
        require(
            dataset.task == "classification",
            f"The labels are {'scores' if dataset.task == 'regression' else 'texts to be written'}, and this preset "
            "trains a classifier. Use --config icl, or, if they are classes, pass --data.task classification.",
        )
        require(
            dataset.columns.pair is None,
            "The rows are pairs of texts, and this preset reads one text. Use --config icl, or join them with "
            f"--data.text_column {dataset.columns.text[0]},{dataset.columns.pair}.",
        )

    def default_epochs(self) -> int:
        """Few rows need more passes to make enough steps; many need only one."""
        rows = len(self.dataset.train)
        return max(1, min(2, round(30_000 / rows)), min(10, round(3_500 / rows)))

    def prepare(self, backbone: str) -> bool:
        if self.ids:
            return True
        texts = self._texts("train")
        with self.ledger.phase("loading"):
            budget = self.budget(backbone, self.recipe)
        self.minimizer = Minimizer(self.recipe, budget, self.share_budget, Annotator(self.spacy_pipeline))
        with self.ledger.phase("teacher"):
            cross_fit = self._fit_teacher(texts)
        with self.ledger.phase("extraction"):
            self.minimizer.fit(texts)
        self._pare("train", cross_fit)
        self._pare("validation")
        self._report(texts)
        return True

    def budget(self, backbone: str, recipe: Recipe) -> Budget:
        tokenizer, limit = load_tokenizer(backbone), position_limit(from_pretrained(AutoConfig, backbone))
        max_tokens = recipe.default_tokens(limit) if self.max_tokens is None else self.max_tokens
        require(
            max_tokens <= (limit or max_tokens), f"{backbone} reads at most {limit} tokens: lower --data.max_tokens."
        )
        warn_of_unknown_tokens(tokenizer, self._texts("train"), backbone)
        self.pad_id = tokenizer.pad_token_id or 0
        return Budget(tokenizer.backend_tokenizer, max_tokens)

    def teacher_with_validation(self) -> Teacher:
        labels = np.array(self.label_ids("train") + self.label_ids("validation"))
        texts = [
            text
            for text, label in zip(self._texts("train") + self._texts("validation"), labels, strict=True)
            if label != IGNORED
        ]
        with self.ledger.phase("teacher"):
            return self.teacher.refit(texts, labels[labels != IGNORED])

    def label_ids(self, split: str) -> list[int]:
        index = {label: place for place, label in enumerate(self.dataset.labels)}
        return [index.get(row.label, IGNORED) for row in getattr(self.dataset, split)]

    def train_dataloader(self) -> DataLoader:
        return self._loader("train", self.seed)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self._loader("validation", None) if self.dataset.validation else []

    def test_dataloader(self) -> DataLoader:
        self._pare("test")
        return self._loader("test", None)

    def _texts(self, split: str) -> list[str]:
        return [row.text for row in getattr(self.dataset, split)]

    def _fit_teacher(self, texts: list[str]) -> CrossFit | None:
        inform("Fitting the linear baseline.")
        lesson = Lesson(texts, np.array(self.label_ids("train")), len(self.dataset.labels))
        selects = EVIDENCE in self.recipe.features
        self.teacher = lesson.teacher() if selects or self.blend else lesson.baseline()
        return self.minimizer.fit_evidence(lesson, self.teacher, self.evidence_mode) if selects else None

    def _pare(self, split: str, cross_fit: CrossFit | None = None) -> None:
        with self.ledger.phase("extraction"):
            self.pared[split] = self.minimizer.pare(self._texts(split), cached=True, cross_fit=cross_fit)
        with self.ledger.phase("tokenization"):
            self.ids[split] = self.minimizer.budget.encode(self.pared[split])

    def _report(self, texts: list[str]) -> None:
        before, after = (
            sum(len(text.encode(errors="replace")) for text in rows) for rows in (texts, self.pared["train"])
        )
        tokens = sum(map(len, self.ids["train"])) / len(texts)
        fallbacks = self.minimizer.counts["fallbacks"]
        self.metrics = {
            "data/bytes": before,
            "data/pared_bytes": after,
            "data/mean_tokens": tokens,
            "data/fallback_rows": fallbacks,
            "data/cached_extraction_s": self.minimizer.annotator.saved_seconds,
        }
        mode = f" ({self.minimizer.evidence_mode})" if EVIDENCE in self.recipe.features else ""
        inform(f"Pared with {self.recipe}{mode}: {tokens:.0f} tokens a row, {after / before:.0%} of the size.")
        if fallbacks:
            warn(f"{fallbacks:,} texts had none of the recipe's features, and fell back to their leading tokens.")

    def _loader(self, split: str, seed: int | None) -> DataLoader:
        ids, labels = self.ids[split], self.label_ids(split)
        length = self.minimizer.budget.max_tokens if self.padding == "fixed" else None

        def collate(rows: list[int]) -> dict[str, torch.Tensor]:
            targets = torch.tensor([IGNORED if row == FILLER else labels[row] for row in rows])
            return pad([ids[row] for row in rows], self.pad_id, length) | {"labels": targets}

        batches = Batches(list(map(len, ids)), self.batch_size, self.trainer, seed=seed, bucketing=length is None)
        return loader(batches, collate)
