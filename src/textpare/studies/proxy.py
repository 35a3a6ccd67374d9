"""Ranking recipes without fine-tuning: ridge regression on the tokens that the network would read."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from textpare.context.annotation import Annotator
from textpare.context.features import LAYERS, extract
from textpare.context.keywords import Idf
from textpare.context.minimizer import Minimizer
from textpare.context.recipe import EVIDENCE, Part, Recipe
from textpare.data.example import Example
from textpare.linear.features import Batch
from textpare.linear.trainer import LinearTrainer
from textpare.notices import progress, warn
from textpare.tasks.task import Task
from textpare.text.budget import Budget, share
from textpare.text.cleaning import clean

MAX_ROWS = 2_000
_TIMED_ROWS = 32


@dataclass
class Proxy:
    """A row is the TF-IDF of its tokens beside the mean of the backbone's `embeddings` of them, so that the proxy has
    some of the backbone's knowledge of words. Each feature is extracted once, for all recipes."""

    train: Sequence[Example]
    validation: Sequence[Example]
    task: Task
    budget: Budget
    embeddings: np.ndarray
    annotator: Annotator
    share_budget: bool = True
    _layers: dict[str, list[Any]] = field(default_factory=dict)
    _items: dict[str, list[list[str]]] = field(default_factory=dict)
    _tokens: dict[Part, list[list[int]]] = field(default_factory=dict)

    def rank(self, recipes: Sequence[str], deadline: float | None = None) -> dict[str, float]:
        """The task's main metric by recipe, best first. Recipes that spaCy cannot serve by `deadline` are left out."""
        parsed = [Recipe.parse(recipe) for recipe in recipes]
        needed = {LAYERS.get(feature) for recipe in parsed for feature in recipe.features}
        for layer in dict.fromkeys(layer for layer in LAYERS.values() if layer in needed):
            if deadline is None or time.monotonic() + self._seconds_for(layer) < deadline:
                self._layers[layer] = self.annotator.annotate(self._texts, layer, cached=True)
            else:
                warn(f"There is no time to find {layer}, so the recipes that need them are left out. Raise --minutes.")
                parsed = [recipe for recipe in parsed if layer not in map(LAYERS.get, recipe.features)]
        scores = {str(recipe): self._score(self.tokens(recipe)) for recipe in progress(parsed, "Ranking recipes")}
        return dict(sorted(scores.items(), key=lambda item: item[1], reverse=self.task.more_is_better))

    def tokens(self, recipe: Recipe) -> list[list[int]]:
        """Each row's minimized text, without special tokens."""
        if recipe.control or EVIDENCE in recipe.features:
            return self._encode(self._minimize(recipe))
        room, rows = self.budget.room, []
        for row, pieces in enumerate(zip(*map(self._part_tokens, recipe.parts), strict=True)):
            kept = [
                piece
                for at, piece in enumerate(pieces)
                if not (recipe.parts[at].count is None and piece in pieces[:at])
            ]
            shares = share(list(map(len, kept)), room) if self.share_budget else [room] * len(kept)
            joined = [token for piece, tokens in zip(kept, shares, strict=True) for token in piece[:tokens]][:room]
            rows.append(joined or self._encode([self.budget.head(self._texts[row], room)])[0])
        return rows

    @cached_property
    def _texts(self) -> list[str]:
        return [clean(row.whole) for row in (*self.train, *self.validation)]

    @cached_property
    def _targets(self) -> np.ndarray:
        return self.task.targets([row.label for row in self.train])

    def _seconds_for(self, layer: str) -> float:
        sample = self._texts[:_TIMED_ROWS]
        self.annotator.annotate(sample[:1], layer, cached=False)  # loads the pipeline
        start = time.monotonic()
        self.annotator.annotate(sample, layer, cached=True)
        return (time.monotonic() - start) * sum(map(len, self._texts)) / max(1, sum(map(len, sample)))

    def _minimize(self, recipe: Recipe) -> list[str]:
        train, validation = ([row.whole for row in rows] for rows in (self.train, self.validation))
        minimizer, cross_fit = Minimizer(recipe, self.budget, self.share_budget, self.annotator), None
        minimizer.fit(train)
        if EVIDENCE in recipe.features:
            trainer = LinearTrainer(Batch.joined(self.train), self._targets, self.task)
            cross_fit = minimizer.fit_evidence(trainer, trainer.teacher())
        return minimizer.minimize(train, cached=True, cross_fit=cross_fit) + minimizer.minimize(validation, cached=True)

    def _part_tokens(self, part: Part) -> list[list[int]]:
        if part.feature not in self._items:
            idf = Idf.fit(self._texts[: len(self.train)]) if part.feature == "tfidf" else None
            most = Part(part.feature, part.count and self.budget.room)  # an item takes a token or more
            self._items[part.feature] = [
                extract(most, text, {layer: found[row] for layer, found in self._layers.items()}, idf)
                for row, text in enumerate(self._texts)
            ]
        if part not in self._tokens:
            pieces = [" ".join(items[: part.count])[: 20 * self.budget.room] for items in self._items[part.feature]]
            self._tokens[part] = self._encode(pieces)
        return self._tokens[part]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        encodings = self.budget.tokenizer.encode_batch(texts, add_special_tokens=False)
        return [encoding.ids[: self.budget.room] for encoding in encodings]

    def _score(self, rows: list[list[int]]) -> float:
        seen, columns = len(self.train), [token for row in rows for token in row]
        content = (np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, rows)]))
        counts = sparse.csr_matrix(content, (len(rows), len(self.embeddings)))
        counts.sum_duplicates()
        bags = TfidfTransformer(sublinear_tf=True).fit(counts[:seen]).transform(counts).astype(np.float32)
        means = normalize(bags @ self.embeddings)
        means = normalize(means - means[:seen].mean(axis=0))
        kernel = (bags @ bags[:seen].T).toarray() + means @ means[:seen].T + 1
        targets = self.task.indicators(self._targets).toarray().astype(np.float32)
        weights = linalg.solve(kernel[:seen] + 2 * np.eye(seen, dtype=np.float32), targets, assume_a="pos")
        labels, scores = [row.label for row in self.validation], kernel[seen:] @ weights
        answers = self.task.fitted(scores, self.task.targets(labels)).answers(scores)
        return self.task.metrics(labels, answers)[self.task.main_metric]
