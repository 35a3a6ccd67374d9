"""A saved network that is built only when a row needs it, since that means importing torch or onnxruntime."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from textpare.classifier.onnx_network import GRAPH_FILE, OnnxNetwork, read_files
from textpare.networks.device import chosen_accelerator
from textpare.runs.model_folder import readable


class NetworkBackend(Protocol):
    """What runs a network on rows of token ids: torch, or onnxruntime."""

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        """Return the logits, of shape (rows, width)."""

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the logits and, where the network has them, its encoder's vectors."""

    def save(self, folder: Path) -> None: ...


class StoredNetwork:
    """A `NetworkBackend` from a model folder. It reads its files at once, so that the folder may go."""

    def __init__(self, folder: Path, width: int) -> None:
        self.folder = folder
        self.width = width
        self.is_onnx = (folder / GRAPH_FILE).is_file()
        self._accelerator = chosen_accelerator()
        self._files_or_backend: dict[str, bytes] | NetworkBackend = read_files(folder)

    def built(self) -> NetworkBackend:
        files_or_backend = self._files_or_backend
        if not isinstance(files_or_backend, dict):
            return files_or_backend
        with readable(self.folder.parent):
            backend = self._build(files_or_backend)
        self._files_or_backend = backend
        return backend

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        return self.built().logits(rows)

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        return self.built().outputs(rows)

    def save(self, folder: Path) -> None:
        self.built().save(folder)

    def _build(self, files: dict[str, bytes]) -> NetworkBackend:
        if self.is_onnx:
            return OnnxNetwork(files)
        from textpare.networks.network import Network

        return Network.from_files(files, self.width, self._accelerator)
