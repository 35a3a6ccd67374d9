"""Reading users' files, folders and frames as a `Table` of raw cells, and writing rows to a file.

Start at `sources.py`, which finds a source's splits, and `table.py`, which picks the reader for a file. `columns.py`
finds a table's text and label columns by name. `writer.py` has every output format.
"""

__all__: list[str] = []
