"""The stored description of a model's labels: what the user says about them, checked against the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from textpare.data.example import Example
from textpare.data.label_values import named_label
from textpare.errors import require
from textpare.in_context.labels.grouping import Centroids, Grouping, Hierarchy, Ordinal, leaves
from textpare.in_context.labels.space import Classes, Interval, LabelSpace, Texts
from textpare.notices import first_few
from textpare.tasks.classes import Classification
from textpare.tasks.generation import Generation
from textpare.tasks.overlap import Metric
from textpare.tasks.regression import Regression
from textpare.tasks.task import Task


@dataclass(frozen=True)
class Scheme:
    """A model's labels in a form that JSON can hold, from which its task and its label space are built.

    Classes have `labels`, scores have a `scale`, and texts to be written have a `metric`.

    Attributes:
        labels: The classes, in the order in which prompts list them.
        ordinal: Whether the user gave that order, so that groups must be contiguous in it.
        hierarchy: The user's tree of groups, from each group's name to a list of labels or to further groups.
        descriptions: What the user says that a class means, by label.
        scale: The lowest and the highest possible score.
        metric: Compares a written text with its reference.
        reply_tokens: The limit on a written text's length.
        grouping: How K-means groups classes that have neither an order nor a hierarchy: by the `centroids` of their
            texts, by those in groups of `balanced` size, or in balanced groups of labels that the LLM has `confused`.
        profiles: For `confused`, how each label's log-probability varies over some rows. Labels that the LLM confuses
            have similar profiles.
    """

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
        """Build the scheme of the data's `labels`, checking that the user's options name no others."""
        ordered_labels = [named_label(value, labels, "--data.order") for value in order or labels]
        require(
            sorted(ordered_labels) == sorted(labels),
            f"--data.order must list each label once: {first_few(labels, 20)}.",
        )

        tree = _checked_tree(hierarchy, labels) if hierarchy else None
        tree_labels = leaves(tree or {})
        require(len(tree_labels) == len(set(tree_labels)), "--data.hierarchy has a label in two groups.")

        by_label = {named_label(key, labels, "--data.descriptions"): text for key, text in (descriptions or {}).items()}
        return cls(labels=ordered_labels, ordinal=order is not None, hierarchy=tree, descriptions=by_label)

    @classmethod
    def of_scores(cls, scores: Sequence[float], scale: Sequence[float] | None) -> "Scheme":
        """Build the scheme of the data's `scores`. Without the user's `scale`, its ends are round numbers."""
        if scale is None:
            interval = Interval.around(scores)
            return cls(scale=[interval.low, interval.high])
        require(
            len(scale) == 2 and scale[0] <= min(scores) and max(scores) <= scale[1],
            f"--data.scale must be [low, high] and hold every score; they run from {min(scores):g} to {max(scores):g}.",
        )
        return cls(scale=[float(end) for end in scale])

    def task(self, near: float = 0.0) -> Task:
        """Return the task. For scores, `near` is the confidence that it reports with every prediction."""
        if self.scale:
            return Regression(self.labels, low=self.scale[0], high=self.scale[1], near=near)
        if self.metric:
            return Generation(self.labels)
        return Classification(self.labels)

    def space(self, pool: Sequence[Example], vectors: np.ndarray) -> LabelSpace:
        """Return the space of all labels. The pool's `vectors`, shape (rows, dimensions), serve to group classes."""
        if self.metric:
            return Texts(self.metric, self.reply_tokens)
        if self.scale:
            low, high = self.scale
            return Interval(low, high, span=high - low)
        return Classes(tuple(self.labels), self._class_grouping(pool, vectors))

    def _class_grouping(self, pool: Sequence[Example], vectors: np.ndarray) -> Grouping:
        if self.hierarchy:
            return Hierarchy(self.hierarchy)
        if self.ordinal:
            return Ordinal()
        balanced = self.grouping != "centroids"
        if self.profiles:
            return Centroids(self.profiles, balanced=balanced)
        row_labels = np.array([row.label for row in pool], dtype=object)
        centroids = {label: vectors[row_labels == label].mean(axis=0) for label in self.labels}
        return Centroids(centroids, balanced=balanced)


def _checked_tree(node: Any, labels: Sequence[str]) -> Any:
    """Return the user's hierarchy with strings as its groups' names, and with lists of the data's labels as leaves."""
    if isinstance(node, Mapping):
        return {str(name): _checked_tree(child, labels) for name, child in node.items()}
    return [named_label(value, labels, "--data.hierarchy") for value in leaves(node)]
