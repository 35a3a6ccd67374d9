"""The linear teacher, which reads whole texts. It is the baseline, the source of evidence and the first stage."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.data.example import same_text_key
from textpare.linear.blend import Blend
from textpare.linear.features import LIKENESS, NGRAMS, STATIC, Batch, Features, features_of, linear_scores
from textpare.linear.ngrams import Vocabulary
from textpare.linear.static import StaticVectors
from textpare.storage import read_json, write_json

FOLDS = 5


def fold_of(text: str, group: bytes | None = None) -> int:
    """A row's fold comes from its group or else its text, so that copies share a fold and no label moves a row."""
    return zlib.crc32(group or same_text_key(text)) % FOLDS


@dataclass(frozen=True)
class CrossFit:
    """For each fold, the evidence weights of a teacher that never saw it. A fold with nothing to minimize has none.
    `groups` has those of the texts that are in one."""

    weights: dict[int, np.ndarray]
    groups: dict[str, bytes]

    def fold(self, text: str) -> int:
        return fold_of(text, self.groups.get(text))


@dataclass(frozen=True)
class LinearEnsemble:
    """A mix of linear members. Those named `static` and `likeness` read the features of that name, and the rest
    n-grams. The member `svm` or `ridge` alone is the linear baseline."""

    vocabulary: Vocabulary
    members: dict[str, np.ndarray]
    mix: Blend
    static: StaticVectors | None = None

    @property
    def evidence_weights(self) -> np.ndarray:
        return self.members["nbsvm" if "nbsvm" in self.members else "ridge"]

    def scores(self, rows: Batch | Sequence[str]) -> dict[str, np.ndarray]:
        """The scores of `linear` and, unless this is the baseline only, of `teacher`."""
        batch = Batch.of(rows)
        if not len(batch):
            return dict.fromkeys(["linear", "teacher"][: len(self.members)], next(iter(self.members.values()))[:0])
        wanted = STATIC in self.members or LIKENESS in self.members
        return self.scores_of(features_of(batch, self.vocabulary, self.static if wanted else None))

    def scores_of(self, features: Features) -> dict[str, np.ndarray]:
        found = {name: linear_scores(features.get(name, features[NGRAMS]), one) for name, one in self.members.items()}
        baseline = found["svm" if "svm" in found else "ridge"]
        return {"linear": baseline} | ({"teacher": self.mix.scores(found)} if len(found) > 1 else {})

    def save(self, folder: Path) -> None:
        folder.mkdir()
        arrays = {"keys": self.vocabulary.keys, "idf": self.vocabulary.idf} | self.members
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / "teacher.safetensors")
        write_json(folder / "teacher.json", {"mix": self.mix.weights, "offsets": self.mix.offsets})
        if self.static:
            self.static.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "LinearEnsemble":
        arrays = load_file(folder / "teacher.safetensors")
        vocabulary = Vocabulary(arrays.pop("keys"), arrays.pop("idf"))
        saved = read_json(folder / "teacher.json")
        return cls(vocabulary, arrays, Blend(saved["mix"], saved.get("offsets", (0.0,))), StaticVectors.load(folder))
