"""`--find`: ranking a whole pile by how likely each row is to have one label, and learning from each answer."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from textpare.data.batch import Batch
from textpare.data.example import Example, TaskName
from textpare.data.feature_kinds import FeatureColumn
from textpare.data.label_sets import TASKS_WITH_NAMED_LABELS, label_names_of
from textpare.data.label_values import label_key, label_texts
from textpare.data.provenance import DIVERSE, LIKELY
from textpare.errors import require
from textpare.labelling.column_space import ColumnSpace
from textpare.labelling.pile import Key, Pile
from textpare.labelling.plan import Lesson, Offer, Plan
from textpare.labelling.stopping import Screening
from textpare.linear.ngrams import Vocabulary
from textpare.linear.static import StaticVectors
from textpare.linear.svm import fit_binary_svm
from textpare.networks.pretrained import DEFAULT_BACKBONE
from textpare.networks.token_table import load_token_table
from textpare.vectors import unit

if TYPE_CHECKING:
    from textpare.networks.embedder import Embedder

_MOST_ROWS = 250_000
_MOST_EMBEDDED_ROWS = 10_000  # some minutes on a CPU; a larger pile gets static vectors
_MOST_NGRAMS = 1_000_000
# The SVM's settings, from simulated screenings of abstracts, tweets and news.
_VECTOR_WEIGHT = 0.3  # of the vectors' cosine, beside the n-grams' at 1
_INVERSE_PENALTY = 0.1
_FOUND_WEIGHT = 5.0  # of all the found rows together, against all the others at 1
_COLUMN_WEIGHT = 1.0  # of the feature columns, against the n-grams
_FEWEST_OTHER_ROWS = 10  # with fewer, random unread rows stand in for more


class _Features(NamedTuple):
    """Any feature columns follow the n-grams, in their matrix."""

    ngrams: sparse.csr_matrix
    vectors: np.ndarray

    def take(self, indices: np.ndarray) -> "_Features":
        return _Features(self.ngrams[indices], self.vectors[indices])

    def followed_by(self, other: "_Features") -> "_Features":
        return _Features(sparse.vstack([self.ngrams, other.ngrams], "csr"), np.vstack([self.vectors, other.vectors]))

    def scores(self, weights: np.ndarray) -> np.ndarray:
        ngram_weights, vector_weights = np.split(weights[:-1], [self.ngrams.shape[1]])
        return self.ngrams @ ngram_weights + self.vectors @ vector_weights + weights[-1]


class Screener:
    """Makes a plan of each lesson, as a `Learner` does. Near-copies are offered too, since each is a row to find."""

    def __init__(
        self,
        rows: Mapping[Key, Example],
        label: str,
        backbone: str | None = None,
        feature_kinds: Sequence[FeatureColumn] = (),
    ) -> None:
        """`rows` are the whole pile's, in its random order."""
        self.rows = rows
        self.label = label
        self.backbone = backbone or DEFAULT_BACKBONE
        self._columns = ColumnSpace(list(rows.values()), feature_kinds, _COLUMN_WEIGHT)
        self._keys = list(rows)
        self._index_by_key = {key: index for index, key in enumerate(rows)}

    @classmethod
    def of(cls, pile: Pile, label: str, task: TaskName, backbone: str | None) -> "Screener":
        require(label.strip(), "--find takes the name of a label.")
        require(task in TASKS_WITH_NAMED_LABELS, "--find is for classes and tags, and these labels are scores.")
        require(
            not pile.random_share, "--find offers the likeliest rows, and no random ones: leave out --random_share."
        )
        require(len(pile.rows) <= _MOST_ROWS, f"--find takes up to {_MOST_ROWS:,} rows. Screen the pile in parts.")
        return cls(pile.examples(pile.order), label, backbone, pile.feature_kinds)

    def progress(self, labelled: Mapping[Key, Example]) -> Screening:
        """`labelled` are in the order in which they were read. Those from outside the pile do not count."""
        read = [row for key, row in labelled.items() if key in self.rows]
        is_found = np.array([self._has_label(row) for row in read], bool)
        is_ranked = np.array([row.is_chosen for row in read], bool)
        return Screening(self.label, is_found, is_ranked, len(self.rows) - len(read))

    def plan(self, lesson: Lesson) -> Plan:
        is_open = np.array([key not in lesson.labelled and key not in lesson.skipped for key in self._keys])
        if any(map(self._has_label, lesson.labelled.values())):
            offers = self._likeliest(self._learn(lesson.labelled), is_open)
        else:
            offers = self._before_first_find(lesson, is_open)
        chosen = list(islice(offers, lesson.count))
        keys = chain(lesson.labelled, lesson.skipped, lesson.next_random, (offer.key for offer in chosen))
        groups = {key: key.encode() for key in keys}
        return Plan(groups, chosen, screening=self.progress(lesson.labelled))

    def _has_label(self, row: Example) -> bool:
        return label_key(self.label) in map(label_key, label_names_of(row))

    def _likeliest(self, scores: np.ndarray, is_open: np.ndarray) -> Iterator[Offer]:
        likeliest_first = np.argsort(-scores, kind="stable")
        return (Offer(self._keys[index], LIKELY) for index in likeliest_first[is_open[likeliest_first]].tolist())

    def _before_first_find(self, lesson: Lesson, is_open: np.ndarray) -> Iterator[Offer]:
        """Yield random rows and, by turns with those, the rows most like the label's name or description.

        The random ones are marked as chosen too. No reserve keeps the likeliest rows among them, so they are no sample.
        """
        random_offers = (Offer(self._keys[index], DIVERSE) for index in np.flatnonzero(is_open).tolist())
        texts = [text for name, text in label_texts([self.label], lesson.descriptions) if name == self.label]
        if not texts or next(iter(self.rows.values())).text_pair is not None:
            yield from random_offers
            return
        name = self._features([Example(". ".join(texts))])
        weights = np.concatenate([name.ngrams.toarray()[0], name.vectors[0], [0]])
        offered = set()
        for pair in zip(self._likeliest(self._pile.scores(weights), is_open), random_offers, strict=True):
            for offer in pair:
                if offer.key not in offered:
                    offered.add(offer.key)
                    yield offer

    def _learn(self, labelled: Mapping[Key, Example]) -> np.ndarray:
        """Return the scores of the pile's rows."""
        read = {self._index_by_key[key]: row for key, row in labelled.items() if key in self.rows}
        outside = [row for key, row in labelled.items() if key not in self.rows]
        is_unread = np.ones(len(self.rows), bool)
        is_unread[list(read)] = False
        rows = [*read.values(), *outside]
        is_found = np.array([self._has_label(row) for row in rows])

        features = self._pile.take(np.array(list(read), int))
        if outside:
            features = features.followed_by(self._features(outside))
        stand_ins = np.flatnonzero(is_unread)[: max(0, _FEWEST_OTHER_ROWS - np.count_nonzero(~is_found))]
        features = features.followed_by(self._pile.take(stand_ins))
        is_found = np.append(is_found, np.zeros(len(stand_ins), bool))

        return self._pile.scores(_fit(features, is_found))

    @cached_property
    def _batch(self) -> Batch:
        return Batch.of(list(self.rows.values())).with_pairs_joined()

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary.fit(self._batch.texts, _MOST_NGRAMS)

    @cached_property
    def _static(self) -> StaticVectors:
        return StaticVectors.of_table(*load_token_table(self.backbone)).fitted(self._batch.texts)

    @cached_property
    def _embedder(self) -> "Embedder":
        from textpare.networks.embedder import Embedder

        return Embedder.as_published(self.backbone)

    @cached_property
    def _pile(self) -> _Features:
        vectors = self._vectors(self._batch)
        self._mean_vector = vectors.mean(axis=0)
        return self._assembled(self._batch, vectors)

    def _features(self, rows: Sequence[Example]) -> _Features:
        """Return the features of rows from outside the pile."""
        _ = self._pile  # on which they are centred
        batch = Batch.of(rows).with_pairs_joined()
        return self._assembled(batch, self._vectors(batch))

    def _vectors(self, batch: Batch) -> np.ndarray:
        if len(self.rows) > _MOST_EMBEDDED_ROWS:
            return self._static.transform(batch.texts)
        return self._embedder.embed(batch.rows, cached=True)

    def _assembled(self, batch: Batch, vectors: np.ndarray) -> _Features:
        weighted = np.sqrt(np.float32(_VECTOR_WEIGHT)) * unit(vectors - self._mean_vector)
        ngrams = self._vocabulary.transform(batch.texts).to_scipy()
        return _Features(sparse.hstack([ngrams, self._columns.features(batch)], "csr"), weighted)


def _fit(features: _Features, is_found: np.ndarray) -> np.ndarray:
    """Return the weights of a linear SVM, with its bias last."""
    matrix = sparse.hstack([features.ngrams, sparse.csr_matrix(features.vectors)], "csr")
    row_weights = np.where(is_found, _FOUND_WEIGHT / max(1, is_found.sum()), 1 / max(1, (~is_found).sum()))
    row_weights *= len(is_found) / (_FOUND_WEIGHT + 1)
    return fit_binary_svm(matrix, np.arange(len(is_found)), is_found, _INVERSE_PENALTY, row_weights=row_weights)
