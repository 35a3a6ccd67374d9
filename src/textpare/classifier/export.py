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
from textpare.classifier.network_scorer import NetworkScorer
from textpare.classifier.onnx_network import GRAPH_FILE, OnnxNetwork
from textpare.classifier.stored_network import NetworkBackend, StoredNetwork
from textpare.data.example import Example
from textpare.data.prediction import Prediction
from textpare.errors import TextpareError, first_line
from textpare.networks.encoder import Encoder, pad
from textpare.networks.network import Network, WithVectors, batched_logits
from textpare.storage import naming_full_disk
from textpare.tasks.predictor import Options
from textpare.tasks.task import Task
from textpare.text.budget import Budget

_LOGIT_TOLERANCE = 1e-3
_SENTENCE = "The committee met on Monday, and its report on prices, schools and the harvest came out a week later. "
_BUILT_IN_TEXTS = ["", "No.", _SENTENCE, 2 * _SENTENCE, 40 * _SENTENCE]  # from empty to past any budget
_INPUTS = ["input_ids", "attention_mask"]


class NotExportable(Exception):
    """Neither of torch's exporters gives a graph with the network's answers."""


def export(
    model: MinimizedClassifier, rows: Sequence[Example], *, int8: bool
) -> tuple[MinimizedClassifier, dict[str, float]]:
    """Return the model with an ONNX network, and how it compares with the original when every row goes to that."""
    exported = model
    if model.network:
        model = _with_backend(model, model.network, _in_full_precision(model.network.backend))
        assert model.network is not None
        onnx_network = _as_onnx(model.network)
        exported = _with_backend(model, model.network, _quantized(onnx_network) if int8 else onnx_network)

    inputs = rows or [Example(text, None, text if model.columns.pair else None) for text in _BUILT_IN_TEXTS]
    before = model.answer(inputs, Options(cascade=False))
    after = exported.answer(inputs, Options(cascade=False))
    return exported, _agreement(model.task, rows, before, after)


def to_onnx(network: torch.nn.Module, encoder: Encoder, budget: Budget) -> OnnxNetwork:
    """Return the first graph that gives the network's logits, for rows alone and padded together.

    Tracing takes seconds. torch.export, which torch means to keep, takes far longer, and so is tried second.
    """
    texts_a_row = 1 if encoder.separator is None else 2
    tokens = budget.room_for(texts_a_row) // texts_a_row
    token_ids = budget.encode([(budget.head(text, tokens),) * texts_a_row for text in _BUILT_IN_TEXTS])
    expected = batched_logits(network.cpu(), token_ids, encoder.pad_id)
    padded = {name: tensor.numpy() for name, tensor in pad(token_ids, encoder.pad_id).items()}
    with _quiet():
        encoder.model.set_attn_implementation("eager")  # the fused kernel is traced into more operations

    for dynamo in (False, True):
        try:
            with naming_full_disk(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
                _write_graph(network, pad(token_ids[1:3], encoder.pad_id), Path(folder, GRAPH_FILE), dynamo)
                graph = OnnxNetwork.load(Path(folder))
            alone = graph.logits(token_ids)
            together = graph.session.run(None, padded)[0]
            gap = np.abs(np.stack([alone, together]) - expected).max()
            if gap <= _LOGIT_TOLERANCE:
                return graph
            cause = f"its logits differ from torch's by {gap:.3g}"
        except OSError:  # such as a full disk, which is no fault of the network
            raise
        except Exception as error:  # the exporters and onnxruntime share no base class
            cause = first_line(error)
    raise NotExportable(cause)


def _with_backend(model: MinimizedClassifier, scorer: NetworkScorer, backend: NetworkBackend) -> MinimizedClassifier:
    return replace(model, cascade=model.cascade.with_scorer(1, replace(scorer, backend=backend)))


def _in_full_precision(backend: NetworkBackend) -> NetworkBackend:
    if isinstance(backend, StoredNetwork):
        backend = backend.built()
    return backend.in_full_precision() if isinstance(backend, Network) else backend


def _as_onnx(scorer: NetworkScorer) -> OnnxNetwork:
    """A network of the user's own is a graph already."""
    if isinstance(scorer.backend, OnnxNetwork):
        return scorer.backend
    assert isinstance(scorer.backend, Network)
    try:
        return to_onnx(scorer.backend, scorer.backend.encoder, scorer.minimizer.budget)
    except NotExportable as error:
        message = f"This backbone does not export to ONNX: {error}. The run folder still predicts."
        raise TextpareError(message) from error


def _write_graph(network: torch.nn.Module, example: dict[str, torch.Tensor], file: Path, dynamo: bool) -> None:
    outputs = ["logits"]
    if type(network) is Network:
        network = WithVectors(network).eval()
        outputs = ["logits", "vectors"]
    input_axes = {0: "rows", 1: "tokens"}
    dynamic_axes = dict.fromkeys(_INPUTS, input_axes) | {name: {0: "rows"} for name in outputs}
    with _quiet():
        torch.onnx.export(
            network,
            tuple(example[name] for name in _INPUTS),
            file,
            input_names=_INPUTS,
            output_names=outputs,
            dynamo=dynamo,
            opset_version=18,
            dynamic_axes=None if dynamo else dynamic_axes,
            dynamic_shapes=(input_axes, input_axes) if dynamo else None,
        )


def _quantized(exact: OnnxNetwork) -> OnnxNetwork:
    """Quantize to seven bits, since eight overflow the 16-bit sums of a CPU without VNNI. The head stays exact."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as folder, _quiet():
        source = Path(scratch, "exact")
        exact.save(source)
        quantize_dynamic(
            source / GRAPH_FILE, Path(folder, GRAPH_FILE), ["MatMul", "Gather"], per_channel=True, reduce_range=True
        )
        return OnnxNetwork.load(Path(folder))


def _agreement(
    task: Task, rows: Sequence[Example], before: list[Prediction], after: list[Prediction]
) -> dict[str, float]:
    """Compare the export's predictions with the original's, and both with the labels if there are `rows`."""
    answers_before = [prediction.prediction for prediction in before]
    answers_after = [prediction.prediction for prediction in after]
    report = {
        "texts": len(before),
        "same_prediction": float(task.is_right(answers_before, answers_after).mean()),
        "largest_probability_gap": float(np.abs(task.numeric_outputs(before) - task.numeric_outputs(after)).max()),
    }
    if rows:
        labels = [row.label for row in rows]
        report["torch_accuracy"] = float(task.is_right(labels, answers_before).mean())
        report["onnx_accuracy"] = float(task.is_right(labels, answers_after).mean())
    return report


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporters, which warn of every branch that they trace. The check after them is what counts."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
