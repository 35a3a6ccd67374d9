"""Made-up metrics, in the form of a metrics.json."""


def metrics_of(metric, score, rows, split, **differences):
    """Each of `differences` is the model minus the baseline of that name, with the two ends of its interval."""
    figures = {f"{split}/{metric}": (score, 0.9 * score, 1.1 * score)}
    for baseline, difference in differences.items():
        baseline_score = score - difference[0]
        figures[f"baseline/{baseline}/{metric}"] = (baseline_score, 0.9 * baseline_score, 1.1 * baseline_score)
        figures[f"difference/{baseline}/{metric}"] = difference
    metrics = {f"{split}/rows": rows, f"{split}/flagged_rows": 0}
    for key, (value, low, high) in figures.items():
        metrics |= {key: value, f"{key}_low": low, f"{key}_high": high}
    return metrics


def classifier_metrics(rows, split="test", **differences):
    """Return those of a classifier whose macro-F1 is 0.8."""
    usual = dict.fromkeys(["network", "teacher", "linear"], (0.2, -0.1, 0.3))
    return metrics_of("macro_f1", 0.8, rows, split, **usual | differences)
