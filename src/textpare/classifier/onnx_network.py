"""A network as an ONNX file, run by onnxruntime with no torch, Lightning or transformers."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textpare.data.streaming import chunks
from textpare.notices import default_variables
from textpare.storage import read_files
from textpare.threads import in_threads

GRAPH_FILE = "network.onnx"
_ROWS_A_TASK = 8
_FATAL_ERRORS_ONLY = 4  # onnxruntime's log level


class OnnxNetwork:
    """A `NetworkBackend` that holds its files' content, so that it outlives their folder and can be pickled.

    Each core takes whole rows, one at a time. That is as fast as batches are, needs no padding, and makes a row's
    answer independent of the rows beside it, with which int8 would otherwise share its scales.
    """

    def __init__(self, files: dict[str, bytes]) -> None:
        with default_variables({"ORT_DISABLE_TELEMETRY": "1"}):
            import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL_ERRORS_ONLY
        weight_files = [name for name in files if name != GRAPH_FILE]  # a large graph keeps its weights beside it
        if weight_files:
            contents = [files[name] for name in weight_files]
            options.add_external_initializers_from_files_in_memory(weight_files, contents, list(map(len, contents)))
        self.files = files
        self.session = onnxruntime.InferenceSession(
            files[GRAPH_FILE],
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # which is slower than the two steps that it fuses
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxNetwork, (self.files,)

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        logits, _ = self.outputs(rows)
        return logits

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        by_row = [outputs for task in in_threads(self._run, chunks(rows, _ROWS_A_TASK)) for outputs in task]
        if by_row:
            arrays = [np.concatenate(parts) for parts in zip(*by_row, strict=True)]
        else:  # no rows must still have the right widths
            (outputs,) = self._run([[]])
            arrays = [array[:0] for array in outputs]
        return arrays[0], arrays[1] if len(arrays) > 1 else None

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> "OnnxNetwork":
        return cls(read_files(folder))

    def _run(self, rows: list[Sequence[int]]) -> list[list[np.ndarray]]:
        """Return the graph's outputs for each row. An empty row is run as one masked token."""
        results = []
        for row in rows:
            input_ids = np.array([list(row) or [0]], np.int64)
            attention_mask = np.full_like(input_ids, 1 if len(row) else 0)
            results.append(self.session.run(None, {"input_ids": input_ids, "attention_mask": attention_mask}))
        return results
