"""Combining the LLM's answers with the cheap side's, by a few weights fitted on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from textpare.data.prediction import OK
from textpare.in_context.decomposition.walker import Walk
from textpare.linear.blend import Blend
from textpare.tasks.regression import Regression
from textpare.tasks.task import Task

_FLOOR = 1e-4  # no label is ruled out
_WEIGHT_GAP = 0.25  # the prior's standard deviation
_UNSCORED = 0.9  # stands in for the probability of a reply that came without one


@dataclass(frozen=True)
class Fusion:
    """A weighted sum of the `llm`'s outputs and, unless it answers alone, the `cheap` side's.

    For classes the `offset` takes out the LLM's bias for some labels; for scores it is the intercept. `near` is how
    often a held-out score came within a tenth of the scale.
    """

    weights: dict[str, float]
    offset: list[float] = field(default_factory=lambda: [0.0])
    near: float = 0.0

    def apply(self, llm: np.ndarray, cheap: np.ndarray | None) -> np.ndarray:
        return Blend(self.weights).scores({"llm": llm} | ({} if cheap is None else {"cheap": cheap})) + self.offset


@dataclass(frozen=True)
class ClassFuser:
    task: Task

    def outputs(self, walks: Sequence[Walk]) -> np.ndarray:
        """Log-probabilities by class. A flagged walk says nothing about the classes."""
        rows, labels = [], self.task.labels
        for one in walks:
            found = one.distribution() or {one.label: _UNSCORED}
            rest = max(_FLOOR, (1 - sum(found.values())) / len(labels))
            rows.append([max(_FLOOR, found.get(label, rest)) if one.status == OK else 1.0 for label in labels])
        logs = np.log(np.array(rows).reshape(len(walks), len(labels)))
        return logs - logs.max(axis=1, keepdims=True)

    def fit(self, llm: np.ndarray, cheap: np.ndarray | None, truth: np.ndarray) -> Fusion:
        label_bias = np.log(softmax(llm, axis=1).mean(axis=0) + 0.1 / llm.shape[1])
        others = ({} if cheap is None else {"cheap": cheap}) | {"offset": np.broadcast_to(-label_bias, llm.shape)}
        weights = Blend.fit({"llm": llm} | others, truth, self.task).weights
        offset = weights.pop("offset", 0.0) * -label_bias
        return Fusion(weights, offset.tolist())

    def share_near(self, scores: np.ndarray, truth: np.ndarray) -> float:
        return 0.0


@dataclass(frozen=True)
class ScoreFuser:
    task: Regression

    def outputs(self, walks: Sequence[Walk]) -> np.ndarray:
        return np.array([one.best_guess() for one in walks])

    def fit(self, llm: np.ndarray, cheap: np.ndarray | None, truth: np.ndarray) -> Fusion:
        fusion = Fusion({"llm": 1.0}) if cheap is None else _regress(np.column_stack([llm, cheap]), truth)
        return replace(fusion, near=self.share_near(fusion.apply(llm, cheap), truth))

    def share_near(self, scores: np.ndarray, truth: np.ndarray) -> float:
        return float(self.task.is_right(truth.tolist(), scores.tolist()).mean())


def fuser_for(task: Task) -> ClassFuser | ScoreFuser:
    return ScoreFuser(task) if isinstance(task, Regression) else ClassFuser(task)


def _regress(columns: np.ndarray, truth: np.ndarray) -> Fusion:
    """Least squares with weights of 0 or more. Few rows cannot tell two like members apart, so a Gaussian prior on
    the difference of their weights draws them together."""
    from scipy.optimize import nnls

    centred, target = columns - columns.mean(axis=0), truth - truth.mean()
    noise = nnls(centred, target)[1] / np.sqrt(len(truth))
    weights, _ = nnls(np.vstack([centred, np.array([1, -1]) * noise / _WEIGHT_GAP]), np.append(target, 0))
    offset = truth.mean() - columns.mean(axis=0) @ weights
    return Fusion(dict(zip(("llm", "cheap"), weights.tolist(), strict=True)), [float(offset)])
