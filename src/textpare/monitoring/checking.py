"""`monitor`: comparing new rows with those of a model's fit."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from itertools import chain
from operator import add
from typing import Any

import numpy as np

from textpare.data.batch import Batch
from textpare.data.example import Example
from textpare.data.feature_kinds import warn_of_unreadable_counts
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.frames import frame_table
from textpare.data.formats.sources import open_split
from textpare.data.formats.table import Table
from textpare.data.known_words import KnownWords
from textpare.data.queries import as_rows, input_columns
from textpare.data.table_batches import read_batches
from textpare.data.times import read_times
from textpare.errors import TextpareError, os_errors, require
from textpare.monitoring.column_drift import column_changes, column_reasons
from textpare.monitoring.drift import FEWEST_ROWS, labelled_reasons, reasons
from textpare.monitoring.estimates import Estimate, wilson_interval
from textpare.monitoring.new_words import new_words
from textpare.monitoring.periods import NO_DAY, Period, chosen_period, days_of, start_of
from textpare.monitoring.sample import Sample
from textpare.monitoring.scanning import Scan, scan
from textpare.monitoring.tally import ScoreTally, Tally
from textpare.notices import counted, inform, quiet_libraries, showing, warn
from textpare.tasks.predictor import Predictor
from textpare.tasks.task import Task
from textpare.text.cleaning import one_line

Json = dict[str, Any]

_BATCH_ROWS = 4096
_EXAMPLES = 5
_EXAMPLE_CHARACTERS = 300
_NO_REFERENCE = (
    "This model has no record of the rows of its fit, and so nothing to compare new ones with. Fit it again, as with "
    "`fit --config RUN/config.yaml`."
)


@dataclass(frozen=True)
class NewRows:
    """The rows to check: their number, a function that streams them in batches, and any times."""

    count: int
    batches: Callable[[], Iterator[Sequence[Example]]]
    times: np.ndarray | None = None

    @classmethod
    def of_table(cls, table: Table, choice: ColumnChoice, model: Predictor) -> "NewRows":
        columns = input_columns(table, choice, model.columns)
        inform(f"Read {counted(table.length, 'row')} from {table.name}: {columns}.")
        times = read_times(table, choice, needs_dates=True) if choice.time else None
        return cls(table.length, lambda: (rows for _, rows in read_batches(table, columns, _BATCH_ROWS)), times)

    @classmethod
    def of_list(cls, rows: Sequence[Example]) -> "NewRows":
        starts = range(0, len(rows), _BATCH_ROWS)
        return cls(len(rows), lambda: (rows[start : start + _BATCH_ROWS] for start in starts))


def monitor(
    model: Predictor,
    frame: Any,
    labelled: Any = None,
    *,
    time_column: str | None = None,
    period: Period | None = None,
) -> Json:
    """Compare new rows with those of the model's fit, and return what the command `monitor` writes as JSON.

    Args:
        model: From `textpare.fit` or `textpare.load`.
        frame: The new rows, as `model.predict` takes them, or a file's path.
        labelled: A random sample of them with labels, as a frame or a path. It gives `accuracy`, and intervals.
        time_column: The column of the rows' times, for figures by period.
        period: `day`, `week` or `month`. Default: by the span of the times.
    """
    require(isinstance(model, Predictor), "monitor takes a model, as textpare.fit or textpare.load returns it.")
    check_can_monitor(model)
    choice = ColumnChoice(flag="--", time=time_column)
    quiet_libraries()
    with showing(logging.WARNING), os_errors():
        if time_column or isinstance(frame, str | os.PathLike):
            rows = NewRows.of_table(_table(frame, "`frame`", choice, model), choice, model)
        else:
            rows = NewRows.of_list(as_rows(frame, model.columns))
        tables = [] if labelled is None else [_table(labelled, "`labelled`", choice, model)]
        return check_rows(model, rows, tables, choice, period)


def check_can_monitor(model: Predictor) -> None:
    require(not model.columns.image, "monitor compares texts, and this model takes images.")
    require(model.reference, _NO_REFERENCE)


def check_rows(
    model: Predictor, rows: NewRows, labelled: Sequence[Table], choice: ColumnChoice, period: Period | None
) -> Json:
    """Do the work of `monitor`, for a model that has passed `check_can_monitor`."""
    assert model.reference is not None
    require(rows.times is not None or not period, "A period needs a time column.")
    if not rows.count:
        raise TextpareError("There are no rows to monitor.")
    sample = Sample.read(labelled, choice, model, lambda: chain.from_iterable(rows.batches())) if labelled else None
    words = model.reference.words
    days = np.full(rows.count, NO_DAY) if rows.times is None else days_of(rows.times)
    scanned = scan(model, words, rows.batches(), days)
    require(scanned.by_day, "None of the rows has a text.")
    warn_of_unreadable_counts(scanned.unreadable)

    fit_scores = model.reference.scores
    fit_score_tally = None if fit_scores is None else ScoreTally.of(model.task, fit_scores)
    fit = Tally(words.row_count, words.unfamiliar_share * words.row_count, fit_score_tally)
    now = reduce(add, scanned.by_day.values())
    if now.row_count < FEWEST_ROWS:
        warn(f"With under {FEWEST_ROWS} rows, no change in the texts can be told from chance.")

    result = _compared(model, words, fit, now, list(scanned.sample.values()))
    result |= {f"fit/{name}": value for name, value in _figures(fit, model.task).items()}
    result["blank_rows"] = rows.count - now.row_count
    result["examples"] = _examples(model, words, scanned.sample)
    if rows.times is not None:
        result |= _by_period(model, words, fit, scanned, days, period)
        result["reasons"] += _reasons_of_latest(result)
    if sample:
        estimates = sample.estimates(model, now.scores)
        fit_estimates = _scores_of_fit(model, estimates)
        result["labelled_rows"] = len(sample.rows)
        result["reasons"] = labelled_reasons(fit, fit_estimates, estimates, model.task) + result["reasons"]
        result |= {f"fit/{name}": estimate.value for name, estimate in fit_estimates.items()}
        for name, estimate in estimates.items():
            result |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    result["drift"] = bool(result["reasons"])
    return result


def _scores_of_fit(model: Predictor, names: Container[str]) -> dict[str, Estimate]:
    """Return the fit's `accuracy` or `mae`, if it measured the one that is among the names."""
    scores = (model.manifest.scores if model.manifest else None) or {}
    if "accuracy" in scores and "accuracy" in names:
        # Its own interval is a bootstrap's, which has no width if every row was right.
        return {"accuracy": wilson_interval(scores["accuracy"], scores["rows"])}
    if "mae" in scores and "mae" in names:
        return {"mae": Estimate(scores["mae"], scores["mae_low"], scores["mae_high"])}
    return {}


def _table(source: Any, name: str, choice: ColumnChoice, model: Predictor) -> Table:
    if isinstance(source, str | os.PathLike):
        return open_split(os.fspath(source), "test", choice.hints(model.columns))
    return frame_table(source, name)


def _compared(model: Predictor, words: KnownWords, fit: Tally, now: Tally, sampled_rows: list[Example]) -> Json:
    grown_words = new_words(words, Batch.of(sampled_rows, model.text_rules)) if sampled_rows else []
    sentences = reasons(fit, now, grown_words, model.task)
    changes = []
    if model.column_encoder and sampled_rows:
        changes = column_changes(model.column_encoder, sampled_rows, fit.row_count)
    if now.row_count >= FEWEST_ROWS:
        sentences += column_reasons(changes)
    listed_words = [{"word": word.word, "share": word.share, "fit_share": word.fit_share} for word in grown_words]
    verdict = {"drift": bool(sentences), "reasons": sentences, "enough_rows": now.row_count >= FEWEST_ROWS}
    distances = {f"column_change/{change.name}": change.distance for change in changes}
    return {**verdict, **_figures(now, model.task), **distances, "new_words": listed_words}


def _figures(tally: Tally, task: Task) -> Json:
    figures: Json = {"rows": tally.row_count, "unfamiliar_share": tally.unfamiliar_share}
    if tally.scores is None:
        return figures
    if task.confidence_varies:
        figures["confidence"] = tally.scores.confidence.mean.item()
        figures["confidence_histogram"] = (tally.scores.confidence_counts / tally.scores.confidence.count).tolist()
    names = [f"share/{label}" for label in task.labels] or ["mean"]
    return figures | dict(zip(names, tally.scores.values.mean.tolist(), strict=True))


def _examples(model: Predictor, words: KnownWords, sampled: dict[int, Example]) -> list[Json]:
    """Return unfamiliar rows at even steps from the most novel down, since the most novel are often mere oddities."""
    indices = list({row.key: index for index, row in sampled.items()}.values())
    novelties = words.novelties(Batch.of([sampled[index] for index in indices], model.text_rules))
    unfamiliar = np.argsort(-novelties, kind="stable")[: np.count_nonzero(novelties >= words.threshold)]
    examples = []
    for part in np.array_split(unfamiliar, _EXAMPLES):
        if len(part):
            position = part[len(part) // 2]
            text = one_line(sampled[indices[position]].whole)
            text = text if len(text) <= _EXAMPLE_CHARACTERS else f"{text[:_EXAMPLE_CHARACTERS]}…"
            examples.append({"index": indices[position], "novelty": float(novelties[position]), "text": text})
    return examples


def _by_period(
    model: Predictor, words: KnownWords, fit: Tally, scanned: Scan, days: np.ndarray, period: Period | None
) -> Json:
    dated = [day for day in scanned.by_day if day != NO_DAY]
    require(dated, "No row has both a text and a time.")
    if NO_DAY in scanned.by_day:
        warn(f"The {counted(scanned.by_day[NO_DAY].row_count, 'row')} without a time count only in the totals.")
    period = chosen_period(dated, period)
    start_by_day = {day: start_of(day, period) for day in dated}
    tallies: dict[date, list[Tally]] = defaultdict(list)
    for day, start in start_by_day.items():
        tallies[start].append(scanned.by_day[day])
    sampled_rows: dict[date, list[Example]] = defaultdict(list)
    for index, row in scanned.sample.items():
        if days[index] != NO_DAY:
            sampled_rows[start_by_day[days[index]]].append(row)

    periods = [
        {"start": start.isoformat()} | _compared(model, words, fit, reduce(add, tallies[start]), sampled_rows[start])
        for start in sorted(tallies)
    ]
    return {"period": period, "periods": periods}


def _reasons_of_latest(result: Json) -> list[str]:
    """A change in the latest period that has enough rows counts too, since the earlier ones would water it down."""
    judged = [period for period in result["periods"] if period["enough_rows"]]
    if result["reasons"] or not judged:
        return []
    latest = judged[-1]
    return [f"In the {result['period']} of {latest['start']}: {reason}" for reason in latest["reasons"]]
