"""The linear model: a blend of a few linear classifiers that read whole texts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.cascade.blend import Blend, Scores
from textpare.data.batch import Batch
from textpare.linear.features import SIMILARITY, STATIC, features_of, member_scores
from textpare.linear.ngrams import Vocabulary
from textpare.linear.static import StaticVectors
from textpare.storage import read_json, write_json

# The names of its two scores, as the metric keys and stored models spell them. Mind that "linear" is here the baseline
# alone, while the cascade's *stage* called "linear" answers with the whole model, "teacher".
TFIDF_BASELINE = "linear"
LINEAR_MODEL = "teacher"


@dataclass(frozen=True)
class LinearEnsemble:
    """Linear classifiers, its *members*, and their blend. With one member it is only the TF-IDF baseline.

    Attributes:
        vocabulary: The n-grams.
        members: Each member's weights, of shape (features + 1, width). One that is named after a kind of dense
            features reads those. The others read n-grams, and are named after their solvers.
        blend: The members' weights in the sum.
        static: The static vectors, if it has any.
    """

    vocabulary: Vocabulary
    members: dict[str, np.ndarray]
    blend: Blend
    static: StaticVectors | None = None

    @property
    def is_baseline_only(self) -> bool:
        return len(self.members) == 1

    @property
    def evidence_weights(self) -> np.ndarray:
        """The weights of the member that the recipe `evidence` chooses words by."""
        return self.members["nbsvm" if "nbsvm" in self.members else "ridge"]

    def scores(self, batch: Batch) -> dict[str, np.ndarray]:
        """Return the TF-IDF baseline's scores and, unless it is only that, the whole model's."""
        if not len(batch):
            return self.combined({name: weights[:0] for name, weights in self.members.items()})
        reads_static = STATIC in self.members or SIMILARITY in self.members
        features = features_of(batch, self.vocabulary, self.static if reads_static else None)
        return self.combined(member_scores(self.members, features))

    def combined(self, by_member: Scores) -> dict[str, np.ndarray]:
        """Return what `scores` does, from each member's scores."""
        scores = {TFIDF_BASELINE: by_member["svm" if "svm" in by_member else "ridge"]}
        if not self.is_baseline_only:
            scores[LINEAR_MODEL] = self.blend.scores(by_member)
        return scores

    def save(self, folder: Path) -> None:
        folder.mkdir()
        arrays = {"keys": self.vocabulary.keys, "idf": self.vocabulary.idf} | self.members
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / "teacher.safetensors")
        write_json(folder / "teacher.json", {"mix": self.blend.weights, "offsets": self.blend.offsets})
        if self.static:
            self.static.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "LinearEnsemble":
        arrays = load_file(folder / "teacher.safetensors")
        vocabulary = Vocabulary(arrays.pop("keys"), arrays.pop("idf"))
        settings = read_json(folder / "teacher.json")
        blend = Blend(settings["mix"], settings.get("offsets", (0.0,)))
        return cls(vocabulary, arrays, blend, StaticVectors.load(folder))
