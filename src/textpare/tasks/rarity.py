"""Which labels are rare, and how well a model's probabilities rank a label's rows."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

RARE_SHARE = 0.2  # of the commonest class's rows or, for a tag, of all the rows
RECALL_LEVELS = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 100)  # per cent: the points of a precision-recall curve
_MOST_CURVES = 6


def rare_names(names: Iterable[str], row_count: int | None = None) -> list[str]:
    """Return the names that are rare beside the commonest, or among `row_count` rows. The commonest come first."""
    counts = Counter(names).most_common()
    if not counts:
        return []
    _, most_rows = counts[0]
    return [name for name, count in counts if count < RARE_SHARE * (row_count or most_rows)]


def ranking_metrics(
    names: Sequence[str], probabilities: np.ndarray, has_label: np.ndarray, rare: Sequence[str]
) -> dict[str, float]:
    """Return each label's average precision and, for the first few rare ones, its precision at each level of recall.

    Both arrays have the shape (rows, names).
    """
    metrics = {}
    for index in np.flatnonzero(has_label.any(axis=0)).tolist():
        prefix = f"class/{names[index]}"
        precisions = _precisions_at_each_find(probabilities[:, index], has_label[:, index])
        metrics[f"{prefix}/average_precision"] = float(precisions.mean())
        if names[index] in rare[:_MOST_CURVES]:
            for level in RECALL_LEVELS:
                rows_to_find = -(-level * len(precisions) // 100)  # rounded up
                metrics[f"{prefix}/precision_at_{level}"] = float(precisions[rows_to_find - 1 :].max())
    return metrics


def _precisions_at_each_find(probabilities: np.ndarray, has_label: np.ndarray) -> np.ndarray:
    """Return, for each row of the label from the likeliest down, the precision of all the rows at least as likely."""
    of_label = np.sort(-probabilities[has_label])
    found_counts = np.searchsorted(of_label, of_label, "right")
    return found_counts / np.searchsorted(np.sort(-probabilities), of_label, "right")
