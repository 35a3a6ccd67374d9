"""Combining the LLM's answers with the cheap side's, by a few weights fitted on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from textpare.in_context.decomposition.walker import NEAR
from textpare.in_context.decomposition.walker import Walk
from textpare.in_context.labels.space import Classes
from textpare.in_context.labels.space import Interval
from textpare.in_context.labels.space import LabelSpace
from textpare.linear.blend import Blend
from textpare.linear.blend import softmax
from textpare.data.prediction import OK

_FLOOR = 1e-4  # no label is ruled out
_WEIGHT_GAP = 0.25  # the prior's standard deviation
_UNSCORED = 0.9  # stands in for the probability of a reply that came without one


def llm_outputs(walks: Sequence[Walk], root: LabelSpace) -> np.ndarray:
    """Log-probabilities by class, or an expected score. A flagged walk says nothing about the classes."""
    if isinstance(root, Interval):
        return np.array([one.expected_score() for one in walks])
    assert isinstance(root, Classes)
    rows = []
    for one in walks:
        found = one.distribution() or {one.label: _UNSCORED}
        rest = max(_FLOOR, (1 - sum(found.values())) / len(root.members))
        rows.append([max(_FLOOR, found.get(label, rest)) if one.status == OK else 1.0 for label in root.members])
    logs = np.log(np.array(rows).reshape(len(walks), len(root.members)))
    return logs - logs.max(axis=1, keepdims=True)


@dataclass(frozen=True)
class Fusion:
    """Weights for `llm` and, unless the LLM answers alone, for `cheap`.

    `offset` is added to the result: for classes it takes out the LLM's liking for some labels, for scores it is the
    intercept. `near` is how often a held-out score came within a tenth of the scale.
    """

    weights: dict[str, float]
    offset: list[float] = field(default_factory=lambda: [0.0])
    near: float = 0.0

    @classmethod
    def fit(cls, llm: np.ndarray, cheap: np.ndarray | None, truth: np.ndarray, root: LabelSpace) -> "Fusion":
        members = {"llm": llm} | ({} if cheap is None else {"cheap": cheap})
        if isinstance(root, Interval):
            fusion = cls({"llm": 1.0}) if cheap is None else cls._regress(members, truth)
            return cls(fusion.weights, fusion.offset, share_near(fusion.apply(llm, cheap), truth, root))
        liking = np.log(softmax(llm).mean(axis=0) + 0.1 / llm.shape[1])
        if cheap is not None:
            members["offset"] = np.broadcast_to(-liking, llm.shape)
        weights = Blend.fit(members, truth).weights
        offset = weights.pop("offset", 0.0) * -liking
        return cls(weights, offset.tolist())

    @classmethod
    def _regress(cls, members: dict[str, np.ndarray], truth: np.ndarray) -> "Fusion":
        """Least squares with weights of 0 or more. Few rows cannot tell two like members apart, so a Gaussian prior on
        the difference of their weights draws them together."""
        from scipy.optimize import nnls

        columns = np.column_stack(list(members.values()))
        centred, target = columns - columns.mean(axis=0), truth - truth.mean()
        noise = nnls(centred, target)[1] / np.sqrt(len(truth))
        weights, _ = nnls(np.vstack([centred, np.array([1, -1]) * noise / _WEIGHT_GAP]), np.append(target, 0))
        offset = truth.mean() - columns.mean(axis=0) @ weights
        return cls(dict(zip(members, weights.tolist(), strict=True)), [float(offset)])

    def apply(self, llm: np.ndarray, cheap: np.ndarray | None) -> np.ndarray:
        return Blend(self.weights).scores({"llm": llm} | ({} if cheap is None else {"cheap": cheap})) + self.offset


def share_near(scores: np.ndarray, truth: np.ndarray, scale: Interval) -> float:
    return float(np.mean(np.abs(scores - truth) <= NEAR * scale.span))
