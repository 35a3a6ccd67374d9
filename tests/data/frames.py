"""Rows, and each kind of in-memory table that can hold them."""

import datasets
import pandas as pd
import polars as pl
import pyarrow as pa

from tests import tiny

ROWS = tiny.topic_rows(90)
NEW_ROWS = [{"id": 1, "text": "bread and soup"}, {"id": 2, "text": "a goal for the team"}]


FRAME_FORMS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.Table.from_pylist,
    "datasets": datasets.Dataset.from_list,
    "records": list,
    "columns": lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
}
