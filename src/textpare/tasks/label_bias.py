"""Prior correction: how much a model favours each class, whatever the row."""

import numpy as np

from textpare.tasks.activations import softmax


def estimate_label_bias(
    logits: np.ndarray, wanted_counts: np.ndarray | None = None, *, smoothing: float, rounds: int = 1
) -> np.ndarray:
    """Return what to subtract from the logits, so that each class gets about its wanted share of the probability.

    Subtracting each class's mean logit instead would hand every row to the classes whose logits vary the most, such as
    the ends of a scale.

    Args:
        logits: Shape (rows, classes).
        wanted_counts: How many of the rows each class should get. Default: equally many.
        smoothing: Rows added to each count, so that a class which is never given gets a finite bias.
        rounds: One round corrects most of the bias; more converge on the wanted counts.
    """
    row_count, class_count = logits.shape
    if wanted_counts is None:
        wanted_counts = np.full(class_count, row_count / class_count)
    bias = np.zeros(class_count)
    for _ in range(rounds):
        expected_counts = softmax(logits - bias).sum(axis=0)
        bias += np.log((expected_counts + smoothing) / (wanted_counts + smoothing))
    return bias
