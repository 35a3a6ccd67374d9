"""Comparing an update's model with that of the run which it started from."""

from collections.abc import Sequence

from textpare.data.example import Example
from textpare.data.formats.columns import feature_key
from textpare.data.label_values import near_spellings
from textpare.data.prediction import with_baselines
from textpare.datamodules.labelled_rows import LabelledRows
from textpare.notices import first_few
from textpare.reporting.intervals import format_metric
from textpare.reporting.runs import TITLES
from textpare.runs.fit_result import FitResult
from textpare.tasks.metrics import score
from textpare.tasks.predictor import Predictor
from textpare.training.against import AGAINST, Rival


def earlier_answers(data: LabelledRows, rows: Sequence[Example], model: Predictor) -> Rival | None:
    """Return the earlier model's answers for these rows, if the fit is an update with all its columns."""
    if data.earlier_run is None or _drops_features(data):
        return None
    with data.tracker.phase("baseline"):
        return Rival.of(data.earlier_model, rows, model.labels, data.earlier_run.test_answers())


def update_notes(data: LabelledRows, result: FitResult[Predictor]) -> list[str]:
    """Name the earlier model and the changed labels. Without test rows, compare the two on the new held-out rows."""
    if data.earlier_run is None:
        return []
    name = data.earlier_run.name
    new_labels = [label for label in result.model.labels if label not in data.earlier_model.labels]
    added = f", and adds {first_few(map(repr, new_labels), 10)}" if new_labels else ""
    notes = [f"This run updates {name}{added}."]
    if lost_labels := [label for label in data.earlier_model.labels if label not in result.model.labels]:
        notes.append(f"It no longer has {first_few(map(repr, lost_labels), 10)}.")
    kept_labels = [label for label in result.model.labels if label not in new_labels]
    for label in new_labels:
        if spellings := near_spellings(label, kept_labels):
            notes.append(
                f"{label!r} is spelled much like {spellings[0]!r}. If it is a slip, correct it and update again."
            )
    if _drops_features(data):
        advice = "`test --against` compares the two, on an --input that has the columns of both."
        return [*notes, f"That run reads feature columns which this one does not. {advice}"]
    if data.dataset.test:
        return [*notes, f"Below, the other model is that of {name}."]
    return [*notes, _comparison_on_new_rows(data, result)]


def _drops_features(data: LabelledRows) -> bool:
    kept = set(map(feature_key, data.dataset.columns.features))
    return not kept.issuperset(map(feature_key, data.earlier_model.columns.features))


def _comparison_on_new_rows(data: LabelledRows, result: FitResult[Predictor]) -> str:
    indices = [index for index, row in enumerate(result.held_out) if row.key in data.dataset.new_keys]
    rows = [result.held_out[index] for index in indices]
    rival = earlier_answers(data, rows, result.model)
    if not rows or rival is None:
        return "No held-out row is new to both models. `test --against` compares them on other rows."
    predictions = with_baselines([result.predictions[index] for index in indices], {AGAINST: rival.answers})
    metrics = score(rows, predictions, "new", result.model.task)
    metric = result.model.task.main_metric
    return (
        f"On the {len(rows):,} new rows that were held out, its {TITLES[metric]} is {metrics[f'new/{metric}']:.3f}, "
        f"and the earlier model's {metrics[f'baseline/{AGAINST}/{metric}']:.3f}: a difference of "
        f"{format_metric(metrics, f'difference/{AGAINST}/{metric}', '+.3f')}."
    )
