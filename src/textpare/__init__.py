"""Train fast, accurate text classifiers, and predict with them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textpare.errors import TextpareError
from textpare.version import __version__

if TYPE_CHECKING:
    from textpare.data.prediction import Prediction
    from textpare.labelling.suggesting import suggest
    from textpare.monitoring.checking import monitor
    from textpare.serving.loading import load
    from textpare.training.estimators import Classifier, Regressor
    from textpare.training.python_api import fit

__all__ = ["Classifier", "Prediction", "Regressor", "TextpareError", "__version__", "fit", "load", "monitor", "suggest"]

# Imported on first use, so that `--help` is quick and an export needs neither torch nor scikit-learn.
_MODULE_BY_NAME = {
    "Classifier": "training.estimators",
    "Prediction": "data.prediction",
    "Regressor": "training.estimators",
    "fit": "training.python_api",
    "load": "serving.loading",
    "monitor": "monitoring.checking",
    "suggest": "labelling.suggesting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'textpare' has no attribute {name!r}")
    return getattr(import_module(f"textpare.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
