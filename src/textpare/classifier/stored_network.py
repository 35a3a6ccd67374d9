"""A saved network that is built only when a row needs it, since that means importing torch or onnxruntime."""

import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from textpare.classifier.onnx_network import GRAPH_FILE, OnnxNetwork
from textpare.networks.device import chosen_accelerator
from textpare.runs.model_folder import readable
from textpare.storage import saved_files


class NetworkBackend(Protocol):
    """What runs a network on rows of token ids: torch, or onnxruntime."""

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        """Return the logits, of shape (rows, width)."""

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the logits and, where the network has them, its encoder's vectors."""

    def save(self, folder: Path) -> None: ...


class StoredNetwork:
    """A `NetworkBackend` from the content of a saved network's files, so that their folder may go."""

    def __init__(self, files: dict[str, bytes], width: int, model_folder: Path = Path()) -> None:
        self.model_folder = model_folder  # for messages
        self.width = width
        self.is_onnx = GRAPH_FILE in files
        self._accelerator = chosen_accelerator()
        self._files_or_backend: dict[str, bytes] | NetworkBackend = files
        self._building = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the files, and no tensors, so that it opens on a machine without this one's GPU."""
        return StoredNetwork, (self.files, self.width, self.model_folder)

    def built(self) -> NetworkBackend:
        with self._building:
            if isinstance(self._files_or_backend, dict):
                with readable(self.model_folder):
                    self._files_or_backend = self._build(self._files_or_backend)
            return self._files_or_backend

    @property
    def files(self) -> dict[str, bytes]:
        return self._files_or_backend if isinstance(self._files_or_backend, dict) else saved_files(self.save)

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
