"""Running a fit under Lightning, from the parsing of its settings to its evaluation, and running a recipe search.

`fit.py` runs one fit, for the command, for `textpare.fit` (`python_api.py`) and for the scikit-learn estimators.
`linear_fit.py` does so without Lightning where there is no network, and `run_steps.py` has what the two share.
`scoring.py` evaluates a model later, and the `search*.py` modules are the work of `textpare search`. What a method
learns is not here, but in the DataModule and the LightningModule that `methods.py` names.
"""

__all__: list[str] = []
