"""Fine-tuning any Hugging Face encoder on minimized text."""

import copy
from typing import Any, Literal

import numpy as np
import torch
from lightning import Callback, LightningModule
from torchmetrics import CatMetric

from textpare.callbacks.early_stop import StopIfNeedless
from textpare.callbacks.seen_rows import KeepVectors
from textpare.classifier import early_evaluation, fitting
from textpare.classifier.export import NotExportable, to_onnx
from textpare.classifier.onnx_network import OnnxNetwork
from textpare.classifier.probe import start_head
from textpare.classifier.stored_network import NetworkBackend
from textpare.data.dataset import Dataset
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import TextpareError, require
from textpare.lightning_modules.optimizer import linear_adamw
from textpare.networks.encoder import Encoder
from textpare.networks.network import Network, batched_logits
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.runs.fit_result import FitResult

__all__ = ["TextClassifier"]


class TextClassifier(LightningModule):
    """A classifier on minimized text.

    Args:
        backbone: A Hugging Face encoder's id or folder.
        learning_rate: The encoder's peak rate. Default: 2e-4 for a narrow encoder such as MiniLM, 5e-5 for a wider
            one, and 5e-4 with LoRA; half that for the classes of pairs.
        head_learning_rate: The head's peak rate; after the probe, less with under 50 rows a label. Null gives it the
            encoder's.
        weight_decay: AdamW's.
        warmup: The share of steps over which the rate rises, before it falls to zero.
        pooling: The mean of all tokens, or the first token through the encoder's pooler.
        dropout: Keep the encoder's own dropout, and add 0.1 before the head.
        freeze: The share of the lower layers to leave as they are, along with the embeddings. Null trains everything.
            `auto` is 0.5, or null for the classes of pairs, whose texts the lower layers must learn to match.
        lora_rank: Train LoRA updates of this rank in place of the encoder's weights.
        class_weights: `balanced` weighs each class by the inverse of its frequency.
        probe: Start the head from a linear model on the encoder as it comes. Default: in a blend.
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
        freeze: float | Literal["auto"] | None = "auto",
        lora_rank: int | None = None,
        class_weights: Literal["balanced"] | None = None,
        probe: bool | None = None,
        calibrate: bool = True,
    ) -> None:
        super().__init__()
        require(lora_rank is None or lora_rank > 0, "--model.lora_rank must be 1 or more.")
        require(
            freeze in (None, "auto") or 0 <= float(freeze or 0) <= 1,
            "--model.freeze is a share of the layers, from 0 to 1, or null.",
        )
        require(0 <= warmup <= 1, "--model.warmup is a share of the steps, from 0 to 1.")
        require(min(learning_rate or 0, head_learning_rate or 0, weight_decay) >= 0, "A rate cannot be negative.")
        self.save_hyperparameters(logger=False)
        self.backbone, self.head_share = backbone, 1.0

    @property
    def data(self) -> MinimizedData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def head_has_start(self) -> bool:
        """In a blend. Layers of one's own before the head undo what the probe gives it."""
        return self.hparams["probe"] is not False and type(self).forward is TextClassifier.forward

    def frozen_share(self, dataset: Dataset) -> float | None:
        if self.hparams["freeze"] == "auto":
            return None if _matches_texts(dataset) else 0.5
        return self.hparams["freeze"]

    def setup(self, stage: str) -> None:
        if hasattr(self, "network"):
            return
        settings, task = self.hparams, self.data.prepared.task
        require(task.labels or not settings["class_weights"], "--model.class_weights has no meaning for scores.")
        with self.data.tracker.phase("loading"):
            encoder = Encoder.pretrained(self.backbone, settings["pooling"], dropout=settings["dropout"])
        if self.data.dataset.columns.pair:
            encoder.read_pairs(self.data.prepared.minimizer.budget.separator, apart=not task.labels)
        if settings["lora_rank"]:
            encoder.add_lora(settings["lora_rank"])
        elif (share := self.frozen_share(self.data.dataset)) is not None:
            encoder.freeze(share)
        self.network = Network(encoder, task.width, 0.1 if settings["dropout"] else 0.0)
        self.data.pad_id, prepared = encoder.pad_id, self.data.prepared
        if stage == "fit" and (prepared.settings.blend if settings["probe"] is None else settings["probe"]):
            with self.data.tracker.phase("probe"):
                self.network.to(self.trainer.strategy.root_device)
                self.head_share = start_head(self.network, prepared)
        self.class_weights: torch.Tensor | None
        balanced = task.balancing_weights(self.data.prepared.targets("train")[0]) if settings["class_weights"] else None
        weights = None if balanced is None else torch.tensor(balanced, dtype=torch.float32)
        self.register_buffer("class_weights", weights, persistent=False)
        self.outputs, self.targets = CatMetric("disable"), CatMetric("disable")  # which gather from all processes
        self.counted = CatMetric()

    def configure_callbacks(self) -> list[Callback]:
        stops = self.data.settings.cascades and self.data.settings.stop_early and self.head_has_start
        stops = stops and not self.data.dataset.columns.pair  # relating two texts takes a while to learn
        return [KeepVectors(), *[StopIfNeedless()] * stops]

    def on_fit_start(self) -> None:
        if self._is_customised():
            self._traced()

    def configure_optimizers(self) -> Any:
        settings, encoder = self.hparams, self.network.encoder
        rate = settings["learning_rate"]
        if rate is None:
            rate = 5e-4 if settings["lora_rank"] else 2e-4 if encoder.width <= 512 else 5e-5
            rate /= 1 + _matches_texts(self.data.dataset)
        rates = {encoder: rate, self: (settings["head_learning_rate"] or rate) * self.head_share}
        return linear_adamw(self, rates, settings["weight_decay"], settings["warmup"])

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """Each row's scores. A subclass that overrides this is saved as an ONNX graph of what it computes."""
        return self.network(input_ids, attention_mask)

    def compute_loss(self, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """What training minimizes. Override this for a loss of your own."""
        return self.data.prepared.task.network_loss(scores, targets, self.class_weights)

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        loss = self.compute_loss(self(batch["input_ids"], batch["attention_mask"]), batch["labels"])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> None:
        self.outputs.update(self(batch["input_ids"], batch["attention_mask"]).float())
        self.targets.update(batch["labels"])
        self.counted.update(batch["counted"])

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, split: str) -> None:
        task, metrics = self.data.prepared.task, (self.outputs, self.targets, self.counted)
        scores, targets, counted = (metric.compute().cpu().numpy() for metric in metrics)  # of one row, squeezed
        counted = counted.reshape(-1) > 0
        scores, targets = (
            scores.reshape(-1, task.width)[counted],
            targets.reshape(-1, *task.targets([]).shape[1:])[counted],
        )
        if len(scores):
            values = task.progress(scores, targets) | {"rows": float(len(scores))}
            self.log_dict({f"{split}/{name}": value for name, value in values.items()})
        for metric in (self.outputs, self.targets, self.counted):
            metric.reset()

    def held_out_loss(self, share: float) -> float:
        return early_evaluation.held_out_loss(self.data.prepared, self._logits, share)

    def is_needless(self) -> bool:
        return early_evaluation.is_needless(self.data.prepared, self._logits)

    def finish(self, data: MinimizedData) -> FitResult:
        network: NetworkBackend | None = None
        if data.settings.network:
            self.to(self.trainer.strategy.root_device, torch.float32)
            network = self._traced() if self._is_customised() else self.network
        return fitting.finish(data.prepared, network, calibrate=self.hparams["calibrate"])

    def _logits(self, rows: list[list[int]]) -> np.ndarray:
        """In the midst of training."""
        logits = batched_logits(self, rows, self.data.pad_id)
        self.train()
        return logits

    def _is_customised(self) -> bool:
        """Whether this computes something that a saved `Network` would not."""
        network, nn = self.network, torch.nn
        parts = (type(self).forward, *map(type, (network, network.encoder, network.dropout, network.head)))
        if parts != (TextClassifier.forward, Network, Encoder, nn.Dropout, nn.Linear) or network.head.bias is None:
            return True
        own = (self, network, network.encoder, network.dropout, network.head)
        return any(part._forward_hooks or part._forward_pre_hooks for part in own)

    def _traced(self) -> OnnxNetwork:
        twin = copy.deepcopy(self)
        twin.trainer = self.trainer
        try:
            return to_onnx(twin, twin.network.encoder, self.data.prepared.minimizer.budget)
        except NotExportable as error:
            raise TextpareError(
                f"A model folder holds no code, so {type(self).__name__} is saved as an ONNX graph, and it cannot "
                f"be: {error}. Let its `forward` use only tensor operations on its two arguments."
            ) from error


def _matches_texts(dataset: Dataset) -> bool:
    return bool(dataset.columns.pair and dataset.labels)
