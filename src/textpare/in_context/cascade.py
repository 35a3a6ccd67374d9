"""Which rows go to the LLM."""

import numpy as np
from scipy.special import softmax

from textpare.in_context.decomposition.method import Method
from textpare.tasks.task import Task

_LOSS = 0.3  # points of accuracy
_TRUST = 400  # the rows at which their own gains count as much as the spread ones


def is_asked(method: Method, cheap: np.ndarray) -> np.ndarray:
    if method.policy != "none" and method.ask_below is not None:
        return softmax(cheap.astype(np.float64), axis=1).max(axis=1) < method.ask_below
    return np.full(len(cheap), method.policy != "none")


def sure_from(cheap: np.ndarray, full: np.ndarray, task: Task) -> float | None:
    """The confidence from which rows can go unasked, within `_LOSS` of what asking expects to gain.

    The LLM has seen few rows, and one sure mistake among them would set the threshold alone. So part of the gain is
    spread over them all, by the square of the cheap side's doubt: its sure mistakes are often the LLM's too.
    """
    doubts, regrets, trust = task.doubts(cheap), task.regrets(cheap, full), len(cheap) / (len(cheap) + _TRUST)
    losses = trust * regrets + (1 - trust) * regrets.sum() * doubts**2 / max(1e-12, np.square(doubts).sum())
    order = np.argsort(doubts, kind="stable")
    staying = int((100 * np.cumsum(losses[order]) / len(cheap) <= _LOSS).sum())
    return 1 - float(doubts[order[staying - 1 : staying + 1]].mean()) if staying else None
