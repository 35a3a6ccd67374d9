"""The tasks, by the name that `--data.task` and a saved model give them."""

from typing import TYPE_CHECKING

from textpare.tasks.classes import Classification
from textpare.tasks.generation import Generation
from textpare.tasks.regression import Regression
from textpare.tasks.tags import Tagging
from textpare.tasks.task import Task

if TYPE_CHECKING:
    from textpare.data.dataset import Dataset

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Tagging, Regression, Generation)}


def task_of(dataset: "Dataset") -> Task:
    return TASKS[dataset.task].of(dataset.labels, dataset.labels_in("train"))


def metric_sign(metric: str) -> int:
    """Return 1 if more of a metric is better, and -1 if less is."""
    is_an_error = metric in (Regression.main_metric, Regression.few_rows_metric)
    return -1 if is_an_error else 1
