"""After the fit: whether new rows are like those of the fit, and estimates from a labelled sample of them.

`checking` is the entry point. It adds the rows up in `tally`, judges that in `drift`, and asks `estimates`.
"""
