"""Make text tasks cheaper by making them smaller."""

from textpare.errors import TextpareError
from textpare.serving.loading import load
from textpare.data.prediction import Prediction

__all__ = ["Prediction", "TextpareError", "__version__", "load"]
__version__ = "0.1.0"
