"""The linear model: a blend of a few linear classifiers that read whole texts."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from textpare.cascade.blend import Blend, Scores
from textpare.data.batch import Batch
from textpare.linear.characters import CharacterVocabulary
from textpare.linear.features import (
    CHARACTERS,
    SIMILARITY,
    STATIC,
    character_member,
    features_of,
    kind_read_by,
    linear_scores,
)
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
        vocabulary: The word n-grams.
        members: Each member's weights, of shape (features + 1, width). Its name says what it reads.
        blend: The members' weights in the sum.
        static: The static vectors, if it has any.
        characters: The character n-grams, if a member reads them.
        has_character_baseline: Whether the TF-IDF baseline reads those, and not words.
    """

    vocabulary: Vocabulary
    members: dict[str, np.ndarray]
    blend: Blend
    static: StaticVectors | None = None
    characters: CharacterVocabulary | None = None
    has_character_baseline: bool = False

    def __getstate__(self) -> dict[str, object]:
        """Pickle the fields alone, without what is cached on first use."""
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    @property
    def is_baseline_only(self) -> bool:
        return len(self.members) == 1

    @property
    def baseline_member(self) -> str:
        solver = "svm" if "svm" in self.members else "ridge"
        return character_member(solver) if self.has_character_baseline else solver

    @cached_property
    def mixed_weights(self) -> dict[str, np.ndarray]:
        """By kind of features, the blend of the weights of the members that read it. Unused kinds are left out."""
        mixed: dict[str, np.ndarray] = {}
        for name, blend_weight in self.blend.weights.items():
            kind = kind_read_by(name)
            if blend_weight:
                mixed[kind] = mixed.get(kind, 0) + np.float32(blend_weight) * self.members[name]
        return mixed

    @property
    def evidence_weights(self) -> np.ndarray:
        """The weights of the member that the recipe `evidence` chooses words by."""
        return self.members["nbsvm" if "nbsvm" in self.members else "ridge"]

    def scores(self, batch: Batch, *, with_baseline: bool = True) -> dict[str, np.ndarray]:
        """Return the TF-IDF baseline's scores, if asked, and the whole model's, unless it is only that baseline."""
        if not len(batch):
            return self.combined({name: weights[:0] for name, weights in self.members.items()})
        reads_static = STATIC in self.mixed_weights or SIMILARITY in self.members
        reads_characters = CHARACTERS in self.mixed_weights or (with_baseline and self.has_character_baseline)
        static = self.static if reads_static else None
        features = features_of(batch, self.vocabulary, static, self.characters if reads_characters else None)

        scores = {}
        baseline_weights = self.members[self.baseline_member]
        if with_baseline:
            scores[TFIDF_BASELINE] = linear_scores(features[kind_read_by(self.baseline_member)], baseline_weights)
        if not self.is_baseline_only:
            total = np.full((len(batch), baseline_weights.shape[1]), self.blend.offsets, np.float32)
            for kind, weights in self.mixed_weights.items():
                total += linear_scores(features[kind], weights)
            scores[LINEAR_MODEL] = total
        return scores

    def combined(self, by_member: Scores) -> dict[str, np.ndarray]:
        """Return what `scores` does, from each member's scores."""
        scores = {TFIDF_BASELINE: by_member[self.baseline_member]}
        if not self.is_baseline_only:
            scores[LINEAR_MODEL] = self.blend.scores(by_member)
        return scores

    def save(self, folder: Path) -> None:
        folder.mkdir()
        arrays = {"keys": self.vocabulary.keys, "idf": self.vocabulary.idf} | self.members
        if self.characters:
            arrays |= {"character_keys": self.characters.keys, "character_idf": self.characters.idf}
        save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, folder / "teacher.safetensors")
        settings = {"mix": self.blend.weights, "offsets": self.blend.offsets}
        write_json(folder / "teacher.json", settings | {"character_baseline": self.has_character_baseline})
        if self.static:
            self.static.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "LinearEnsemble":
        arrays = load_file(folder / "teacher.safetensors")
        vocabulary = Vocabulary(arrays.pop("keys"), arrays.pop("idf"))
        characters = None
        if "character_keys" in arrays:
            characters = CharacterVocabulary(arrays.pop("character_keys"), arrays.pop("character_idf"))
        settings = read_json(folder / "teacher.json")
        blend = Blend(settings["mix"], settings.get("offsets", (0.0,)))
        static = StaticVectors.load(folder)
        return cls(vocabulary, arrays, blend, static, characters, settings.get("character_baseline", False))
