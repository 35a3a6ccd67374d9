"""Gathering days into days, weeks or months."""

from collections.abc import Collection
from datetime import date, timedelta
from typing import Literal

import numpy as np

from textpare.errors import require

Period = Literal["day", "week", "month"]
PERIODS: tuple[Period, ...] = ("day", "week", "month")
NO_DAY = np.iinfo(np.int64).min  # of a row without a time

_SECONDS_A_DAY = 86_400
_FIRST_DAY = date(1970, 1, 1)
_MOST_DAYS = {"day": 45, "week": 300}  # that the rows may span, for this to be the default


def days_of(times: np.ndarray) -> np.ndarray:
    """Return each time's day in UTC, counted from 1970."""
    return np.where(np.isnan(times), NO_DAY, np.nan_to_num(times // _SECONDS_A_DAY).astype(np.int64))


def chosen_period(days: Collection[int], period: Period | None) -> Period:
    require(period in (None, *PERIODS), "The period is day, week or month.")
    span = max(days) - min(days)
    return period or next(name for name in PERIODS if span <= _MOST_DAYS.get(name, span))


def start_of(day: int, period: Period) -> date:
    """Return the first day of the period that holds a day. A week begins on Monday."""
    moment = _FIRST_DAY + timedelta(day)
    if period == "week":
        return moment - timedelta(moment.weekday())
    return moment.replace(day=1) if period == "month" else moment
