"""A network as an ONNX file, run by onnxruntime with no torch, Lightning or transformers."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from joblib import cpu_count

from textpare.data.streaming import chunks

FILE = "network.onnx"
_ROWS_A_TASK = 8


class OnnxNetwork:
    """Each core takes whole rows, one at a time. That is as fast as batches are, needs no padding, and makes a row's
    answer independent of its neighbours, with which int8 would otherwise share its scales.

    It holds its `files`, so that it outlives their folder and travels to other processes.
    """

    def __init__(self, files: dict[str, bytes]) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if weights := {name: content for name, content in files.items() if name != FILE}:
            contents = list(weights.values())
            options.add_external_initializers_from_files_in_memory(list(weights), contents, list(map(len, contents)))
        slower = ["SkipLayerNormFusion"]  # than the two steps that it fuses
        self.files = files
        self.session = onnxruntime.InferenceSession(
            files[FILE], options, providers=["CPUExecutionProvider"], disabled_optimizers=slower
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxNetwork, (self.files,)

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        return self.outputs(rows)[0]

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        wanted = os.environ.get("OMP_NUM_THREADS", "")
        pool = ThreadPoolExecutor(int(wanted) if wanted.isdecimal() and int(wanted) else cpu_count())
        try:
            found = [row for task in pool.map(self._run, chunks(rows, _ROWS_A_TASK)) for row in task]
        finally:
            pool.shutdown(cancel_futures=True)
        logits, *vectors = (
            np.concatenate(parts)[: len(found)] for parts in zip(*found or self._run([[]]), strict=True)
        )
        return logits, next(iter(vectors), None)

    def _run(self, rows: list[Sequence[int]]) -> list[list[np.ndarray]]:
        feeds = ({"input_ids": [list(row) or [0]], "attention_mask": [[1] * len(row) or [0]]} for row in rows)
        return [self.session.run(None, {name: np.array(ids, np.int64) for name, ids in feed.items()}) for feed in feeds]

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> "OnnxNetwork":
        return cls({file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()})
