"""A classifier whose network is an ONNX file, run by onnxruntime with no torch, Lightning or transformers."""

import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from joblib import cpu_count

from textpare.context.features import LAYERS
from textpare.context.recipe import Recipe
from textpare.data.streaming import chunks
from textpare.classifier.model import LOCATIONS as LOCATIONS
from textpare.classifier.model import MinimizedClassifier
from textpare.classifier.model import assemble
from textpare.resources import Ledger
from textpare.storage import read_json

FILE = "network.onnx"
_ROWS_A_TASK = 8


class OnnxNetwork:
    """Each core takes whole rows, one at a time. That is as fast as batches are, needs no padding, and makes a row's
    answer independent of its neighbours, with which int8 would otherwise share its scales."""

    def __init__(self, file: Path, classes: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.file, self.classes = file, classes
        slower = ["SkipLayerNormFusion"]  # than the two steps that it fuses
        self.session = onnxruntime.InferenceSession(
            str(file), options, providers=["CPUExecutionProvider"], disabled_optimizers=slower
        )

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        wanted = os.environ.get("OMP_NUM_THREADS", "")
        pool = ThreadPoolExecutor(int(wanted) if wanted.isdecimal() and int(wanted) else cpu_count())
        try:
            found = [row for task in pool.map(self._run, chunks(rows, _ROWS_A_TASK)) for row in task]
        finally:
            pool.shutdown(cancel_futures=True)
        return np.array(found, np.float32).reshape(-1, self.classes)

    def _run(self, rows: list[Sequence[int]]) -> list[np.ndarray]:
        feeds = ({"input_ids": [list(row) or [0]], "attention_mask": [[1] * len(row) or [0]]} for row in rows)
        return [
            self.session.run(None, {name: np.array(ids, np.int64) for name, ids in feed.items()})[0][0]
            for feed in feeds
        ]

    def save(self, folder: Path) -> None:
        shutil.copytree(self.file.parent, folder)


def load(folder: Path, ledger: Ledger, spacy_pipeline: str | None = None) -> MinimizedClassifier:
    if Recipe.parse(read_json(folder / "minimizer" / "minimizer.json")["recipe"]).features & set(LAYERS):
        _import_spacy_alone()
    return assemble(folder, spacy_pipeline, lambda classes: OnnxNetwork(folder / "network" / FILE, classes))


def _import_spacy_alone() -> None:
    """spaCy imports torch wherever that is installed, and its small pipelines have no use for it."""
    if "torch" not in sys.modules:
        sys.modules["torch"] = None  # type: ignore[assignment]
        try:
            import spacy  # noqa: F401
        finally:
            del sys.modules["torch"]
