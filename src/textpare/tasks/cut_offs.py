"""Placing a class's cut-off: how likely it must be, against the likeliest other class, to be the answer."""

import numpy as np

from textpare.tasks.activations import expit, log_expit

EVEN = 0.5  # the cut-off of a class that must simply be the likeliest
_LOWEST = 1e-4


def leads(scores: np.ndarray, column: int) -> np.ndarray:
    """Return how far each row's score for a class is above its best score for another."""
    return scores[:, column] - np.delete(scores, column, axis=1).max(axis=1)


def fit_cut_off(class_leads: np.ndarray, is_class: np.ndarray, wanted_probability: float | None = None) -> float | None:
    """Return the cut-off at which a row has the class with the wanted probability, or else the best one for F1.

    The probabilities are from a logistic curve through these held-out rows. That is much steadier than trying each
    cut-off on a few rows of the class, and also suits scores that are not calibrated. If the curve does not rise, these
    rows cannot place a cut-off, and the result is None.
    """
    slope, intercept = _fit_logistic_curve(class_leads, is_class)
    if slope <= 0:
        return None
    probability = wanted_probability or _best_probability_for_f1(expit(slope * class_leads + intercept))
    lead = (np.log(probability / (1 - probability)) - intercept) / slope
    return float(np.clip(expit(lead), _LOWEST, EVEN))


def _fit_logistic_curve(scores: np.ndarray, is_class: np.ndarray) -> tuple[float, float]:
    """Return the slope and the intercept. Platt's soft targets keep them finite where the classes do not overlap."""
    from scipy.optimize import minimize

    class_count = is_class.sum()
    other_count = len(is_class) - class_count
    targets = np.where(is_class, (class_count + 1) / (class_count + 2), 1 / (other_count + 2))
    middle = float(scores.mean())
    spread = float(scores.std())
    if not spread:
        return 0.0, 0.0
    standardized = (scores.astype(np.float64) - middle) / spread

    def loss_and_gradient(curve: np.ndarray) -> tuple[float, list[float]]:
        log_odds = curve[0] * standardized + curve[1]
        loss = -(targets * log_expit(log_odds) + (1 - targets) * log_expit(-log_odds)).sum()
        errors = expit(log_odds) - targets
        return loss, [errors @ standardized, errors.sum()]

    slope, intercept = minimize(loss_and_gradient, [1.0, 0.0], jac=True).x.tolist()
    return slope / spread, intercept - slope * middle / spread


def _best_probability_for_f1(probabilities: np.ndarray) -> float:
    """Return the probability from which to answer the class, for the best expected F1 of it and of the other rows.

    For its own F1 alone, a weak model would do best to give it to every row.
    """
    candidates = np.geomspace(0.01, EVEN, 100)
    is_answered = probabilities >= candidates[:, None]  # (candidates, rows)
    class_f1 = _expected_f1(is_answered, probabilities)
    other_f1 = _expected_f1(~is_answered, 1 - probabilities)
    total = class_f1 + other_f1
    return float(candidates[total == total.max()].max())


def _expected_f1(is_answered: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    return 2 * (is_answered @ probabilities) / (is_answered.sum(axis=1) + probabilities.sum())
