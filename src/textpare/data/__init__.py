"""From a user's rows to examples: finding the columns, interpreting the labels, and drawing the splits.

`formats/` opens any source as a `Table`, and `reader.py` turns that into `Example`s. For a fit, `dataset.py` makes the
three splits of them. For `predict`, `queries.py` makes the input rows, and `prediction.py` defines the answers.
"""

__all__: list[str] = []
