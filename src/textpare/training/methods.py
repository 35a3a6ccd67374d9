"""The DataModule and LightningModule of each method: the classifier, and in-context learning.

They are imported on demand, so that a fit does not wait for the other method's libraries.
"""

from collections.abc import Sequence
from pkgutil import resolve_name

CLASSES_BY_PRESET = {
    "classifier": (
        "textpare.datamodules.minimized:MinimizedData",
        "textpare.lightning_modules.classifier:TextClassifier",
    ),
    "icl": (
        "textpare.datamodules.in_context:InContextData",
        "textpare.lightning_modules.score_predictor:ScorePredictor",
    ),
}


def classes_of(preset: str) -> tuple[type, type]:
    """Return the classes of the preset's data and of its module."""
    data_path, module_path = CLASSES_BY_PRESET[preset]
    return resolve_name(data_path), resolve_name(module_path)


def import_named_classes(arguments: Sequence[str]) -> None:
    """Import the classes that these configs and flags name. jsonargparse knows a bare name only once it is imported."""
    for paths in CLASSES_BY_PRESET.values():
        for path in paths:
            class_name = path.partition(":")[2]
            if any(class_name in argument for argument in arguments):
                resolve_name(path)
