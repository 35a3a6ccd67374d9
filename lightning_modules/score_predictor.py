"""Training SICL's score predictor, and handing over the in-context model that it belongs to."""

from typing import Any, Literal

import torch
from lightning import LightningModule
from torchmetrics import MeanMetric

from textpare.datamodules.in_context import InContextData
from textpare.errors import require
from textpare.in_context.decomposition.score_network import QuestionEncoder, ScoreNetwork
from textpare.in_context.finishing import finish
from textpare.lightning_modules.optimizer import linear_adamw
from textpare.networks.encoder import Encoder
from textpare.networks.pretrained import DEFAULT_BACKBONE, load_tokenizer, position_limit
from textpare.runs.fit_result import FitResult
from textpare.tasks.predictor import Predictor
from textpare.text.budget import Budget

__all__ = ["ScorePredictor"]


class ScorePredictor(LightningModule):
    """Predicts the LLM's loss from a text, its demonstrations and a partition. Only the policy `driven` trains it.

    Args:
        backbone: A Hugging Face encoder's id or folder.
        layers: Keep only the backbone's first layers.
        max_tokens: What each branch reads at once.
        pooling: The mean of all tokens, or the first token through the encoder's pooler.
        dropout: In the head.
        learning_rate: The encoder's peak rate.
        head_learning_rate: The head's peak rate. Null gives it the encoder's.
        weight_decay: AdamW's.
        lora_rank: Train LoRA updates of this rank in place of the encoder's weights.
    """

    def __init__(
        self,
        *,
        backbone: str = DEFAULT_BACKBONE,
        layers: int | None = 2,
        max_tokens: int = 64,
        pooling: Literal["mean", "cls"] = "mean",
        dropout: float = 0.3,
        learning_rate: float = 1e-4,
        head_learning_rate: float | None = 1e-3,
        weight_decay: float = 0.01,
        lora_rank: int | None = None,
    ) -> None:
        super().__init__()
        for value in (layers, lora_rank):
            require(value is None or value > 0, "--model.layers and --model.lora_rank must be 1 or more.")
        require(0 <= dropout < 1, "--model.dropout must be from 0 to below 1.")
        self.save_hyperparameters(logger=False)
        self.backbone = backbone

    def setup(self, stage: str) -> None:
        if hasattr(self, "network"):
            return
        settings = self.hparams
        encoder = Encoder.pretrained(self.backbone, settings["pooling"], layers=settings["layers"])
        tokens = settings["max_tokens"]
        if limit := position_limit(encoder.model.config):
            tokens = min(tokens, limit)
        if settings["lora_rank"]:
            encoder.add_lora(settings["lora_rank"])
        questions = QuestionEncoder(Budget(load_tokenizer(self.backbone).backend_tokenizer, tokens))
        self.network = ScoreNetwork(encoder, questions, settings["dropout"])
        self.loss = MeanMetric()

    def configure_optimizers(self) -> Any:
        rate = self.hparams["learning_rate"]
        rates = {self.network.encoder: rate, self.network.head: self.hparams["head_learning_rate"] or rate}
        return linear_adamw(self, rates, self.hparams["weight_decay"], warmup=0.0)

    def _squared_errors(self, batch: dict[str, Any]) -> torch.Tensor:
        return torch.square(self.network(batch["questions"]).float() - batch["scores"])

    def training_step(self, batch: dict[str, Any], batch_idx: int) -> torch.Tensor:
        loss = self._squared_errors(batch).mean()
        self.log("train/loss", loss, batch_size=len(batch["scores"]))
        return loss

    def validation_step(self, batch: dict[str, Any], batch_idx: int) -> None:
        self.loss.update(self._squared_errors(batch), batch["counted"])

    def on_validation_epoch_end(self) -> None:
        self.log("val/loss", self.loss.compute())
        self.loss.reset()

    def finish(self, data: InContextData) -> FitResult[Predictor]:
        """Return the fit's model, with the score predictor in it if one was trained. `icl`'s has none."""
        score_predictor = None
        if data.consultation.tuples:
            score_predictor = self.network.to(self.trainer.strategy.root_device, torch.float32)
        return finish(data.consultation, data.resolved.options, score_predictor)
