"""The work of `textpare corpus`: building a labelled dataset from web articles, by the section in each one's URL.

That is how the context minimization paper built its dataset, CMLA11.
"""

__all__: list[str] = []
