"""Writing a classifier's network as ONNX, and checking it against the torch model on raw texts."""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from textpare.classifier.model import MinimizedClassifier
from textpare.classifier.onnx_network import FILE, OnnxNetwork
from textpare.classifier.stored_network import StoredNetwork
from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.errors import TextpareError, first_line
from textpare.networks.encoder import Encoder, pad
from textpare.networks.network import Network, WithVectors, batched_logits
from textpare.tasks.task import Task
from textpare.text.budget import Budget

_TOLERANCE = 1e-3  # in a logit
_WORDS = "The committee met on Monday, and its report on prices, schools and the harvest came out a week later. "
_BUILT_IN = ["", "No.", _WORDS, 2 * _WORDS, 40 * _WORDS]
_INPUTS = ["input_ids", "attention_mask"]


class NotExportable(Exception):
    """Neither of torch's exporters gives a graph with the network's answers."""


def export(
    model: MinimizedClassifier, rows: Sequence[Example], *, int8: bool
) -> tuple[MinimizedClassifier, dict[str, float]]:
    """The model on an ONNX network, and how it compares with the original on these rows, all sent to it."""
    exported = model
    if second := model.second:
        exact = second.network.built() if isinstance(second.network, StoredNetwork) else second.network
        if isinstance(exact, Network):
            exact.bf16 = False
            try:
                exact = to_onnx(exact, exact.encoder, second.minimizer.budget)
            except NotExportable as error:
                raise TextpareError(
                    f"This backbone does not export to ONNX: {error}. The run folder still predicts."
                ) from error
        assert isinstance(exact, OnnxNetwork)
        exported = replace(model, second=replace(second, network=_quantized(exact) if int8 else exact))
    texts = [row.input for row in rows] or [(text, text) if model.columns.pair else text for text in _BUILT_IN]
    exported.columns = model.columns
    return exported, _compared(
        model.task, rows, model.predict(texts, cascade=False), exported.predict(texts, cascade=False)
    )


def to_onnx(network: torch.nn.Module, encoder: Encoder, budget: Budget) -> OnnxNetwork:
    """Tracing takes seconds, and torch.export, which torch means to keep, far longer; so that comes second."""
    sides = 1 if encoder.separator is None else 2
    ids = budget.encode([(budget.head(text, budget.room_for(sides) // sides),) * sides for text in _BUILT_IN])
    wanted, padded = batched_logits(network.cpu(), ids, encoder.pad_id), pad(ids, encoder.pad_id)
    with _quiet():
        encoder.model.set_attn_implementation("eager")  # the fused kernel is traced into more operations
    for dynamo in (False, True):
        try:
            with tempfile.TemporaryDirectory() as folder:
                _write(network, pad(ids[1:3], encoder.pad_id), Path(folder, FILE), dynamo)
                found = OnnxNetwork.load(Path(folder))
            together = found.session.run(None, {name: tensor.numpy() for name, tensor in padded.items()})[0]
            if (gap := np.abs(np.stack([found.logits(ids), together]) - wanted).max()) <= _TOLERANCE:
                return found
            cause = f"its logits differ from torch's by {gap:.3g}"
        except Exception as error:  # the exporters and onnxruntime share no base class
            cause = first_line(error)
    raise NotExportable(cause)


def _write(network: torch.nn.Module, example: dict[str, torch.Tensor], file: Path, dynamo: bool) -> None:
    axes, outputs = {0: "rows", 1: "tokens"}, ["logits"]
    if type(network) is Network:
        network, outputs = WithVectors(network).eval(), ["logits", "vectors"]
    with _quiet():
        torch.onnx.export(
            network,
            tuple(example[name] for name in _INPUTS),
            file,
            input_names=_INPUTS,
            output_names=outputs,
            dynamo=dynamo,
            opset_version=18,
            dynamic_axes=None if dynamo else dict.fromkeys(_INPUTS, axes) | {name: {0: "rows"} for name in outputs},
            dynamic_shapes=(axes, axes) if dynamo else None,
        )


def _quantized(exact: OnnxNetwork) -> OnnxNetwork:
    """Weights of seven bits, since full ones overflow the 16-bit sums of a CPU without VNNI. The head stays exact."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as folder, _quiet():
        exact.save(Path(source, "exact"))
        quantize_dynamic(
            Path(source, "exact", FILE), Path(folder, FILE), ["MatMul", "Gather"], per_channel=True, reduce_range=True
        )
        return OnnxNetwork.load(Path(folder))


def _compared(
    task: Task, rows: Sequence[Example], original: list[Prediction], exported: list[Prediction]
) -> dict[str, float]:
    """A score is the same, or right, within a tenth of its range, and its gap is in standard deviations."""
    answers = {"torch": [one.prediction for one in original], "onnx": [one.prediction for one in exported]}
    before, after = (
        np.array([list(one.probabilities.values()) for one in found]) if task.labels else task.targets(answers[name])
        for name, found in (("torch", original), ("onnx", exported))
    )
    report = {
        "texts": len(before),
        "same_prediction": float(task.is_right(*answers.values()).mean()),
        "largest_probability_gap": float(np.abs(before - after).max()),
    }
    for name, found in answers.items() if rows else ():
        report[f"{name}_accuracy"] = float(task.is_right([row.label for row in rows], found).mean())
    return report


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of every branch that they trace, and the check after them is what counts."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
