"""Using a saved model: loading it, and answering a file's rows, here or on a Dask cluster, or HTTP requests.

`bundle.py` packages an export with the code that does so.
"""

__all__: list[str] = []
