"""The metrics of a set of predictions, with paired 95% bootstrap intervals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction
from textpare.tasks.counts import label_matrix
from textpare.tasks.rarity import ranking_metrics
from textpare.tasks.task import SHIPPED, Measure, Task
from textpare.text.ranges import ranges

RESAMPLES = 1000
CONSTANT = "constant"  # the baseline that gives every row the same answer


def score(examples: Sequence[Example], predictions: Sequence[Prediction], split: str, task: Task) -> dict[str, float]:
    """Return the metrics of the model and of each baseline whose answers all the predictions carry.

    The keys are `<split>/<metric>` for the model, `baseline/<name>/<metric>`, and `difference/<name>/<metric>` for the
    model minus that baseline. Each has its interval beside it, as `…_low` and `…_high`.
    """
    if not examples:
        return {}
    labels = [example.label for example in examples]
    answers = _answers_by_method(predictions)

    figures: dict[str, float] = {
        "rows": len(examples),
        "flagged_rows": sum(prediction.status != OK for prediction in predictions),
        **task.details(labels, predictions),
        **_ranking_figures(labels, predictions, task),
    }
    model_labelled_count = sum(example.is_model_labelled for example in examples)
    if model_labelled_count:
        figures["model_labelled_rows"] = model_labelled_count
    chosen_count = sum(example.is_chosen for example in examples)
    if chosen_count:
        figures["chosen_rows"] = chosen_count
    if CONSTANT in answers:  # which an LLM's policy brings with it
        typical = task.typical_answer(answers[SHIPPED])
        figures["one_answer_share"] = float(task.is_right([typical] * len(labels), answers[SHIPPED]).mean())
    elif task.has_constant_answer:
        answers[CONSTANT] = [task.best_constant(labels)] * len(labels)
    metrics = {f"{split}/{name}": value for name, value in figures.items()}

    groups = [example.group_key for example in examples]
    every_row = np.arange(len(labels))
    for metric, measures in task.measures_of_methods(labels, answers, predictions).items():
        metric = name_on(examples, metric)
        values = {method: measure(every_row) for method, measure in measures.items()}
        resampled = resample(measures, len(labels), groups)
        metrics |= with_interval(f"{split}/{metric}", values[SHIPPED], resampled[SHIPPED])
        for method in measures:
            if method == SHIPPED:
                continue
            metrics |= with_interval(f"baseline/{method}/{metric}", values[method], resampled[method])
            difference = values[SHIPPED] - values[method]
            differences = resampled[SHIPPED] - resampled[method]
            metrics |= with_interval(f"difference/{method}/{metric}", difference, differences)
    return metrics


def name_on(examples: Sequence[Example], metric: str) -> str:
    """Return what a metric is called on these rows. Against an LLM's labels, accuracy is only agreement."""
    is_agreement = metric == "accuracy" and any(example.is_model_labelled for example in examples)
    return "agreement" if is_agreement else metric


def _ranking_figures(labels: Sequence[Any], predictions: Sequence[Prediction], task: Task) -> dict[str, float]:
    if not task.has_named_labels or not all(prediction.probabilities for prediction in predictions):
        return {}
    names = list(task.labels)
    probabilities = [[prediction.probabilities.get(name, 0.0) for name in names] for prediction in predictions]
    has_label = label_matrix(names, labels).T.astype(bool).toarray()
    return ranking_metrics(names, np.array(probabilities), has_label, task.rare_labels(labels))


def _answers_by_method(predictions: Sequence[Prediction]) -> dict[str, list[Any]]:
    answers: dict[str, list[Any]] = {SHIPPED: [prediction.prediction for prediction in predictions]}
    for name in predictions[0].baselines:
        if all(name in prediction.baselines for prediction in predictions):
            answers[name] = [prediction.baselines[name] for prediction in predictions]
    return answers


def resample(measures: Mapping[str, Measure], row_count: int, groups: Sequence[Any] = ()) -> dict[str, np.ndarray]:
    """Return each measure's values on the same bootstrap resamples of the rows, so that differences are paired.

    `groups` has each row's group key. A group's rows are drawn together, since they tell less than as many others.
    """
    from scipy.stats import bootstrap

    if len(set(groups)) < len(groups):
        _, group_numbers = np.unique(np.array(groups, object), return_inverse=True)
    else:
        group_numbers = np.arange(row_count)
    rows_by_group = np.argsort(group_numbers, kind="stable")
    group_sizes = np.bincount(group_numbers)
    group_starts = np.cumsum(group_sizes) - group_sizes
    group_count = len(group_sizes)

    def measure_all(drawn_groups: np.ndarray) -> np.ndarray:
        rows = drawn_groups = drawn_groups.astype(int)
        if group_count < row_count:
            positions, _ = ranges(group_starts[drawn_groups], group_sizes[drawn_groups])
            rows = rows_by_group[positions]
        return np.array([measure(rows) for measure in measures.values()])

    population = np.arange(max(2, group_count)) % group_count  # SciPy wants two, so a lone group stands twice
    result = bootstrap(
        (population,),
        measure_all,
        n_resamples=RESAMPLES,
        batch=50,
        vectorized=False,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return dict(zip(measures, result.bootstrap_distribution, strict=True))


def with_interval(key: str, value: float, resampled: np.ndarray) -> dict[str, float]:
    """Return a metric with the ends of its 95% interval."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return {key: value, f"{key}_low": float(low), f"{key}_high": float(high)}
