"""A saved network that is built only when a row needs it, since that means importing torch or onnxruntime."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from textpare.classifier.onnx_network import FILE, OnnxNetwork
from textpare.networks.device import chosen_accelerator
from textpare.runs.model_folder import readable


class NetworkBackend(Protocol):
    """The torch network, or its export."""

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray: ...

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        """The logits, and the encoder's vectors where the graph has them."""

    def save(self, folder: Path) -> None: ...


class StoredNetwork:
    """It reads its files at once, so that the folder may go."""

    def __init__(self, folder: Path, width: int) -> None:
        self.folder, self.width, self.is_onnx = folder, width, (folder / FILE).is_file()
        self._accelerator = chosen_accelerator()
        self._content: dict[str, bytes] | NetworkBackend = {
            file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()
        }

    def built(self) -> NetworkBackend:
        if isinstance(content := self._content, dict):
            with readable(self.folder.parent):
                if self.is_onnx:
                    content = OnnxNetwork(content)
                else:
                    from textpare.networks.network import Network

                    content = Network.from_files(content, self.width, self._accelerator)
            self._content = content
        return content

    def logits(self, rows: Iterable[Sequence[int]]) -> np.ndarray:
        return self.built().logits(rows)

    def outputs(self, rows: Iterable[Sequence[int]]) -> tuple[np.ndarray, np.ndarray | None]:
        return self.built().outputs(rows)

    def save(self, folder: Path) -> None:
        self.built().save(folder)
