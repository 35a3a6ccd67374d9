"""What a user says about the labels, checked against the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from textpare.data.example import Example
from textpare.data.label_values import named_label
from textpare.errors import require
from textpare.in_context.labels.grouping import Centroids, Hierarchy, Ordinal, leaves
from textpare.in_context.labels.space import Classes, Interval, LabelSpace, Texts
from textpare.notices import some
from textpare.tasks.classes import Classification
from textpare.tasks.generation import Generation
from textpare.tasks.overlap import Metric
from textpare.tasks.regression import Regression
from textpare.tasks.task import Task


@dataclass(frozen=True)
class Scheme:
    """What a model's labels are, as JSON holds it: classes have `labels`, scores a `scale`, and texts to be written a
    `metric` and a length. `profiles` say how each label's log-probability varies over some rows: alike, where the LLM
    confuses two."""

    labels: list[str] = field(default_factory=list)
    ordinal: bool = False
    hierarchy: dict[str, Any] | None = None
    descriptions: dict[str, str] = field(default_factory=dict)
    scale: list[float] | None = None
    metric: Metric | None = None
    reply_tokens: int = 0
    grouping: Literal["centroids", "balanced", "confused"] = "centroids"
    profiles: dict[str, list[float]] | None = None

    @classmethod
    def of_classes(
        cls,
        labels: Sequence[str],
        order: Sequence[Any] | None,
        hierarchy: Mapping[Any, Any] | None,
        descriptions: Mapping[Any, str] | None,
    ) -> "Scheme":
        ordered = [named_label(value, labels, "order") for value in order or labels]
        require(sorted(ordered) == sorted(labels), f"--data.order must list each label once: {some(labels, 20)}.")
        tree = _tree(hierarchy, labels) if hierarchy else None
        placed = leaves(tree or {})
        require(len(placed) == len(set(placed)), "--data.hierarchy has a label in two groups.")
        described = {named_label(key, labels, "descriptions"): text for key, text in (descriptions or {}).items()}
        return cls(ordered, order is not None, tree, described)

    @classmethod
    def of_scores(cls, scores: Sequence[float], scale: Sequence[float] | None) -> "Scheme":
        if scale is None:
            around = Interval.around(scores)
            return cls(scale=[around.low, around.high])
        require(
            len(scale) == 2 and scale[0] <= min(scores) and max(scores) <= scale[1],
            f"--data.scale must be [low, high] and hold every score; they run from {min(scores):g} to {max(scores):g}.",
        )
        return cls(scale=[float(end) for end in scale])

    def task(self, near: float = 0.0) -> Task:
        if self.scale:
            return Regression(self.labels, low=self.scale[0], high=self.scale[1], near=near)
        return Generation(self.labels) if self.metric else Classification(self.labels)

    def space(self, pool: Sequence[Example], vectors: np.ndarray) -> LabelSpace:
        if self.metric:
            return Texts(self.metric, self.reply_tokens)
        if self.scale:
            return Interval(self.scale[0], self.scale[1], self.scale[1] - self.scale[0])
        if self.hierarchy or self.ordinal:
            return Classes(tuple(self.labels), Hierarchy(self.hierarchy) if self.hierarchy else Ordinal())
        labels = np.array([row.label for row in pool], dtype=object)
        points: Mapping[str, Any] = self.profiles or {
            name: vectors[labels == name].mean(axis=0) for name in self.labels
        }
        return Classes(tuple(self.labels), Centroids(points, balanced=self.grouping != "centroids"))


def _tree(node: Any, labels: Sequence[str]) -> Any:
    if isinstance(node, Mapping):
        return {str(name): _tree(child, labels) for name, child in node.items()}
    return [named_label(value, labels, "hierarchy") for value in leaves(node)]
