"""The tasks, by the name that `--data.task` and a saved model give them."""

from textpare.tasks.classes import Classification
from textpare.tasks.generation import Generation
from textpare.tasks.regression import Regression
from textpare.tasks.task import Task

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Generation)}
