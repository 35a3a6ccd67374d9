"""The linear teacher, which reads whole texts. It is the baseline, the source of evidence and the first stage."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import sparse

from textpare.data.example import same_text_key
from textpare.linear import solvers
from textpare.linear.blend import Blend
from textpare.linear.ngrams import Vocabulary
from textpare.linear.static import StaticVectors
from textpare.storage import read_json, write_json
from textpare.text.splitting import SplitTexts

FOLDS = 5
STATIC = "static"


def fold_of(text: str) -> int:
    """A row's fold comes from its text alone, so copies of a text share a fold and no label moves a row."""
    return zlib.crc32(same_text_key(text)) % FOLDS


@dataclass(frozen=True)
class CrossFit:
    """For each fold, the evidence weights of a teacher that never saw it. A fold with nothing to pare has none."""

    weights: dict[int, np.ndarray]


@dataclass(frozen=True)
class Teacher:
    """A mix of linear members: `static` on a text's static vector, and the rest on its n-grams. The member `svm`
    alone is the linear baseline."""

    vocabulary: Vocabulary
    members: dict[str, np.ndarray]
    mix: Blend
    static: StaticVectors | None = None

    @property
    def evidence_weights(self) -> np.ndarray:
        return self.members["nbsvm"]

    def scores(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """The scores of `linear` and, unless this is the baseline only, of `teacher`."""
        split = SplitTexts.of(texts)
        return self.scores_of(self.vocabulary.transform(split), self.static.transform(split) if self.static else None)

    def scores_of(self, rows: sparse.csr_matrix, vectors: np.ndarray | None = None) -> dict[str, np.ndarray]:
        found = {name: solvers.scores(vectors if name == STATIC else rows, one) for name, one in self.members.items()}
        return {"linear": found["svm"]} | ({"teacher": self.mix.scores(found)} if len(found) > 1 else {})

    def save(self, folder: Path) -> None:
        folder.mkdir()
        arrays = {"keys": self.vocabulary.keys, "idf": self.vocabulary.idf} | self.members
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / "teacher.safetensors")
        write_json(folder / "teacher.json", {"mix": self.mix.weights})
        if self.static:
            self.static.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Teacher":
        arrays = load_file(folder / "teacher.safetensors")
        vocabulary = Vocabulary(arrays.pop("keys"), arrays.pop("idf"))
        static = StaticVectors.load(folder) if STATIC in arrays else None
        return cls(vocabulary, arrays, Blend(read_json(folder / "teacher.json")["mix"]), static)
