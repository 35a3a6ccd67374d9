"""Reading times, and holding out the latest rows."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow.parquet as pq
import pytest

import textpare
from tests import tiny
from textpare import TextpareError
from textpare.data.formats.columns import ColumnChoice
from textpare.data.formats.frames import frame_table
from textpare.data.times import read_times

MOMENT = datetime(2024, 3, 25, tzinfo=UTC)


def times_of(*cells, **options):
    table = frame_table([{"text": "a", "when": cell} for cell in cells], "rows")
    return read_times(table, ColumnChoice(time="when"), **options)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-25", " 2024-03-25T01:00:00+01:00", "2024/03/25", "25/03/2024", "3/25/24", "25.3.2024 00:00"),
        *("March 25, 2024", "Mon, 25 Mar 2024 00:00:00 GMT", "Mon Mar 25 00:00:00 +0000 2024", "20240325", 20240325),
        *(MOMENT, MOMENT.date(), MOMENT.timestamp(), int(1000 * MOMENT.timestamp())),
    ],
    ids=str,
)
def test_a_time_is_read_as_people_write_it(cell):
    assert times_of(cell, needs_dates=True).tolist() == [MOMENT.timestamp()]


def test_the_whole_column_tells_the_day_from_the_month():
    day_first = times_of("01/03/2024", "25/03/2024", "")
    assert day_first[1] - day_first[0] == 24 * 86_400 and np.isnan(day_first[2])
    with pytest.raises(TextpareError, match="the day or the month first"):
        times_of("01/03/2024", "02/03/2024")
    with pytest.raises(TextpareError, match="'03/25/2024' has the month first, but '25/03/2024'"):
        times_of("25/03/2024", "03/25/2024")


def test_a_databases_placeholder_is_no_time():
    placeholders = ["0001-01-01", "9999-12-31T23:59:59", "1/1/0001 12:00:00 AM", "0001-01-01 00:00:00 UTC"]
    assert np.isnan(times_of(*placeholders, "2024-03-25")).tolist() == [True] * 4 + [False]


@pytest.mark.parametrize("cell", ["soon", "12:30", "March", "17"])
def test_what_is_no_date_is_refused_with_its_row(cell):
    with pytest.raises(TextpareError, match=f"row 2: '{cell}' in 'when' is not a date"):
        times_of("2024-03-25", cell, needs_dates=True)


def test_the_test_rows_are_the_latest_and_the_validation_rows_those_before(fit):
    rows = tiny.topic_rows(100)
    days = np.random.default_rng(0).permutation(100).tolist()
    dated = [row | {"sent": date(2024, 1, 1) + timedelta(day)} for row, day in zip(rows, days, strict=True)]
    dated[days.index(0)]["sent"] = ""
    result = fit("--config=fast", "--data.train", tiny.write_csv("dated.csv", dated), "--data.time_column=sent")
    day_by_text = {row["text"]: day for row, day in zip(rows, days, strict=True)}
    for split, wanted in (("test", range(90, 100)), ("validation", range(80, 90))):
        texts = pq.read_table(f"run/splits/{split}.parquet")["text"].to_pylist()
        assert sorted(day_by_text[text] for text in texts) == list(wanted)
    assert "without a time will be used for training" in result.err
    assert len(textpare.load("run").reference.scores) == 10  # no earlier row is pooled with the validation rows


def test_without_validation_rows_the_folds_set_the_thresholds(fit):
    dated = [row | {"sent": date(2024, 1, 1) + timedelta(day)} for day, row in enumerate(tiny.topic_rows(100))]
    train = tiny.write_csv("dated.csv", dated)
    fit("--config=fast", f"--data.train={train}", "--data.time_column=sent", "--data.validation_share=0")
    assert len(textpare.load("run").reference.scores) == 90
