"""Fine-tuning any Hugging Face encoder on minimized text."""

from typing import Any, Literal

import numpy as np
import torch
from lightning import LightningModule
from torch.nn.functional import cross_entropy
from torchmetrics import MeanMetric, MetricCollection
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score

from textpare.datamodules.minimized import IGNORED
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import require
from textpare.runs.finished import Finished
from textpare.lightning_modules.optimizer import linear_adamw
from textpare.linear.blend import Blend
from textpare.linear.blend import log_loss
from textpare.classifier.model import MinimizedClassifier
from textpare.networks.encoder import Encoder
from textpare.networks.network import Network
from textpare.networks.pretrained import DEFAULT_BACKBONE

__all__ = ["TextClassifier"]

_FEWEST_ROWS = 300


class TextClassifier(LightningModule):
    """A classifier on minimized text.

    Args:
        backbone: A Hugging Face encoder's id or folder.
        learning_rate: The encoder's peak rate. Default: 2e-4 for a narrow encoder such as MiniLM, 5e-5 for a wider
            one, and 5e-4 with LoRA.
        head_learning_rate: The head's peak rate. Null gives it the encoder's.
        weight_decay: AdamW's.
        warmup: The share of steps over which the rate rises, before it falls to zero.
        pooling: The mean of all tokens, or the first token through the encoder's pooler.
        dropout: Keep the encoder's own dropout, and add 0.1 before the head.
        freeze: The share of the lower layers to leave as they are, along with the embeddings. Null trains everything.
        lora_rank: Train LoRA updates of this rank in place of the encoder's weights.
        class_weights: `balanced` weighs each class by the inverse of its frequency.
        calibrate: Scale the network's logits to fit the validation rows. A blend always is.
    """

    def __init__(
        self,
        *,
        backbone: str = DEFAULT_BACKBONE,
        learning_rate: float | None = None,
        head_learning_rate: float | None = 1e-2,
        weight_decay: float = 0.01,
        warmup: float = 0.06,
        pooling: Literal["mean", "cls"] = "mean",
        dropout: bool = False,
        freeze: float | None = 0.5,
        lora_rank: int | None = None,
        class_weights: Literal["balanced"] | None = None,
        calibrate: bool = True,
    ) -> None:
        super().__init__()
        require(lora_rank is None or lora_rank > 0, "--model.lora_rank must be 1 or more.")
        require(freeze is None or 0 <= freeze <= 1, "--model.freeze is a share of the layers, from 0 to 1, or null.")
        require(0 <= warmup <= 1, "--model.warmup is a share of the steps, from 0 to 1.")
        require(min(learning_rate or 0, head_learning_rate or 0, weight_decay) >= 0, "A rate cannot be negative.")
        self.save_hyperparameters(logger=False)
        self.backbone = backbone

    @property
    def data(self) -> MinimizedData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        if hasattr(self, "network"):
            return
        settings, classes = self.hparams, len(self.data.dataset.labels)
        with self.data.ledger.phase("loading"):
            encoder = Encoder.pretrained(self.backbone, settings["pooling"], dropout=settings["dropout"])
        if settings["lora_rank"]:
            encoder.add_lora(settings["lora_rank"])
        elif settings["freeze"] is not None:
            encoder.freeze(settings["freeze"])
        self.network = Network(encoder, classes, 0.1 if settings["dropout"] else 0.0)
        counts = torch.bincount(torch.tensor(self.data.label_ids("train")), minlength=classes)
        self.class_weights: torch.Tensor | None
        balanced = counts.sum() / (classes * counts) if settings["class_weights"] else None
        self.register_buffer("class_weights", balanced, persistent=False)
        self.loss = MeanMetric()
        self.scores = MetricCollection(
            {
                "macro_f1": MulticlassF1Score(classes, average="macro", ignore_index=IGNORED),
                "accuracy": MulticlassAccuracy(classes, average="micro", ignore_index=IGNORED),
            },
            compute_groups=False,
        )

    def configure_optimizers(self) -> Any:
        settings, encoder = self.hparams, self.network.encoder
        rate = settings["learning_rate"]
        if rate is None:
            rate = 5e-4 if settings["lora_rank"] else 2e-4 if encoder.width <= 512 else 5e-5
        rates = {encoder: rate, self.network.head: settings["head_learning_rate"] or rate}
        return linear_adamw(self, rates, settings["weight_decay"], settings["warmup"])

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.network(input_ids, attention_mask)

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        logits = self(batch["input_ids"], batch["attention_mask"])
        loss = cross_entropy(logits, batch["labels"], self.class_weights)
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> None:
        logits, labels = self(batch["input_ids"], batch["attention_mask"]).float(), batch["labels"]
        self.loss.update(cross_entropy(logits, labels, ignore_index=IGNORED, reduction="none"), labels != IGNORED)
        self.scores.update(logits, labels)

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, split: str) -> None:
        rows = self.trainer.strategy.reduce(self.loss.weight.clone(), reduce_op="sum")
        values = {"loss": self.loss.compute(), "rows": rows} | self.scores.compute()
        self.log_dict({f"{split}/{name}": value for name, value in values.items()})
        self.loss.reset()
        self.scores.reset()

    def held_out_loss(self, share: float) -> float:
        """The log-loss that the model would have if it were finished now, on this share of the validation rows."""
        data, labels = self.data, np.array(self.data.label_ids("validation"))
        known = np.random.default_rng(0).permutation(np.flatnonzero(labels != IGNORED))
        rows = known[: max(_FEWEST_ROWS, round(share * len(known)))]
        with data.ledger.phase("validation"):
            scores = {"network": self.network.logits([data.ids["validation"][row] for row in rows])}
            if data.blend:
                scores["teacher"] = data.teacher.scores([data.dataset.validation[row].text for row in rows])["teacher"]
        self.network.train()
        return log_loss(Blend.fit(scores, labels[rows]).scores(scores), labels[rows])

    def finish(self, data: MinimizedData) -> Finished:
        """Fit the blend on the validation rows. Only then may the teacher learn from them."""
        rows, pared = data.dataset.validation, data.pared["validation"]
        self.network.to(self.trainer.strategy.root_device, torch.float32)
        with data.ledger.phase("calibration"):
            scores = {"network": self.network.logits(data.ids["validation"])}
            require(
                np.isfinite(scores["network"]).all() and np.isfinite(self.network.logits(data.ids["train"][:8])).all(),
                "Training diverged: the network's outputs are not numbers. Lower --model.learning_rate or, in half "
                "precision, pass --trainer.precision 32-true; and name another --run.",
            )
            scores |= data.teacher.scores([row.text for row in rows])
            labels = np.array(data.label_ids("validation"), dtype=int)
            known = labels != IGNORED
            blend = Blend({"network": 1.0})
            if data.blend or self.hparams["calibrate"]:
                members = ["network", "teacher"] if data.blend else ["network"]
                blend = Blend.fit({name: scores[name][known] for name in members}, labels[known])
            model = MinimizedClassifier(data.dataset.labels, data.minimizer, self.network, data.teacher, blend)
            predictions = model.answers(pared, scores)
        refitted = data.blend and data.refit and bool(known.any())
        if refitted:
            model.teacher = model.minimizer.teacher = data.teacher_with_validation()
        weights = {f"blend/{name}": weight for name, weight in blend.weights.items()}
        return Finished("classifier", model, model.save, rows, predictions, refitted, weights | data.metrics)
