"""The kinds of feature columns, and their cells as people type them."""

import logging
from datetime import UTC, datetime

import numpy as np
import pytest

from textpare.data.example import Example
from textpare.data.feature_encoding import CategoryEncoder
from textpare.data.feature_kinds import FeatureColumn, feature_cells, report_kinds
from textpare.data.formats.cells import feature_text
from textpare.data.formats.columns import Columns
from textpare.data.reader import row_input
from textpare.errors import TextpareError

NEW_YEARS_EVE = datetime(2024, 12, 31, tzinfo=UTC).timestamp()
FIRST_OF_FEBRUARY = datetime(2024, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "kind", "numbers"),
    [
        (["1234.5", "12", "", "N/A"], "number", [1234.5, 12, np.nan, np.nan]),
        (["$1,234.50", "$12", "1,000"], "number", [1234.5, 12, 1000]),
        (["1.234,5 €", "12,25", "1.000", "1,000"], "number", [1234.5, 12.25, 1000, 1]),
        (["1 234,5", "\N{MINUS SIGN}3", "12%"], "number", [1234.5, -3, 0.12]),
        (["1.125", "2.5", "3.75", "2,5"], "number", [1.125, 2.5, 3.75, 2.5]),
        (["1.234", "2.5"], "number", [1.234, 2.5]),
        (["Tue 31/12/2024", "00:00 01/02/2024"], "date", [NEW_YEARS_EVE, FIRST_OF_FEBRUARY]),
        (["1.125", "1", "2"], "number", [1.125, 1, 2]),
        (["20241231", "20240201.0"], "date", [NEW_YEARS_EVE, FIRST_OF_FEBRUARY]),
        (["True", "no", "1", "FALSE", ""], "boolean", [1, 0, 1, 0, np.nan]),
        (["2024-12-31", "2024-02-01 00:00:00", "9999-12-31"] + ["2024-12-31"] * 20, "date", [NEW_YEARS_EVE]),
        (["31/12/2024", "01/02/2024"], "date", [NEW_YEARS_EVE, FIRST_OF_FEBRUARY]),
        (["12/31/2024", "2/1/2024"], "date", [NEW_YEARS_EVE, FIRST_OF_FEBRUARY]),
        (["31 December 2024", "Feb 1, 2024"], "date", [NEW_YEARS_EVE, FIRST_OF_FEBRUARY]),
    ],
)
def test_cells_are_read_by_their_kind(cells, kind, numbers):
    column = FeatureColumn.infer("column", cells)
    assert column.kind == kind
    np.testing.assert_array_equal(column.numbers(cells)[: len(numbers)], numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["01067", "80331"],
        ["x", "y"],
        ["May", "June"],
        ["NA", "DE"],
        ["1.2.3", "2.10.3"],
        ["1.2.10", "1.14.10"],
        ["S", "M", "38"],
        ["", ""],
    ],
)
def test_codes_and_names_are_categories(cells):
    assert FeatureColumn.infer("column", cells).kind == "category"


def test_a_stray_word_among_numbers_is_unreadable_and_a_gap_is_not():
    column = FeatureColumn.infer("price", [*map(str, range(2, 30)), "call us"])
    assert column.is_unreadable(["3", "call us", "", "null", "1e999"]).tolist() == [False, True, False, False, True]


def test_a_later_file_may_write_its_cells_otherwise_and_is_never_misread():
    assert FeatureColumn.infer("kg", ["4,125", "2,5"]).numbers(["4,125", "4.125"]).tolist() == [4.125, 4.125]
    dates = FeatureColumn.infer("opened", ["2024-12-31", "2024-02-01"])
    assert dates.numbers(["31/12/2024", "01.02.2024"]).tolist() == [NEW_YEARS_EVE, FIRST_OF_FEBRUARY]
    assert dates.is_unreadable(["01/02/2024"]).all()


def test_a_typed_number_has_a_decimal_point_whatever_the_training_file_had():
    column = FeatureColumn.infer("price", ["1.234,50 €", "12,25"])
    rows = [row_input({"price": cell}, Columns(("text",), features=("price",))) for cell in (12.125, "12.125", 12.5)]
    assert column.numbers(column.cells(rows)).tolist() == [12.125, 12125, 12.5]


def test_a_typed_number_is_the_category_that_a_csv_file_spells():
    encoder = CategoryEncoder.fit(np.array([feature_text(250.125)] * 2, object))
    assert encoder.codes(np.array(["250.125", "251"], object)).tolist() == [0, 1]


@pytest.mark.parametrize(("other", "is_doubtful"), [("958 €", True), ("2.125", False), ("9,50 €", False)])
def test_a_full_stop_that_may_group_thousands_is_warned_of(caplog, other, is_doubtful):
    with caplog.at_level(logging.WARNING, "textpare"):
        report_kinds([Example("", features=(("price", cell),)) for cell in ("1.005 €", other)], ["price"])
    assert ("If it is 1005" in caplog.text) == is_doubtful


def test_a_date_in_the_other_order_is_unreadable():
    column = FeatureColumn.infer("opened", ["31/12/2024", "01/02/2024"])
    assert column.is_unreadable(["03/14/2024", "14/03/2024", "03/04/2024"]).tolist() == [True, False, False]


def test_cells_are_found_by_name_in_rows_of_several_tables():
    tables = [(("a", "1"), ("Unit price", "2")), (("unit_price", "3"),), (), (("a", "4"), ("Unit price", "5"))]
    assert feature_cells([Example("", features=cells) for cells in tables], "unit price") == ["2", "3", "", "5"]


def test_dates_that_could_be_read_in_two_ways_are_refused():
    with pytest.raises(TextpareError, match=r"'opened'.*day or the month first"):
        FeatureColumn.infer("opened", ["01/02/2024", "03/04/2024"])
