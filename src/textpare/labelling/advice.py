"""What to tell the person who labels: the score in words, whether to go on, and the command to fit with."""

import shlex
from collections.abc import Mapping

from textpare.data.provenance import FEWEST_FAIR_ROWS
from textpare.labelling.label_file import LabelFile
from textpare.labelling.plan import Curve
from textpare.notices import first_few

METRIC_TITLES = {
    "accuracy": "Accuracy",
    "agreement": "Agreement with the LLM",
    "micro_f1": "Micro-F1",
    "mae": "Mean absolute error",
}
_WORTHWHILE_GAIN = 0.02  # for doubling the labels
_FEWEST_LABELS_TO_STOP = 100  # the forecast from fewer is too rough to stop by
_FEWEST_ROWS_A_LABEL = 3


def score_sentence(curve: Curve) -> str:
    _, score, low, high = curve.points[-1]
    figure = (
        f"{score:.3g}, from {low:.3g} to {high:.3g}"
        if curve.metric == "mae"
        else f"{score:.0%}, from {low:.0%} to {high:.0%}"
    )
    return f"{METRIC_TITLES[curve.metric]}: {figure} (95% interval, on {curve.scored_rows:,} random rows)."


def advice(curve: Curve | None, counts: Mapping[str, int], random_share: float) -> str:
    """Say whether more labels still pay. `counts` has each label's rows."""
    if curve is None:
        if not random_share:
            return "There is no score, since --random_share is 0. Only random rows can show how good the model is."
        return f"Keep going. A score shows once {FEWEST_FAIR_ROWS} random rows have labels."
    label_count = curve.points[-1].labels
    unit = "points of R²" if curve.metric == "mae" else "points"
    gain = f"{round(100 * curve.gain)} {unit}"

    if curve.gain >= _WORTHWHILE_GAIN:
        verdict = f"More labels still pay: another {label_count:,} may gain about {gain}."
    elif label_count < _FEWEST_LABELS_TO_STOP:
        verdict = f"Keep going: under {_FEWEST_LABELS_TO_STOP} labels, it is too early to tell whether more pay."
    else:
        limit = f"{round(100 * _WORTHWHILE_GAIN)} {unit}"
        verdict = f"More labels pay little now: another {label_count:,} may gain under {limit}. A good time to fit."
    rare = [name for name in sorted(counts, key=counts.__getitem__) if counts[name] < _FEWEST_ROWS_A_LABEL]
    if rare:
        verdict += f" Search the pile for more examples of {first_few(rare, 3)}."
    return verdict


def fit_command(program: str, file: LabelFile, paths: Mapping[str, str], flags: Mapping[str, str | None]) -> str:
    """Return the command that trains on the answers.

    Args:
        program: Its name, as the user started it.
        file: The answers.
        paths: The `train` file and the `unlabelled` one, as the user named them.
        flags: Further flags of `fit`, with their values. Those without one are left out.
    """
    columns = file.pile.output_columns
    values: dict[str, str | None] = {f"data.{name}": path for name, path in paths.items()}
    values["data.task"] = file.task
    if columns.text != ("text",):
        values["data.text_column"] = ",".join(columns.text)
    values["data.pair_column"] = columns.pair
    values["data.feature_columns"] = ",".join(columns.features)
    words = ["fit"]
    for name, value in {**values, **flags}.items():
        if value:
            words += [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]
    return f"{program} {shlex.join(words)}"
