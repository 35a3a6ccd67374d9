"""The flat metrics of a set of predictions, with paired 95% bootstrap intervals."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction
from textpare.tasks.task import SHIPPED, Measure, Task

RESAMPLES = 1000


def score(examples: Sequence[Example], predictions: Sequence[Prediction], split: str, task: Task) -> dict[str, float]:
    """`<split>/<metric>` for the model; `baseline/<name>/<metric>` for each other method that the predictions carry;
    `difference/<name>/<metric>` for the model minus that method. Each has `_low` and `_high`, its interval."""
    if not examples:
        return {}
    answers = {SHIPPED: [row.prediction for row in predictions]}
    for name in predictions[0].baselines:
        if all(name in row.baselines for row in predictions):
            answers[name] = [row.baselines[name] for row in predictions]
    labels = [example.label for example in examples]
    own = {"rows": len(examples), "flagged_rows": sum(row.status != OK for row in predictions)}
    report = {f"{split}/{name}": value for name, value in (own | task.details(labels, predictions)).items()}
    if "full" in answers or ("no_llm" in answers and predictions[0].stage):
        stage = "llm" if "no_llm" in answers else "network"
        report[f"cascade/{stage}_share"] = float(np.mean([row.stage == stage for row in predictions]))

    if "constant" in answers:
        typical = np.median(answers[SHIPPED]) if not task.labels else Counter(answers[SHIPPED]).most_common(1)[0][0]
        report[f"{split}/one_answer_share"] = float(task.is_right([typical] * len(labels), answers[SHIPPED]).mean())
    for metric, measures in task.compared(labels, answers, predictions).items():
        values = {name: measure(np.arange(len(labels))) for name, measure in measures.items()}
        resampled = resample(measures, len(labels))
        report |= with_interval(f"{split}/{metric}", values[SHIPPED], resampled[SHIPPED])
        for name in filter(None, measures):
            report |= with_interval(f"baseline/{name}/{metric}", values[name], resampled[name])
            gain, gains = values[SHIPPED] - values[name], resampled[SHIPPED] - resampled[name]
            report |= with_interval(f"difference/{name}/{metric}", gain, gains)
    return report


def resample(measures: Mapping[str, Measure], rows: int) -> dict[str, np.ndarray]:
    """Each measure on the same resamples of the rows, so that differences are paired."""
    from scipy.stats import bootstrap

    found = bootstrap(
        (np.arange(max(2, rows)) % rows,),  # scipy wants two
        lambda places: np.array([measure(places.astype(int)) for measure in measures.values()]),
        n_resamples=RESAMPLES,
        batch=50,
        vectorized=False,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return dict(zip(measures, found.bootstrap_distribution, strict=True))


def with_interval(key: str, value: float, resampled: np.ndarray) -> dict[str, float]:
    low, high = np.percentile(resampled, [2.5, 97.5])
    return {key: value, f"{key}_low": float(low), f"{key}_high": float(high)}
