"""What a model keeps of the rows of its fit, for `monitor` and `serve` to compare new rows with."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.data.known_words import KnownWords
from textpare.runs.model_folder import REFERENCE

_SCORES = "scores"


@dataclass(frozen=True)
class Reference:
    """The fit's rows, without their texts.

    Attributes:
        words: Those of the training and validation rows.
        scores: The model's `quick_scores` of a sample of held-out rows, if it has any.
    """

    words: KnownWords
    scores: np.ndarray | None

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(value) for name, value in asdict(self.words).items()}
        if self.scores is not None:
            arrays[_SCORES] = np.ascontiguousarray(self.scores)
        save_file(arrays, folder / REFERENCE)

    @classmethod
    def load(cls, folder: Path) -> "Reference | None":
        if not (folder / REFERENCE).is_file():
            return None
        arrays = load_file(folder / REFERENCE)
        numbers = {name: arrays[name].item() for name in ("threshold", "unfamiliar_share", "row_count")}
        return cls(KnownWords(arrays["hashes"], arrays["shares"], **numbers), arrays.get(_SCORES))
