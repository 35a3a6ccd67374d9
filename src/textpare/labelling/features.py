"""What the labelling loop's model reads of a row, and how alike that makes two rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.feature_kinds import FeatureColumn
from textpare.labelling.column_space import ColumnSpace
from textpare.linear.features import NGRAMS, SIMILARITY, STATIC, features_of, pair_differences
from textpare.linear.ngrams import Vocabulary
from textpare.linear.static import StaticVectors
from textpare.vectors import smoothed, unit

_MOST_NGRAMS = 50_000
# The kernel's parts, beside the n-grams' cosine at a weight of 1. Chosen on validation rows of four datasets.
_EMBEDDING_WEIGHT = 2.0
_EMBEDDING_SHARPNESS = 2.5
STATIC_WEIGHT = 0.3
_SIMILARITY_WEIGHT = 0.3
_BIAS_WEIGHT = 0.3
_COLUMN_WEIGHT = 1.0  # on two tables 3 did a point better, but would let useless columns drown the text


@dataclass(frozen=True)
class RowFeatures:
    """Matrices with a line for each row.

    Attributes:
        batch: The rows.
        positions: Unit vectors, centred on the pile, by which rows are near each other or far apart.
        vectors: Unit vectors for the model: a text's position, smoothed, or how a pair's two texts differ.
        ngrams: TF-IDF.
        dense: A text's static vector, or measures of how alike a pair's texts are. They are centred and weighted.
        columns: The feature columns, weighted.
    """

    batch: Batch
    positions: np.ndarray
    vectors: np.ndarray
    ngrams: sparse.csr_matrix
    dense: np.ndarray
    columns: sparse.csr_matrix

    def __len__(self) -> int:
        return len(self.batch)

    def take(self, indices: np.ndarray) -> "RowFeatures":
        return RowFeatures(
            self.batch.take(indices),
            self.positions[indices],
            self.vectors[indices],
            self.ngrams[indices],
            self.dense[indices],
            self.columns[indices],
        )

    def kernel(self, other: "RowFeatures") -> np.ndarray:
        """Return how alike each of these rows is to each of the others, of shape (rows, other rows)."""
        kernel = _EMBEDDING_WEIGHT * np.exp(_EMBEDDING_SHARPNESS * (self.vectors @ other.vectors.T - 1))
        kernel += (self.ngrams @ other.ngrams.T).toarray()
        kernel += self.dense @ other.dense.T
        if self.columns.shape[1]:
            kernel += (self.columns @ other.columns.T).toarray()
        return kernel + _BIAS_WEIGHT


class FeatureSpace:
    """Turns rows into features. It is fitted on a sample of the pile, without labels."""

    def __init__(
        self,
        sample: Sequence[Example],
        embeddings: np.ndarray,
        static: StaticVectors,
        feature_kinds: Sequence[FeatureColumn] = (),
    ) -> None:
        """`embeddings` are the encoder's, of the sample's rows."""
        batch = Batch.of(sample)
        self.has_pairs = batch.texts_a_row > 1
        self.vocabulary = Vocabulary.fit(batch.texts, _MOST_NGRAMS)
        self.static = static.fitted(batch.texts)
        self._columns = ColumnSpace(sample, feature_kinds, _COLUMN_WEIGHT)
        self._mean_embedding = embeddings.mean(axis=0)
        self._sample_positions = self.positions(embeddings)

        ngrams, dense = self._word_features(batch, embeddings)
        self._mean_dense = dense.mean(axis=0)
        self._dense_scale = np.sqrt(np.float32(STATIC_WEIGHT))
        if self.has_pairs:  # each measure has a scale of its own
            self._dense_scale = np.sqrt(np.float32(_SIMILARITY_WEIGHT)) / dense.std(axis=0).clip(0.01)
        self.sample = self._assembled(batch, embeddings, ngrams, dense)

    def positions(self, embeddings: np.ndarray) -> np.ndarray:
        return unit(embeddings - self._mean_embedding)

    def features(self, rows: Sequence[Example], embeddings: np.ndarray) -> RowFeatures:
        batch = Batch.of(rows)
        ngrams, dense = self._word_features(batch, embeddings)
        return self._assembled(batch, embeddings, ngrams, dense)

    def _assembled(
        self, batch: Batch, embeddings: np.ndarray, ngrams: sparse.csr_matrix, dense: np.ndarray
    ) -> RowFeatures:
        positions = self.positions(embeddings)
        vectors = unit(pair_differences(embeddings)) if self.has_pairs else smoothed(positions, self._sample_positions)
        dense = (dense - self._mean_dense) * self._dense_scale
        return RowFeatures(batch, positions, vectors, ngrams, dense, self._columns.features(batch))

    def _word_features(self, batch: Batch, embeddings: np.ndarray) -> tuple[sparse.csr_matrix, np.ndarray]:
        features = features_of(batch, self.vocabulary, self.static)
        ngrams = features[NGRAMS].to_scipy()
        if not self.has_pairs:
            return ngrams, features[STATIC]
        first, second = np.hsplit(embeddings, 2)
        cosines = (unit(first) * unit(second)).sum(axis=1, keepdims=True)
        return ngrams, np.hstack([features[SIMILARITY], cosines])
