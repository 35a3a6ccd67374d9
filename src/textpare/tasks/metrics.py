"""The flat metrics of a set of predictions, with paired 95% bootstrap intervals."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from textpare.data.example import Example
from textpare.data.prediction import OK, Prediction
from textpare.tasks.task import SHIPPED, Measure, Task
from textpare.text.splitting import ranges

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
    labels, groups = [example.label for example in examples], [example.group_key for example in examples]
    own = {"rows": len(examples), "flagged_rows": sum(row.status != OK for row in predictions)}
    report = {f"{split}/{name}": value for name, value in (own | task.details(labels, predictions)).items()}
    if "full" in answers or ("no_llm" in answers and predictions[0].stage):
        stage = "llm" if "no_llm" in answers else "network"
        report[f"cascade/{stage}_share"] = float(np.mean([row.stage == stage for row in predictions]))

    if "constant" in answers:
        typical = (
            np.median(np.array(answers[SHIPPED])) if not task.labels else Counter(answers[SHIPPED]).most_common(1)[0][0]
        )
        report[f"{split}/one_answer_share"] = float(task.is_right([typical] * len(labels), answers[SHIPPED]).mean())
    for metric, measures in task.compared(labels, answers, predictions).items():
        values = {name: measure(np.arange(len(labels))) for name, measure in measures.items()}
        resampled = resample(measures, len(labels), groups)
        report |= with_interval(f"{split}/{metric}", values[SHIPPED], resampled[SHIPPED])
        for name in filter(None, measures):
            report |= with_interval(f"baseline/{name}/{metric}", values[name], resampled[name])
            gain, gains = values[SHIPPED] - values[name], resampled[SHIPPED] - resampled[name]
            report |= with_interval(f"difference/{name}/{metric}", gain, gains)
    return report


def resample(measures: Mapping[str, Measure], rows: int, groups: Sequence[bytes] = ()) -> dict[str, np.ndarray]:
    """Each measure on the same resamples of the rows, so that differences are paired. Rows of one group are drawn
    together, since they tell less than as many others would."""
    from scipy.stats import bootstrap

    numbers = (
        np.unique(np.array(groups, object), return_inverse=True)[1]
        if len(set(groups)) < len(groups)
        else np.arange(rows)
    )
    order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
    firsts = np.cumsum(sizes) - sizes

    def measured(drawn: np.ndarray) -> np.ndarray:
        places = drawn = drawn.astype(int)
        if len(sizes) < rows:
            places = order[ranges(firsts[drawn], sizes[drawn])[0]]
        return np.array([measure(places) for measure in measures.values()])

    found = bootstrap(
        (np.arange(max(2, len(sizes))) % len(sizes),),  # scipy wants two
        measured,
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
