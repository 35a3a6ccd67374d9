"""The classifier's network: fine-tuning any Hugging Face encoder on minimized text."""

import copy
import math
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from lightning import Callback, LightningModule
from torch import nn
from torchmetrics import CatMetric

from textpare.callbacks.best_weights import BestWeights
from textpare.callbacks.early_stop import StopIfNeedless
from textpare.callbacks.seen_rows import KeepVectors
from textpare.classifier import early_evaluation
from textpare.classifier.export import NotExportable, to_onnx
from textpare.classifier.fitting import fit_classifier
from textpare.classifier.likely_time import likely_time
from textpare.classifier.model import MinimizedClassifier
from textpare.classifier.onnx_network import OnnxNetwork
from textpare.classifier.probe import Probe, extended_head, fit_probe
from textpare.classifier.settings import has_too_few_rows_to_fine_tune
from textpare.classifier.trained_network import TrainedNetwork, TrainingVectors
from textpare.data.dataset import Dataset
from textpare.datamodules.minimized import MinimizedData
from textpare.errors import TextpareError, require
from textpare.lightning_modules.optimizer import linear_adamw
from textpare.networks.encoder import Encoder
from textpare.networks.network import Network, batched_logits
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.notices import inform
from textpare.runs.fit_result import FitResult
from textpare.tasks.kinds import TASKS

__all__ = ["TextClassifier"]

# The encoder's default peak rates. A narrow encoder bears a higher one than a wide one does.
_LORA_RATE = 5e-4
_NARROW_ENCODER_RATE = 2e-4
_WIDE_ENCODER_RATE = 5e-5
_WIDEST_NARROW_ENCODER = 512
_UPDATE_RATE_SHARE = 0.25  # so that the old rows' vectors, which are kept, stay like those of new rows
_DEFAULT_FROZEN_SHARE = 0.5
_HEAD_DROPOUT = 0.1

_Callback = TypeVar("_Callback", bound=Callback)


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
        pooling: The mean of all tokens, or the first token through the encoder's pooler. `auto` takes the pooling,
            the prompt and the Dense layers that the backbone's makers state, and else the mean.
        dropout: Keep the encoder's own dropout, and add 0.1 before the head.
        freeze: The share of the lower layers to leave as they are, along with the embeddings. Null trains everything.
            `auto` is 0.5, or null for the classes of pairs, whose texts the lower layers must learn to match. It is 1
            for a rare class whose rows are cross-validated.
        lora_rank: Train LoRA updates of this rank in place of the encoder's weights.
        class_weights: `balanced` weighs each class by the inverse of its frequency, in every stage.
        probe: Start the head from a linear model on the encoder as it comes. Default: in a blend.
        calibrate: Scale the network's logits to fit the validation rows. A blend is always calibrated.
    """

    def __init__(
        self,
        *,
        backbone: str = DEFAULT_BACKBONE,
        learning_rate: float | None = None,
        head_learning_rate: float | None = 1e-2,
        weight_decay: float = 0.01,
        warmup: float = 0.06,
        pooling: Literal["auto", "mean", "cls"] = "auto",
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
        self.backbone = backbone
        self._probe: Probe | None = None

    @property
    def data(self) -> MinimizedData:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def head_starts_from_probe(self) -> bool:
        """Whether, in a blend, the probe gives the head its start. A subclass's own layers before the head undo it."""
        return self.hparams["probe"] is not False and type(self).forward is TextClassifier.forward

    def frozen_share(self, dataset: Dataset) -> float | None:
        """Return the value of `freeze`, with `auto` settled for this dataset."""
        if self.hparams["freeze"] != "auto":
            return self.hparams["freeze"]
        if has_too_few_rows_to_fine_tune(dataset):
            return 1.0
        return None if _reads_pairs_together(dataset) else _DEFAULT_FROZEN_SHARE

    def setup(self, stage: str) -> None:
        if hasattr(self, "network"):
            return
        task = self.data.inputs.task
        earlier = self._earlier_network()
        encoder = self._trainable(earlier.encoder if earlier else self._pretrained_encoder())
        self.network = Network(encoder, task.width, _HEAD_DROPOUT if self.hparams["dropout"] else 0.0)
        if stage == "fit" and self.trainer.is_global_zero:
            self._state_likely_time()
        probes = self.data.settings.blend if self.hparams["probe"] is None else self.hparams["probe"]
        if (probes or earlier) and stage == "fit":
            self._start_head(earlier)

        weights = self._label_weights()
        class_weights = None if weights is None else torch.tensor(weights, dtype=torch.float32)
        self.class_weights: torch.Tensor | None
        self.register_buffer("class_weights", class_weights, persistent=False)

        # These gather an evaluation's rows from all the processes. "disable" keeps a value that is not a number.
        self.outputs = CatMetric("disable")
        self.targets = CatMetric("disable")
        self.counted = CatMetric()

    def configure_callbacks(self) -> list[Callback]:
        callbacks: list[Callback] = [KeepVectors()]
        settings = self.data.settings
        # A network that starts from a random head, or must learn to relate two texts, is slow to show what it can do.
        learns_quickly = self.head_starts_from_probe and not self.data.dataset.columns.pair
        if settings.cascades and settings.stop_early and learns_quickly:
            callbacks.append(StopIfNeedless())
        return callbacks

    def on_fit_start(self) -> None:
        if self._is_customised():
            self._traced()  # so that a module that cannot be saved is refused before it trains

    def configure_optimizers(self) -> Any:
        encoder_rate = self.hparams["learning_rate"]
        if encoder_rate is None:
            encoder_rate = self._default_encoder_rate() * (_UPDATE_RATE_SHARE if self.data.inputs.earlier else 1)
        head_rate = self.hparams["head_learning_rate"] or encoder_rate
        if self._probe:
            head_rate *= self._probe.rate_share
        rates = {self.network.encoder: encoder_rate, self: head_rate}  # a subclass's own layers count as the head
        return linear_adamw(self, rates, self.hparams["weight_decay"], self.hparams["warmup"])

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        """Return each row's scores. A subclass that overrides this is saved as an ONNX graph of what it computes."""
        return self.network(input_ids, attention_mask)

    def compute_loss(self, scores: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Return what training minimizes. Override this for a loss of your own."""
        return self.data.inputs.task.network_loss(scores, targets, self.class_weights)

    def training_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> torch.Tensor:
        scores = self(batch["input_ids"], batch["attention_mask"])
        if self.data.inputs.train_weights is not None:
            scores = _with_gradients_weighed(scores, batch["weights"])
        loss = self.compute_loss(scores, batch["labels"])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch: dict[str, torch.Tensor], batch_idx: int) -> None:
        scores = self(batch["input_ids"], batch["attention_mask"])
        self.outputs.update(scores.float())
        self.targets.update(batch["labels"])
        self.counted.update(batch["counted"])

    test_step = validation_step

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("val")

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    def held_out_loss(self, share: float) -> float:
        """Return the loss that the model would have on this share of the validation rows, if training ended now."""
        with self.data.tracker.phase("validation"):
            return early_evaluation.held_out_loss(self.data.inputs, self._logits_in_training, share)

    def is_needless(self) -> bool:
        """Say whether the validation rows show too little gain over the linear model, so far, to go on training."""
        with self.data.tracker.phase("validation"):
            return early_evaluation.is_network_needless(self.data.inputs, self._logits_in_training)

    def finish(self, data: MinimizedData) -> FitResult[MinimizedClassifier]:
        """Fit the cascade around the trained network. The preset `fast` has none, and then there is no trainer."""
        network = self._trained_network() if data.settings.network else None
        return fit_classifier(data.inputs, network, data.tracker, data.llm_stage)

    def _earlier_network(self) -> Network | None:
        """Return the network that an update goes on training."""
        if self.data.inputs.earlier is None:
            return None
        stored = self.data.inputs.earlier.stored
        with self.data.tracker.phase("loading"):
            network = Network.from_files(stored.files, stored.width, "cpu")
        network.encoder.freeze_unused_weights()
        return network.train()

    def _label_weights(self) -> np.ndarray | None:
        """An update's rows are weighed to have the labels in the shares that all the training rows have."""
        inputs = self.data.inputs
        task = inputs.task
        if self.hparams["class_weights"]:
            return task.balancing_weights(inputs.train_targets)
        if inputs.earlier and task.has_named_labels:
            all_targets = task.targets(inputs.labelled.labels)
            return task.balancing_weights(inputs.train_targets) / task.balancing_weights(all_targets)
        return None

    def _pretrained_encoder(self) -> Encoder:
        with self.data.tracker.phase("loading"):
            encoder = Encoder.pretrained(self.backbone, self.hparams["pooling"], dropout=self.hparams["dropout"])
        inputs = self.data.inputs
        if inputs.dataset.columns.pair:
            encoder.read_pairs(inputs.for_network.minimizer.budget.separator, apart=inputs.task.reads_pairs_apart)
        return encoder

    def _trainable(self, encoder: Encoder) -> Encoder:
        frozen_share = self.frozen_share(self.data.dataset)
        if self.hparams["lora_rank"]:
            encoder.add_lora(self.hparams["lora_rank"])
        elif frozen_share is not None:
            encoder.freeze(frozen_share)
        return encoder

    def _state_likely_time(self) -> None:
        trainer = self.trainer
        inputs = self.data.inputs
        epochs = float(trainer.max_epochs) if trainer.max_epochs and trainer.max_epochs > 0 else math.inf
        if trainer.max_steps >= 0:
            rows_a_step = self.data.batch_size * trainer.world_size * trainer.accumulate_grad_batches
            epochs = min(epochs, trainer.max_steps * rows_a_step / len(inputs.train))
        if math.isinf(epochs):
            return
        frozen_share = 0 if self.hparams["lora_rank"] else self.frozen_share(self.data.dataset) or 0
        self.network.to(trainer.strategy.root_device)
        with trainer.precision_plugin.forward_context():
            inform(likely_time(self.network.encoder, inputs, epochs, 1 - frozen_share, trainer.world_size))
        self.network.train()  # the timing left the encoder in eval mode

    def _start_head(self, earlier: Network | None) -> None:
        """Start it from the earlier network's head, or else from a probe."""
        with self.data.tracker.phase("probe"):
            self.network.to(self.trainer.strategy.root_device)
            if earlier:
                head = torch.vstack([earlier.head.weight.T, earlier.head.bias]).detach().numpy()
                self._probe = extended_head(head, self.network.encoder, self.data.inputs)
            else:
                self._probe = fit_probe(self.network.encoder, self.data.inputs)
            weights = torch.tensor(self._probe.weights)
            self.network.head.load_state_dict({"weight": weights[:-1].T, "bias": weights[-1]})
            self.network.train()  # the probe left the encoder in eval mode

    def _default_encoder_rate(self) -> float:
        if self.hparams["lora_rank"]:
            rate = _LORA_RATE
        elif self.network.encoder.width <= _WIDEST_NARROW_ENCODER:
            rate = _NARROW_ENCODER_RATE
        else:
            rate = _WIDE_ENCODER_RATE
        return rate / 2 if _reads_pairs_together(self.data.dataset) else rate

    def _log_metrics(self, split: str) -> None:
        task = self.data.inputs.task
        # The reshaping restores the axis that torchmetrics drops where there is only one row.
        target_shape = task.targets([]).shape[1:]
        is_counted = _drained(self.counted).reshape(-1) > 0
        scores = _drained(self.outputs).reshape(-1, task.width)[is_counted]
        targets = _drained(self.targets).reshape(-1, *target_shape)[is_counted]
        if len(scores):
            metrics = task.training_metrics(scores, targets) | {"rows": float(len(scores))}
            self.log_dict({f"{split}/{name}": value for name, value in metrics.items()})

    def _logits_in_training(self, token_ids: list[list[int]]) -> np.ndarray:
        """Score rows between two training steps, and go back into training mode."""
        logits = batched_logits(self, token_ids, self.network.encoder.pad_id)
        self.train()
        return logits

    def _trained_network(self) -> TrainedNetwork:
        self.to(self.trainer.strategy.root_device, torch.float32)
        is_customised = self._is_customised()
        early_stop = self._callback(StopIfNeedless)
        return TrainedNetwork(
            backend=self._traced() if is_customised else self.network,
            training_vectors=None if is_customised else self._training_vectors(),  # a traced module gives no vectors
            frozen_vectors=self._probe.frozen_vectors if self._probe else None,
            calibrate=self.hparams["calibrate"],
            stopped_early=early_stop is not None and early_stop.stopped,
        )

    def _training_vectors(self) -> TrainingVectors | None:
        """Return the vectors that training kept, or new ones of the same rows if an earlier epoch's weights ship."""
        keeper = self._callback(KeepVectors)
        kept = keeper.training_vectors() if keeper else None
        best_weights = self._callback(BestWeights)
        if kept is None or best_weights is None or not best_weights.are_older_than(self.trainer.global_step):
            return kept
        token_ids = self.data.inputs.for_network.train.token_ids
        encoder = self.network.encoder
        with self.data.tracker.phase("calibration"):
            vectors = batched_logits(encoder, [token_ids[row] for row in kept.rows.tolist()], encoder.pad_id)
        return TrainingVectors(kept.rows, vectors)

    def _callback(self, kind: type[_Callback]) -> _Callback | None:
        """Return the trainer's callback of this class. A subclass's `configure_callbacks` may have left it out."""
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return next((callback for callback in reversed(callbacks) if isinstance(callback, kind)), None)

    def _is_customised(self) -> bool:
        """Say whether this module computes something that a saved `Network` would not."""
        network = self.network
        parts = (network, network.encoder, network.dropout, network.head)
        has_usual_parts = [type(part) for part in parts] == [Network, Encoder, nn.Dropout, nn.Linear]
        if type(self).forward is not TextClassifier.forward or not has_usual_parts or network.head.bias is None:
            return True
        return any(part._forward_hooks or part._forward_pre_hooks for part in (self, *parts))

    def _traced(self) -> OnnxNetwork:
        """Return this module as an ONNX graph. A copy is traced, since tracing changes its attention and its device."""
        module = copy.deepcopy(self)
        module.trainer = self.trainer
        try:
            return to_onnx(module, module.network.encoder, self.data.inputs.for_network.minimizer.budget)
        except NotExportable as error:
            raise TextpareError(
                f"A model folder holds no code, so {type(self).__name__} is saved as an ONNX graph, and it cannot "
                f"be: {error}. Let its `forward` use only tensor operations on its two arguments."
            ) from error


def _reads_pairs_together(dataset: Dataset) -> bool:
    """Say whether the encoder reads a pair's two texts at once, and so must learn to match them."""
    return bool(dataset.columns.pair) and not TASKS[dataset.task].reads_pairs_apart


def _with_gradients_weighed(scores: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Return the same scores, with each row's gradient times its weight. So any `compute_loss` weighs the rows."""
    constant = scores.detach()
    return constant + weights[:, None] * (scores - constant)


def _drained(gathered: CatMetric) -> np.ndarray:
    """Return the values that all the processes have gathered, and start afresh."""
    values = gathered.compute().cpu().numpy()
    gathered.reset()
    return values
