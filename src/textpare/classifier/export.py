"""Writing a classifier's network as ONNX, and checking it against the torch model on raw texts."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from textpare.data.example import Example
from textpare.errors import TextpareError
from textpare.errors import first_line
from textpare.classifier.model import MinimizedClassifier
from textpare.networks.encoder import pad
from textpare.classifier.onnx_network import FILE
from textpare.classifier.onnx_network import OnnxNetwork
from textpare.networks.network import Network
from textpare.data.prediction import Prediction

_TOLERANCE = 1e-3  # in a logit
_WORDS = "The committee met on Monday, and its report on prices, schools and the harvest came out a week later. "
_BUILT_IN = ["", "No.", _WORDS, 2 * _WORDS, 40 * _WORDS]
_INPUTS = ["input_ids", "attention_mask"]


def export(
    model: MinimizedClassifier, rows: Sequence[Example], scratch: Path, *, int8: bool
) -> tuple[MinimizedClassifier, dict[str, float]]:
    """The model on an ONNX network that lies in `scratch`, and how it compares with the original on these rows."""
    assert isinstance(model.network, Network)
    exact = _exact(model, model.network.cpu().eval(), scratch)
    exported = replace(model, network=_quantized(exact, scratch / "int8") if int8 else exact)
    texts = [row.text for row in rows] or _BUILT_IN
    return exported, _compared(rows, model.predict(texts), exported.predict(texts))


def _exact(model: MinimizedClassifier, network: Network, scratch: Path) -> OnnxNetwork:
    """Tracing takes seconds, and torch.export, which torch means to keep, far longer; so that comes second."""
    ids = model.minimizer.budget.encode(model.minimizer.pare(_BUILT_IN))
    wanted, padded = network.logits(ids), pad(ids, network.encoder.pad_id)
    with _quiet():
        network.encoder.model.set_attn_implementation("eager")  # the fused kernel is traced into more operations
    for dynamo in (False, True):
        (folder := scratch / f"fp32-{dynamo}").mkdir()
        try:
            _write(network, pad(ids[1:3], network.encoder.pad_id), folder / FILE, dynamo)
            found = OnnxNetwork(folder / FILE, len(model.labels))
            together = found.session.run(None, {name: tensor.numpy() for name, tensor in padded.items()})[0]
            if (gap := np.abs(np.stack([found.logits(ids), together]) - wanted).max()) <= _TOLERANCE:
                return found
            cause = f"its logits differ from torch's by {gap:.3g}"
        except Exception as error:  # the exporters and onnxruntime share no base class
            cause = first_line(error)
    raise TextpareError(f"This backbone does not export to ONNX: {cause}. The run folder still predicts.")


def _write(network: Network, example: dict[str, torch.Tensor], file: Path, dynamo: bool) -> None:
    axes = {0: "rows", 1: "tokens"}
    with _quiet():
        torch.onnx.export(
            network,
            tuple(example[name] for name in _INPUTS),
            file,
            input_names=_INPUTS,
            output_names=["logits"],
            dynamo=dynamo,
            opset_version=18,
            dynamic_axes=None if dynamo else dict.fromkeys(_INPUTS, axes) | {"logits": {0: "rows"}},
            dynamic_shapes=(axes, axes) if dynamo else None,
        )


def _quantized(exact: OnnxNetwork, folder: Path) -> OnnxNetwork:
    """Weights of seven bits, since full ones overflow the 16-bit sums of a CPU without VNNI. The head stays exact."""
    from onnxruntime.quantization import quantize_dynamic

    folder.mkdir()
    with _quiet():
        quantize_dynamic(exact.file, folder / FILE, ["MatMul"], per_channel=True, reduce_range=True)
    return OnnxNetwork(folder / FILE, exact.classes)


def _compared(rows: Sequence[Example], original: list[Prediction], exported: list[Prediction]) -> dict[str, float]:
    before, after = (np.array([list(one.probabilities.values()) for one in found]) for found in (original, exported))
    report = {
        "texts": len(before),
        "same_prediction": float(np.mean(before.argmax(axis=1) == after.argmax(axis=1))),
        "largest_probability_gap": float(np.abs(before - after).max()),
    }
    if rows:
        for name, found in (("torch", original), ("onnx", exported)):
            report[f"{name}_accuracy"] = float(
                np.mean([one.prediction == row.label for one, row in zip(found, rows, strict=True)])
            )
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
